"""Judges a reading against a rule's thresholds."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from dq_core import limits
from dq_core.errors import RuleError
from dq_core.judging.numbers import decimal_text, shown
from dq_core.metrics.measures import Aggregate, Cells, Minus, Over, Relative, Size, Value
from dq_core.metrics.units import Unit
from dq_core.planning.gauges import Gauge
from dq_core.planning.scans import grouped_measures
from dq_core.result import Status, worst

GroupKey = tuple[str | None, ...]


@dataclass(frozen=True)
class Reading:
    """What was measured for a gauge."""

    value: Value | None
    cells: Cells
    # The first of its slices that holds no row.
    empty: Aggregate | None = None
    # May be read more than once, and may be too many to hold in memory.
    groups: Iterable[tuple[GroupKey, Value | None]] | None = None
    # How many groups beside those are known to pass.
    passed: int = 0


@dataclass(frozen=True)
class Verdict:
    status: Status
    value: Value | None
    message: str
    reason: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_error(cls, error: RuleError) -> "Verdict":
        return cls("error", None, str(error), error.reason)


def on_empty(gauge: Gauge, empty: Aggregate | None = None) -> Status:
    """A primary dataset that may be empty does not excuse its reference."""
    datasets = [empty.rows.on_empty] if empty else [dataset.on_empty for dataset in gauge.check.datasets]
    return gauge.check.rule.on_empty or worst(datasets)


def no_data(gauge: Gauge, reading: Reading) -> Verdict:
    if reading.empty:
        table = reading.empty.rows.table
        message = f"no data: the filter selects no rows of {table}" if reading.empty.rows.where else f"{table} is empty"
    elif gauge.check.rule.terms[0].query:
        message = "no data: the query gave NULL or no row"
    else:
        message = "no data: no selected row has a value"
        message += " at or before the base time" * (gauge.check.rule.terms[0].metric == "freshness")
    return Verdict(on_empty(gauge, reading.empty), None, message, "no_data")


def judge(gauge: Gauge, reading: Reading) -> Verdict:
    """For a rule that needs no history."""
    rule = gauge.check.rule
    if reading.empty and (gauge.groups or not gauge.zero_when_empty):
        return no_data(gauge, reading)
    if reading.groups is not None:
        return judge_groups(
            gauge,
            reading.groups,
            lambda _, value: (rule.thresholds.status(value), value, None),
            rule.unit,
            reading.passed,
        )
    if reading.value is None:
        return no_data(gauge, reading)
    remark, details = _workings(gauge, reading.cells)
    message = f"found {shown(reading.value, rule.unit)}{remark}"
    return Verdict(rule.thresholds.status(reading.value), reading.value, message, details=details)


def _workings(gauge: Gauge, cells: Cells) -> tuple[str, dict[str, Any]]:
    rule = gauge.check.rule
    match gauge.value:
        case Minus(left, right) | Relative(left, right) if rule.comparison:
            sides = left.evaluate(cells), right.evaluate(cells)
            first, second = (shown(side, Unit.NUMBER) for side in sides)
            names = [dataset.name or dataset.tables[0] for dataset in gauge.check.datasets]
            first, second = (
                (f"{first} in {names[0]}", f"{second} in {names[1]}") if names[0] != names[1] else (first, second)
            )
            return f" ({first} against {second})", {"sides": list(map(decimal_text, sides))}
        case Over(part, whole) if rule.unit == Unit.SHARE:
            counted, rows = part.evaluate(cells), whole.evaluate(cells)
            return f" ({counted:,} of {rows:,} rows)", {"count": counted, "rows": rows}
        case Size(source, _, partition):
            whose = "of the partition: " if partition else ""
            return f" ({whose}{source.dialect.size_meaning})", {}
    return " (the rule's filter selects no rows)" * bool(gauge.selected and not gauge.selected.evaluate(cells)), {}


def judge_groups(
    gauge: Gauge,
    groups: Iterable[tuple[GroupKey, Value | None]],
    judge_one: Callable[[GroupKey, Value], tuple[Status, Value | None, str | None]],
    unit: Unit,
    passed: int = 0,
) -> Verdict:
    """One group that does not pass is enough. The check's value is how many did not."""
    tally: Counter[Status] = Counter({"pass": passed} if passed else {})
    named: dict[Status, list[tuple[GroupKey, Value | None, str | None]]] = {"fail": [], "warn": []}
    reasons: dict[Status, set[str | None]] = {"fail": set(), "warn": set()}
    for key, measured in groups:
        status, value, reason = (on_empty(gauge), None, "no_data") if measured is None else judge_one(key, measured)
        tally[status] += 1
        if status != "pass":
            reasons[status].add(reason)
            if len(named[status]) < limits.GROUPS_NAMED:
                named[status].append((key, value, reason))
    if not tally:
        return _no_groups(gauge)
    total, status = tally.total(), worst(tally)
    listed = [(each, *group) for each in named for group in named[each]][: limits.GROUPS_NAMED]
    failing = total - tally["pass"]
    columns = gauge.check.rule.group_by
    names = [f"{_group_name(columns, key)} ({reason or shown(value, unit)})" for _, key, value, reason in listed[:5]]
    message = f"{failing:,} of {total:,} groups did not pass: {', '.join(names)}{', ...' * (failing > 5)}"
    details = {
        "groups": total,
        "failed_groups": [
            {
                "group": dict(zip(columns, key, strict=True)),
                "status": each,
                "value": decimal_text(value),
                "reason": reason,
            }
            for each, key, value, reason in listed
        ],
    }
    if not failing:
        return Verdict("pass", 0, f"all {total:,} groups pass", details=details)
    return Verdict(status, failing, message, reasons[status].pop() if len(reasons[status]) == 1 else None, details)


def _no_groups(gauge: Gauge) -> Verdict:
    """The rule's filter selects nothing, so it is judged as it would be without groups: a count is 0."""
    rule = gauge.check.rule
    nothing: Cells = {measure: measure.of_no_rows for measure in grouped_measures(gauge)}
    value = gauge.value.evaluate(nothing)
    if value is None or rule.over_time:
        return no_data(gauge, Reading(None, nothing))
    verdict = Verdict(rule.thresholds.status(value), 0, "the rule's filter selects no rows, so there are no groups")
    return replace(verdict, details={"groups": 0, "failed_groups": []})


def _group_name(columns: tuple[str, ...], key: GroupKey) -> str:
    values = ("NULL" if value is None else repr(value[:60]) for value in key)
    return " ".join(f"{column}={value}" for column, value in zip(columns, values, strict=True))
