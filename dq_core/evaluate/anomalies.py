"""Judges `anomaly detection`: a value, or each group's, against the band that its sound points give."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from fractions import Fraction
from itertools import islice

from dq_core import limits
from dq_core.compile.checks import BoundCheck
from dq_core.errors import RuleError
from dq_core.evaluate import policy
from dq_core.evaluate.bands import Band, comparable_times
from dq_core.evaluate.expectations import ENOUGH_DAYS, Expectations, History, day_count
from dq_core.evaluate.judgement import Judgement, accepted_text, day_text
from dq_core.evaluate.levels import accepted_level, without_ended_groups
from dq_core.evaluate.numbers import decimal_text, shown
from dq_core.evaluate.points import WHOLE, Expected
from dq_core.evaluate.readings import GroupKey, GroupResult, Verdict
from dq_core.evaluate.timeline import Timeline
from dq_core.evaluate.trust import is_like
from dq_core.evaluate.verdicts import judge_groups
from dq_core.metrics.measures import Value
from dq_core.metrics.units import Unit

# A group that has no rows is judged if it was in one of so many latest points.
_RECENT_POINTS = 7
_DAYS_FOR_CAUSES = 2


@dataclass(frozen=True)
class _BandComparison:
    """One value against its band."""

    band: Band
    passed: bool
    # What the rule's own points expect, whatever has been accepted since.
    expected: float
    # Whether it passed only against an accepted level, or a special day's band.
    excused: bool = False
    remark: str = ""
    # False where the points are too few, and the band tells only a gross break.
    is_full: bool = True

    @property
    def breach(self) -> Expected:
        return (Fraction(self.expected),)


def judge_anomaly(bound_check: BoundCheck, value: Value, timeline: Timeline, rows: int | None = None) -> Judgement:
    """Judges a value against its expected band. `rows` is the whole that a share is of, where that is known."""
    expectations, unit = _expectations(bound_check), bound_check.check.rule.unit
    history = timeline.series()
    outcome = _judge_value(expectations, value, rows, history, timeline, WHOLE)
    edges_to_show = [outcome.band.low, outcome.band.high] if outcome else []
    found = f"found {shown(value, unit, edges_to_show)}"
    if not outcome or (outcome.passed and not outcome.is_full):
        message = f"{found}: {len(history)} earlier points give no band yet"
        return Judgement(
            Verdict(policy.WHILE_NEW, value, message, "no_baseline"), has_baseline=False, shows_repair=bool(outcome)
        )
    band = outcome.band
    workings = f"about {shown(band.expected, unit, is_estimate=True)}; {band.method}, {band.points} points"
    message = f"{found}, {_demand(expectations, band, unit, value)} ({workings}){outcome.remark}"
    edges = {name: decimal_text(getattr(band, name)) for name in ("low", "expected", "high")}
    details = {
        "band": {**edges, "points": band.points, "method": band.method, "direction": expectations.direction(band)}
    }
    if outcome.passed:
        excused = frozenset([WHOLE] if outcome.excused else [])
        return Judgement(Verdict("pass", value, message, None, details), excused=excused)
    alike = _days_alike(expectations.ordinary(_as_floats(history)), timeline.base, band)
    verdict = Verdict("fail", value, message, None, details, Fraction(band.expected), alike)
    return Judgement(verdict, breaches={WHOLE: outcome.breach})


def judge_grouped_anomaly(
    bound_check: BoundCheck,
    found: Mapping[GroupKey, Value | None],
    timeline: Timeline,
    too_small: Iterable[tuple[GroupKey, Value | None]] = (),
    rows: Mapping[GroupKey, int] | None = None,
) -> Judgement:
    rule, expectations = bound_check.check.rule, _expectations(bound_check)
    # Under minGroupRows, a point also lacks the groups that were small.
    absent = 0 if bound_check.zero_when_empty and not rule.min_group_rows else None
    groups = _groups_to_judge(bound_check, found, timeline, dict(too_small))
    if len(groups) > limits.ANOMALY_GROUPS:
        message = f"anomaly detection may have {limits.ANOMALY_GROUPS:,} groups, and this has {len(groups):,}."
        raise RuleError(message, "too_many_groups")
    breaches: dict[GroupKey, Expected] = {}
    excused: set[GroupKey] = set()
    with_baseline: set[GroupKey] = set()
    # Those that were failing, and of which nothing can be told now.
    unproven: set[GroupKey] = set()

    def judge_one(key: GroupKey, value: Value | None) -> GroupResult:
        if value is None:
            status = policy.on_empty(bound_check)
            if status != "pass":
                breaches[key] = (None,)
            return GroupResult(status, None, "no_data")
        history = timeline.series(key, absent)
        outcome = _judge_value(expectations, value, (rows or {}).get(key), history, timeline, key)
        if not outcome or (outcome.passed and not outcome.is_full):
            if not outcome and timeline.last_breach(key):
                unproven.add(key)
            return GroupResult(policy.WHILE_NEW, None, "no_baseline")
        with_baseline.add(key)
        if outcome.excused:
            excused.add(key)
        if outcome.passed:
            return GroupResult("pass", value)
        breaches[key] = outcome.breach
        return GroupResult("fail", value, remark=_demand(expectations, outcome.band, rule.unit, value))

    verdict = judge_groups(bound_check, groups.items(), judge_one, rule.unit)
    lacks_baseline = verdict.reason == "no_baseline" and not with_baseline
    return Judgement(verdict, not lacks_baseline, breaches, frozenset(excused), shows_repair=not unproven)


def _groups_to_judge(
    bound_check: BoundCheck,
    found: Mapping[GroupKey, Value | None],
    timeline: Timeline,
    too_small: Mapping[GroupKey, Value | None],
) -> dict[GroupKey, Value | None]:
    """Today's groups, and those that have shrunk or vanished."""
    recent = [set(point.keys) for _, point in islice(timeline.newest_first(), _RECENT_POINTS)]
    groups = dict(found)
    for key in sorted(set().union(*recent) - set(found) - {WHOLE}, key=str):
        always_there = all(key in keys for keys in recent)
        if key in too_small and always_there:
            groups[key] = too_small[key]
        elif bound_check.zero_when_empty and (always_there or not bound_check.check.rule.min_group_rows):
            groups[key] = 0
        elif always_there:
            groups[key] = None
    return without_ended_groups(groups, found, bound_check.expected_groups, timeline)


def _expectations(bound_check: BoundCheck) -> Expectations:
    return Expectations(bound_check.check.rule, bound_check.check.calendar, bound_check.times)


def _judge_value(
    expectations: Expectations,
    value: Value,
    rows: int | None,
    points: Sequence[tuple[datetime, Value]],
    timeline: Timeline,
    key: GroupKey,
) -> _BandComparison | None:
    """Compares a value with its expected band. It gives None if there are too few points to see even a gross break."""
    at, number, last_breach = timeline.base, float(value), timeline.last_breach(key)
    # A stored share is a fraction in its lowest terms, so the largest denominator is the best guess at its whole.
    whole = rows or max(getattr(each, "denominator", 1) for each in (value, *(each for _, each in points[-7:])))
    history = expectations.ordinary(_as_floats(points))

    # A fault that began before a holiday passes neither on it nor on the days beside it.
    today = replace(expectations, calendar=None) if last_breach else expectations

    def band_from(history: History) -> Band | None:
        # A short history gives a band on some weekdays only. An outage is then judged as on its last run.
        band = today.band(history, at, whole)
        return band or (today.band(history, last_breach, whole) if last_breach else None)

    plain = band_from(history)
    band = plain or expectations.loose_band(history, at, whole)
    if not band:
        return None
    if last_breach and day_count(history) < ENOUGH_DAYS and is_like(value, timeline.point(last_breach), key):
        # In so few points, the start of a fault can pass for one weekday's rhythm.
        failed_at = timeline.first_breach(key) or last_breach
        band = (
            expectations.band(history, failed_at, whole) or expectations.loose_band(history, failed_at, whole) or band
        )
    remark = f"; the last sound point is {day_text(history[-1][0])}" if last_breach else ""
    expected, held = band.expected, expectations.holds(band, number)
    if not held and (level := accepted_level(timeline, key)):
        history = expectations.ordinary(_as_floats(level.moved(points)))
        band = band_from(history) or expectations.loose_band(history, at, whole) or band
        remark = f"; the band is moved to the new level: {accepted_text(level.at, level.acceptance)}"
    special = today.special(at)
    if special and not expectations.holds(band, number):
        band = expectations.loose_band(history, at, whole, special) or band
    passed = expectations.holds(band, number)
    return _BandComparison(band, passed, expected, passed and not held, remark, is_full=plain is not None)


def _as_floats(points: Sequence[tuple[datetime, Value]]) -> History:
    return [(when, float(value)) for when, value in points]


def _demand(expectations: Expectations, band: Band, unit: Unit, value: Value) -> str:
    low, high = (shown(edge, unit, [value], is_estimate=True) for edge in (band.low, band.high))
    words = {"both": f"{low} to {high}", "up": f"at most {high}", "down": f"at least {low}"}
    return f"expected {words[expectations.direction(band)]}"


def _days_alike(history: History, at: datetime, band: Band) -> list[datetime]:
    """The latest sound base times that are most like this one, nearest first."""
    times = comparable_times(history, at)[::-1] or [when for when, _ in reversed(history)]
    same_weekday = [when for when in times if when.weekday() == at.weekday()]
    return (same_weekday if same_weekday and "rhythm" in band.method else times)[:_DAYS_FOR_CAUSES]
