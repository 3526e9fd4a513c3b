"""Judges a `change` rule: a value, or each group's, against its baselines."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from fractions import Fraction
from typing import Any

from dq_core.judging import policy
from dq_core.judging.judgement import Judgement, accepted_text, day_text
from dq_core.judging.numbers import decimal_text, shown
from dq_core.judging.points import WHOLE, Expected
from dq_core.judging.readings import GroupKey, Verdict
from dq_core.judging.timeline import AcceptedLevel, Timeline
from dq_core.judging.verdicts import GroupResult, judge_groups
from dq_core.metrics.measures import Value, in_units_of
from dq_core.planning.gauges import Gauge
from dq_core.result import SEVERITY_ORDER, Status
from dq_core.spec.assertion import Baseline, Change
from dq_core.spec.model import Rule

_MOST_TIMES_LISTED = 31


@dataclass(frozen=True)
class Chosen:
    """The sound points that one baseline rests on, nearest first."""

    baseline: Baseline
    points: Sequence[tuple[datetime, Value]]
    # More than 1 where it had to step back.
    steps: int = 1

    @property
    def is_enough(self) -> bool:
        return len(self.points) >= (2 if self.baseline.kind == "var" else 1)


@dataclass(frozen=True)
class _Compared:
    chosen: Chosen
    mean: Value | None = None
    change: Value | None = None
    status: Status | None = None


@dataclass(frozen=True)
class _Outcome:
    """One value against all of a rule's baselines."""

    compared: Sequence[_Compared]
    # Set where the baselines were moved to it.
    level: AcceptedLevel | None = None

    @property
    def worst(self) -> _Compared | None:
        """Any breach counts. Among equals, the first baseline gives the check's value."""
        judged = [(SEVERITY_ORDER.index(each.status), each) for each in self.compared if each.status]
        return max(judged, key=lambda pair: pair[0])[1] if judged else None

    @property
    def breached(self) -> bool:
        return any(each.status in ("warn", "fail") for each in self.compared)

    @property
    def expected(self) -> Expected:
        return tuple(each.mean if each.status in ("warn", "fail") else None for each in self.compared)


def choose(baseline: Baseline, timeline: Timeline, key: GroupKey) -> Chosen:
    """Leaves out the points that are not sound, and steps back until enough are left."""
    points: list[tuple[datetime, Value]] = []
    fewest = 1
    for step, times in enumerate(timeline.steps(baseline), 1):
        points += [(at, value) for at in times if (value := timeline.point(at).baseline(key)) is not None]
        if step == 1 and baseline.kind == "var":
            # The spread of the few points that an outage leaves would be chance.
            fewest = max(2, len(times) // 2)
        if len(points) >= fewest:
            return Chosen(baseline, points, step)
    return Chosen(baseline, points)


def expected_groups(baseline: Baseline, timeline: Timeline) -> list[GroupKey]:
    """The groups of the baseline's nearest point. Those that were already missed then are among them."""
    nearest = next((times[0] for times in timeline.steps(baseline) if times), None)
    return timeline.point(nearest).keys if nearest else []


def judge_change(rule: Rule, value: Value, timeline: Timeline) -> Judgement:
    plain, outcome = _judge_value(rule, value, timeline, WHOLE)
    remarks = [_remark(rule, each) for each in outcome.compared]
    if outcome.level:
        remarks.append(f"the baseline is moved to the new level: {_accepted(outcome.level)}")
    message = f"found {shown(value, rule.measured_unit)}: {'; '.join(remarks)}"
    details = {"measured": decimal_text(value), "baselines": [_details(each) for each in outcome.compared]}
    worst = outcome.worst
    if not (worst and worst.status):
        return Judgement(Verdict("warn", None, message, "no_baseline", details), has_baseline=False)
    verdict = Verdict(worst.status, worst.change, message, details=details)
    if outcome.breached:
        return Judgement(verdict, breaches={WHOLE: plain.expected})
    return Judgement(verdict, excused=frozenset([WHOLE] if plain.breached else []))


def judge_grouped_change(gauge: Gauge, found: Mapping[GroupKey, Value | None], timeline: Timeline) -> Judgement:
    rule = gauge.check.rule
    baselines = _change(rule).baselines
    breaches: dict[GroupKey, Expected] = {}
    excused: set[GroupKey] = set()
    with_baseline: set[GroupKey] = set()

    def judge_one(key: GroupKey, value: Value | None) -> GroupResult:
        if value is None:
            status = policy.on_empty(gauge)
            if status != "pass":
                breaches[key] = (None,) * len(baselines)
            return GroupResult(status, None, "no_data")
        plain, outcome = _judge_value(rule, value, timeline, key)
        worst = outcome.worst
        if not (worst and worst.status):
            return GroupResult("warn", None, "no_baseline")
        with_baseline.add(key)
        if outcome.breached:
            breaches[key] = plain.expected
        elif plain.breached:
            excused.add(key)
        against = day_text(worst.chosen.points[0][0]) if worst.chosen.steps > 1 else None
        return GroupResult(worst.status, worst.change, against=against)

    # A group that has vanished is the largest drop of all.
    groups = dict(found)
    for key in sorted({key for each in baselines for key in expected_groups(each, timeline)} - set(found), key=str):
        groups[key] = 0 if gauge.zero_when_empty else None
    for key in [key for key in groups if found.get(key) is None]:
        level = timeline.accepted_level(key)
        if level and level.value is None:
            del groups[key]
    verdict = judge_groups(gauge, groups.items(), judge_one, rule.unit)
    listed = [{"baseline": str(each), "points": len(next(timeline.steps(each), []))} for each in baselines]
    verdict = replace(verdict, details={**verdict.details, "baselines": listed})
    lacks_baseline = verdict.reason == "no_baseline" and not with_baseline
    return Judgement(verdict, not lacks_baseline, breaches, frozenset(excused))


def _change(rule: Rule) -> Change:
    assert isinstance(rule.over_time, Change)
    return rule.over_time


def _judge_value(rule: Rule, value: Value, timeline: Timeline, key: GroupKey) -> tuple[_Outcome, _Outcome]:
    """The outcome against the points as they are, and the one that counts, given what was accepted."""
    plain = _Outcome([_against(baseline, rule, value, timeline, key) for baseline in _change(rule).baselines])
    chosen = [each.chosen for each in plain.compared]
    level = timeline.accepted_level(key) if plain.breached else None
    if not level or not any(at.timestamp() < level.at.timestamp() for each in chosen for at, _ in each.points):
        return plain, plain
    compared = []
    for number, (each, before) in enumerate(zip(chosen, plain.compared, strict=True)):
        points = [
            (at, level.moved(earlier, number) if at.timestamp() < level.at.timestamp() else earlier)
            for at, earlier in each.points
        ]
        after = _compare(rule, value, replace(each, points=points))
        if after.status and value == level.value:
            after = replace(after, status="pass")
        compared.append(min(after, before, key=lambda one: SEVERITY_ORDER.index(one.status or "pass")))
    return plain, _Outcome(compared, level)


def _against(baseline: Baseline, rule: Rule, value: Value, timeline: Timeline, key: GroupKey) -> _Compared:
    compared = _compare(rule, value, choose(baseline, timeline, key))
    # A window shrinks during a fault, until only its lowest days may be left. So the window that the fault first
    # breached must agree that it is over.
    if baseline.is_window and compared.status == "pass" and (then := timeline.as_of_first_breach(key)):
        earlier = _compare(rule, value, replace(choose(baseline, then, key), steps=2))
        if earlier.status in ("warn", "fail"):
            return earlier
    return compared


def _compare(rule: Rule, value: Value, chosen: Chosen) -> _Compared:
    if not chosen.is_enough:
        return _Compared(chosen)
    numbers = [Fraction(number) for _, number in chosen.points]
    mean = sum(numbers, Fraction()) / len(numbers)
    change = value - mean
    if chosen.baseline.kind == "var":
        change = in_units_of(change, Fraction(statistics.stdev(numbers)))
    elif _change(rule).percent:
        change = in_units_of(change, mean)
    if _is_per_step(rule, chosen):
        change = in_units_of(change, chosen.steps)
    return _Compared(chosen, mean, change, rule.thresholds.status(change))


def _is_per_step(rule: Rule, chosen: Chosen) -> bool:
    """A rule that demands 50 new rows a day must not pass on 60 that took two days."""
    stepped_back = chosen.steps > 1 and chosen.baseline.kind in ("ago", "previous cycle")
    return stepped_back and rule.thresholds.status(0) != "pass"


def _remark(rule: Rule, compared: _Compared) -> str:
    chosen = compared.chosen
    label = str(chosen.baseline)
    if chosen.baseline.is_window:
        label += ", 1 point" if len(chosen.points) == 1 else f", {len(chosen.points)} points"
    if compared.change is None:
        return f"no baseline for {label}"
    if chosen.steps > 1:
        label += f", stepped back to {day_text(chosen.points[0][0])}"
    change = shown(compared.change, rule.unit)
    if chosen.baseline.kind == "var":
        change += " deviations"
    if _is_per_step(rule, chosen):
        change += f" in each of {chosen.steps} steps"
    return f"{change} against {shown(compared.mean, rule.measured_unit)} ({label})"


def _accepted(level: AcceptedLevel) -> str:
    return accepted_text(level.at, level.acceptance)


def _details(compared: _Compared) -> dict[str, Any]:
    chosen = compared.chosen
    return {
        "baseline": str(chosen.baseline),
        "value": decimal_text(compared.mean),
        "change": decimal_text(compared.change),
        "points": len(chosen.points),
        "status": compared.status,
        "base_times": [at.isoformat() for at, _ in chosen.points[:_MOST_TIMES_LISTED]],
    }
