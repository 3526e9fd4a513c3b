"""Rules over time: change against baselines, anomalies, and schema changes."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from difflib import SequenceMatcher
from fractions import Fraction
from typing import Any

from dq_core.judging import anomaly
from dq_core.judging.numbers import decimal_text, shown
from dq_core.judging.timeline import PointValue, Schema, Timeline, targets
from dq_core.judging.verdicts import GroupKey, Reading, Verdict, judge_groups, no_data
from dq_core.metrics.measures import Value, in_units_of
from dq_core.planning.gauges import Gauge
from dq_core.result import SEVERITY_ORDER, Status
from dq_core.spec.assertion import Baseline, Change
from dq_core.spec.model import Rule, SchemaChange


@dataclass(frozen=True)
class _Compared:
    baseline: Baseline
    points: int
    mean: Value | None = None
    change: Value | None = None


def judge_over_time(gauge: Gauge, reading: Reading, timeline: Timeline, schema: Schema | None = None) -> Verdict:
    over_time = gauge.check.rule.over_time
    if isinstance(over_time, SchemaChange):
        return _schema(over_time, schema or gauge.schema or (), timeline)
    if reading.empty or (reading.value is None and reading.groups is None):
        return no_data(gauge, reading)
    if not isinstance(over_time, Change):
        assert reading.value is not None
        return _anomaly(gauge.check.rule, reading.value, timeline)
    chosen = {baseline: list(_points_for(baseline, timeline)) for baseline in over_time.baselines}
    if reading.groups is not None:
        return _grouped_change(gauge, dict(reading.groups), chosen, timeline)
    assert reading.value is not None
    return _change(gauge.check.rule, reading.value, chosen, timeline)


def _points_for(baseline: Baseline, timeline: Timeline) -> Iterator[datetime]:
    if baseline.kind == "previous cycle":
        return filter(None, [timeline.previous_cycle()])
    return filter(None, map(timeline.find, targets(baseline, timeline.base)))


def _compare(rule: Rule, value: Value, baseline: Baseline, earlier: Sequence[PointValue]) -> _Compared:
    # An earlier diff_percent against nothing was infinite, and is no baseline.
    numbers = [Fraction(number) for number in earlier if isinstance(number, int | Fraction)]
    if len(numbers) < (2 if baseline.kind == "var" else 1):
        return _Compared(baseline, len(numbers))
    assert isinstance(rule.over_time, Change)
    mean = statistics.mean(numbers)
    change = value - mean
    if baseline.kind == "var":
        change = in_units_of(change, Fraction(statistics.stdev(numbers)))
    elif rule.over_time.percent:
        change = in_units_of(change, mean)
    return _Compared(baseline, len(numbers), mean, change)


def _worst(rule: Rule, compared: Sequence[_Compared]) -> tuple[Status, Value | None, str | None]:
    """Any breach counts. Among equals, the first baseline gives the check's value."""
    judged = [(rule.thresholds.status(each.change), each.change) for each in compared if each.change is not None]
    if not judged:
        return "warn", None, "no_baseline"
    return *max(judged, key=lambda pair: SEVERITY_ORDER.index(pair[0])), None


def _change(rule: Rule, value: Value, chosen: Mapping[Baseline, list[datetime]], timeline: Timeline) -> Verdict:
    compared = [_compare(rule, value, baseline, list(map(timeline.value, ats))) for baseline, ats in chosen.items()]
    status, change, reason = _worst(rule, compared)
    remarks = []
    baselines: list[dict[str, Any]] = []
    for each in compared:
        rests_on = f", {each.points} point{'s' * (each.points != 1)}" if each.baseline.kind in ("avg", "var") else ""
        unit = " deviations" * (each.baseline.kind == "var")
        remarks.append(
            f"no baseline for {each.baseline}{rests_on}"
            if each.change is None
            else f"{shown(each.change, rule.unit)}{unit} against {shown(each.mean, rule.measured_unit)} "
            f"({each.baseline}{rests_on})"
        )
        baselines.append(
            {
                "baseline": str(each.baseline),
                "value": decimal_text(each.mean),
                "change": decimal_text(each.change),
                "points": each.points,
                "status": None if each.change is None else rule.thresholds.status(each.change),
                "base_times": [at.isoformat() for at in chosen[each.baseline][:31]],
            }
        )
    if reason and not timeline.times:
        remarks.append("with no time variable, only earlier runs with the same filter and variables are baselines")
    message = f"found {shown(value, rule.measured_unit)}: {'; '.join(remarks)}"
    return Verdict(status, change, message, reason, {"measured": decimal_text(value), "baselines": baselines})


def _grouped_change(
    gauge: Gauge, groups: dict[GroupKey, Value | None], chosen: Mapping[Baseline, list[datetime]], timeline: Timeline
) -> Verdict:
    rule = gauge.check.rule
    earlier = {
        baseline: [point for point in map(timeline.value, ats) if isinstance(point, Mapping)]
        for baseline, ats in chosen.items()
    }
    # A group that has vanished is the largest drop of all.
    vanished = {key for points in earlier.values() for point in points[:1] for key in point if key not in groups}
    groups |= dict.fromkeys(sorted(vanished, key=str), 0 if gauge.zero_when_empty else None)

    def judge_one(key: GroupKey, value: Value) -> tuple[Status, Value | None, str | None]:
        own = {baseline: [point.get(key) for point in points] for baseline, points in earlier.items()}
        return _worst(rule, [_compare(rule, value, baseline, values) for baseline, values in own.items()])

    verdict = judge_groups(gauge, groups.items(), judge_one, rule.unit)
    baselines = [{"baseline": str(baseline), "points": len(points)} for baseline, points in earlier.items()]
    return replace(verdict, details={**verdict.details, "baselines": baselines})


def _anomaly(rule: Rule, value: Value, timeline: Timeline) -> Verdict:
    history = [(at, float(number)) for at, number in timeline.series() if not isinstance(number, float)]
    band = anomaly.expected_band(history, timeline.base)
    found = f"found {shown(value, rule.unit)}"
    if not band:
        return Verdict("warn", value, f"{found}: {len(history)} earlier points give no band yet", "no_baseline")
    low, expected, high = (shown(edge, rule.unit) for edge in (band.low, band.expected, band.high))
    message = f"{found}, expected {low} to {high} (about {expected}; {band.method}, {band.points} points)"
    edges = {name: decimal_text(getattr(band, name)) for name in ("low", "expected", "high")}
    details = {"band": {**edges, "points": band.points, "method": band.method}}
    return Verdict("pass" if band.low <= float(value) <= band.high else "fail", value, message, details=details)


def _schema(rule: SchemaChange, schema: Schema, timeline: Timeline) -> Verdict:
    at = timeline.latest()
    earlier = timeline.value(at) if at else None
    if not (at and isinstance(earlier, tuple)):
        return Verdict("warn", None, f"no earlier schema to compare these {len(schema)} columns with", "no_baseline")
    changes = {kind: columns for kind, columns in schema_changes(earlier, schema).items() if columns}
    status: Status = "fail" if rule.fail & changes.keys() else "warn" if rule.warn & changes.keys() else "pass"
    told = "; ".join(
        f"{kind}: {', '.join(columns[:20])}{', ...' * (len(columns) > 20)}" for kind, columns in changes.items()
    )
    message = f"{told or 'no change'} (since {at:%Y-%m-%d %H:%M})"
    baseline = {"baseline": "previous schema", "points": 1, "base_times": [at.isoformat()]}
    return Verdict(
        status, sum(map(len, changes.values())), message, details={"changes": changes, "baselines": [baseline]}
    )


def schema_changes(before: Schema, after: Schema) -> dict[str, list[str]]:
    old, new = ({name.lower(): (name, type_) for name, type_ in schema} for schema in (before, after))
    was, now = [key for key in old if key in new], [key for key in new if key in old]
    in_order = SequenceMatcher(None, was, now, autojunk=False).get_matching_blocks()
    stayed = {key for start, _, size in in_order for key in was[start : start + size]}
    return {
        "column delete": [name for key, (name, _) in old.items() if key not in new],
        "column add": [name for key, (name, _) in new.items() if key not in old],
        "column type change": [f"{new[k][0]} ({old[k][1]} to {new[k][1]})" for k in now if old[k][1] != new[k][1]],
        "column index change": [new[key][0] for key in now if key not in stayed],
    }
