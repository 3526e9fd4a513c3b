"""Decides the status of a check that has no data, or no baseline.

Only the groups of a comparison are elsewhere, in compared_groups.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dq_core.compile.checks import BoundCheck, ComparedSide
from dq_core.evaluate.readings import Reading, Verdict
from dq_core.metrics.measures import Aggregate, Cells, Value
from dq_core.result import Status, worst

# For a rule or a group with no baseline, while it is new. `no_baseline` makes it an error later.
WHILE_NEW: Status = "warn"

_OTHER_DAYS = "the filter selects rows of other days only; if those are meant, give it an upper end"


def no_data(bound_check: BoundCheck, reading: Reading) -> Verdict | None:
    """The verdict on a reading with nothing to judge, or None when the rule's thresholds decide."""
    if bound_check.sides:
        return _no_data_to_compare(bound_check, reading)
    if reading.empty:
        judged_as_zero = bound_check.zero_when_empty and not bound_check.groups and not bound_check.check.rule.over_time
        return None if judged_as_zero else Verdict(on_empty(bound_check), None, _no_rows(reading.empty), "no_data")
    if reading.value is None and reading.groups is None:
        return no_value(bound_check)
    if any(True for _ in reading.too_small()) and not any(True for _ in reading.groups or ()):
        message = f"no data: no group has {bound_check.check.rule.min_group_rows:,} rows (minGroupRows)"
        return Verdict(on_empty(bound_check), None, message, "no_data")
    return None


def value_of_absent_group(bound_check: BoundCheck) -> Value | None:
    """Returns the value of an expected group with no rows, which is judged as an empty slice is."""
    return 0 if bound_check.zero_when_empty and not bound_check.check.rule.over_time else None


def counted_value(bound_check: BoundCheck, reading: Reading) -> Value | None:
    """The value that thresholds judge. Rows of other days do not count towards a `row_count`."""
    return 0 if reading.empty and bound_check.zero_when_empty else reading.value


def has_only_other_days(reading: Reading) -> bool:
    """Whether the filter selects rows, but none of the run's own time."""
    return bool(reading.empty and reading.empty.when)


def of_other_days(as_empty: Verdict, as_measured: Verdict) -> Verdict:
    """Returns the worse verdict for a slice that has only rows of other days.

    Those cannot stand in for missing rows, and yet they must meet the rule.
    """
    if as_empty.status == "pass" or worst([as_empty.status, as_measured.status]) != as_empty.status:
        return as_measured
    if as_empty.reason:
        return as_empty
    return replace(as_empty, message=f"{as_empty.message} ({_OTHER_DAYS})")


def no_value(bound_check: BoundCheck) -> Verdict:
    """The verdict on a slice that has rows but no value, such as the maximum of only NULLs."""
    return Verdict(on_empty(bound_check), None, _why_no_value(bound_check), "no_data")


def on_empty(bound_check: BoundCheck) -> Status:
    """The status that the spec asks for when the checked dataset has no data."""
    return bound_check.check.rule.on_empty or bound_check.check.dataset.on_empty


def with_empty_side(verdict: Verdict, bound_check: BoundCheck, reading: Reading) -> Verdict:
    """Names the empty side of a comparison that was judged all the same, and applies `onEmpty: warn`."""
    for side in bound_check.sides:
        if side.presence and _is_empty(side, reading.cells):
            status = worst([verdict.status, side.on_empty])
            return replace(verdict, status=status, message=f"{verdict.message}; {_no_rows(side.presence)}")
    return verdict


def _no_data_to_compare(bound_check: BoundCheck, reading: Reading) -> Verdict | None:
    cells = reading.cells
    lacking = [side for side in bound_check.sides if _is_empty(side, cells) or _has_no_value(side, cells)]
    if not lacking:
        return None
    message = _no_rows(reading.empty) if reading.empty else _why_no_value(bound_check)
    emptiness = {_is_empty(side, cells) for side in bound_check.sides if side.presence}
    both_sides_lack = len(lacking) == len(bound_check.sides) and len(emptiness) <= 1
    if both_sides_lack:
        return Verdict(on_empty(bound_check), None, message, "no_data")
    # One side has data that the other lacks. `onEmpty` cannot excuse that: it only lets the sides be compared.
    if (reading.value is None and not reading.sides) or lacking[0].on_empty == "fail":
        return Verdict("fail", None, f"{message} (one side of the comparison)", "no_data")
    return None


def _is_empty(side: ComparedSide, cells: Cells) -> bool:
    return side.presence is not None and not side.presence.evaluate(cells)


def _has_no_value(side: ComparedSide, cells: Cells) -> bool:
    return side.value is not None and side.value.evaluate(cells) is None


def _no_rows(count: Aggregate) -> str:
    table = count.rows.table
    if count.when:
        return f"no data: {table} has no rows for this base time ({_OTHER_DAYS})"
    return f"no data: the filter selects no rows of {table}" if count.rows.where else f"{table} is empty"


def _why_no_value(bound_check: BoundCheck) -> str:
    term = bound_check.check.rule.terms[0]
    if term.query:
        return "no data: the query gave NULL or no row"
    if term.parts:
        return f"no data: {term.parts[1]} is 0, or one of the two metrics has no value"
    if term.metric == "stddev":
        return "no data: fewer than two selected rows have a value"
    if term.metric == "freshness":
        return "no data: no selected row has a value at or before the base time"
    return "no data: no selected row has a value"


@dataclass(frozen=True)
class Usage:
    """When a rule has run on one source, with one set of variables. Times are base times, in Unix seconds."""

    source: str
    timezone: str
    # Digests of the variables' values, and of the task that ran it last.
    variables: str
    task: str
    first_run: int
    last_run: int
    last_with_baseline: int | None = None
    last_accepted: int | None = None
    last_breach: int | None = None

    @property
    def is_failing(self) -> bool:
        return self.last_breach == self.last_run != self.last_accepted

    def joined(self, later: "Usage") -> "Usage":
        """Merges two records of one rule's runs."""
        return replace(
            later,
            first_run=min(self.first_run, later.first_run),
            last_run=max(self.last_run, later.last_run),
            last_with_baseline=max(filter(None, [self.last_with_baseline, later.last_with_baseline]), default=None),
            last_accepted=max(filter(None, [self.last_accepted, later.last_accepted]), default=None),
            last_breach=later.last_breach if later.last_run >= self.last_run else self.last_breach,
        )


@dataclass(frozen=True)
class NoBaseline:
    status: Status
    cause: str
    # Whether this run's point must wait for a person to accept it before it is a baseline.
    held_back: bool = False


def no_baseline(own: Usage, others: Sequence[Usage], needed_since: int, *, was_failing: bool) -> NoBaseline:
    """Decides the status of a rule with no baseline: a warning while it is new, and an error after that.

    `others` are the same rule's runs on other sources, or with other variables. A rule that first ran before
    `needed_since` should have a baseline by now.
    """
    if was_failing:
        return NoBaseline("error", "the rule's last run did not pass, and nothing shows a repair", held_back=True)
    if before := _usage_before_a_move(own, others):
        return NoBaseline("error", f"the rule had a baseline {_where(before, own)}, and has lost it", held_back=True)
    if decision := overdue(own, needed_since):
        return decision
    if not own.last_accepted and _waiting_since(own, others) < needed_since:
        cause = (
            "each value of a variable has a history of its own, and this rule's values keep changing. "
            "If one is the day, write a time variable such as $[yyyymmdd-1] instead"
        )
        return NoBaseline("error", cause)
    return NoBaseline(WHILE_NEW, "the rule is new")


def overdue(own: Usage, needed_since: int) -> NoBaseline | None:
    """Returns an error if the rule has run for long enough to have a baseline.

    It also serves a rule that lacks only one of its baselines, and is judged on the others until then.
    """
    if (own.last_accepted or own.first_run) >= needed_since:
        return None
    return NoBaseline("error", "the rule has run for long enough to have one, but has no run on the days that it needs")


def moved_while_failing(own: Usage, others: Sequence[Usage]) -> NoBaseline | None:
    """A baseline that is measured on a renamed host may be part of the failure that began on the old one."""
    before = _usage_before_a_move(own, others)
    if not (before and before.is_failing):
        return None
    cause = f"the rule was failing {_where(before, own)}, and has lost the baseline that it had there"
    return NoBaseline("error", cause, held_back=True)


def _where(before: Usage, now: Usage) -> str:
    return f"on {before.source}" if before.source != now.source else f"in the zone {before.timezone}"


def _usage_before_a_move(own: Usage, others: Sequence[Usage]) -> Usage | None:
    """Finds where the same task ran this rule before it began here, as when a host is renamed."""
    if own.last_with_baseline or own.last_accepted:
        return None
    for other in others:
        same_call = (other.task, other.variables) == (own.task, own.variables)
        # One that goes on beside this is a second shard. But a failed run may be cleared just after the move.
        ended = other.last_run < own.first_run or (other.last_run == own.first_run and other.is_failing)
        if same_call and ended and other.last_with_baseline:
            return other
    return None


def _waiting_since(own: Usage, others: Sequence[Usage]) -> int:
    """The first run on this source since the rule last had a baseline with any variables, or was accepted.

    So one new region beside regions that have baselines is new, but a new day on every run is not.
    """
    here = [own, *(other for other in others if other.source == own.source)]
    fresh_start = max(max(each.last_with_baseline or 0, each.last_accepted or 0) for each in here)
    return min((each.first_run for each in here if each.first_run > fresh_start), default=own.last_run)
