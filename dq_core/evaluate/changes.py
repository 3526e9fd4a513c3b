"""Judges a `change` rule: a value, or each group's, against its baselines."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from dq_core.compile.checks import BoundCheck
from dq_core.evaluate import policy
from dq_core.evaluate.choosing import Chosen, choose, expected_at_breach, expected_groups, usual_growth
from dq_core.evaluate.judgement import Judgement, accepted_text, day_text
from dq_core.evaluate.levels import AcceptedLevel, accepted_level, without_ended_groups
from dq_core.evaluate.numbers import decimal_text, infinity, shown
from dq_core.evaluate.points import WHOLE, Expected
from dq_core.evaluate.readings import GroupKey, GroupResult, Verdict
from dq_core.evaluate.timeline import Timeline
from dq_core.evaluate.verdicts import judge_groups
from dq_core.metrics.measures import Value, in_units_of
from dq_core.result import SEVERITY_ORDER, Status
from dq_core.spec.assertion import Change
from dq_core.spec.model import Rule

_MAX_TIMES_LISTED = 31


@dataclass(frozen=True)
class _Compared:
    chosen: Chosen
    mean: Value | None = None
    change: Value | None = None
    status: Status | None = None
    # How the baseline was found, if not where the rule says.
    remark: str = ""

    @property
    def breached(self) -> bool:
        return self.status in ("warn", "fail")


@dataclass(frozen=True)
class _BaselineComparison:
    """One value against all of a rule's baselines."""

    compared: Sequence[_Compared]
    # Set where the baselines were moved to it.
    level: AcceptedLevel | None = None

    @property
    def worst(self) -> _Compared | None:
        """The comparison with the worst status. Among equals, the first baseline gives the check's value."""
        judged = [(SEVERITY_ORDER.index(each.status), each) for each in self.compared if each.status]
        return max(judged, key=lambda pair: pair[0])[1] if judged else None

    @property
    def breached(self) -> bool:
        return any(each.breached for each in self.compared)

    @property
    def expected(self) -> Expected:
        return tuple(each.mean if each.breached else None for each in self.compared)


def judge_change(rule: Rule, value: Value, timeline: Timeline) -> Judgement:
    plain, outcome = _judge_value(rule, value, timeline, WHOLE)
    remarks = [_words(rule, each) for each in outcome.compared]
    remarks += filter(None, (_doubt(each, timeline) for each in outcome.compared))
    if outcome.level:
        remarks.append(f"the baseline is moved to the new level: {_accepted(outcome.level)}")
    message = f"found {shown(value, rule.measured_unit)}: {'; '.join(remarks)}"
    details = {"measured": decimal_text(value), "baselines": [_details(each) for each in outcome.compared]}
    worst = outcome.worst
    if not (worst and worst.status):
        return Judgement(Verdict(policy.WHILE_NEW, None, message, "no_baseline", details), has_baseline=False)
    times = [at for at, _ in worst.chosen.points]
    verdict = Verdict(worst.status, worst.change, message, details=details, expected=worst.mean, compared_with=times)
    if outcome.breached:
        return Judgement(verdict, breaches={WHOLE: plain.expected})
    missing = tuple(each.chosen.baseline for each in outcome.compared if not each.status)
    return Judgement(verdict, excused=frozenset([WHOLE] if plain.breached else []), missing=missing)


def judge_grouped_change(
    bound_check: BoundCheck,
    found: Mapping[GroupKey, Value | None],
    timeline: Timeline,
    too_small: Iterable[tuple[GroupKey, Value | None]] = (),
) -> Judgement:
    rule = bound_check.check.rule
    baselines = _change(rule).baselines
    breaches: dict[GroupKey, Expected] = {}
    excused: set[GroupKey] = set()
    with_baseline: set[GroupKey] = set()

    def judge_one(key: GroupKey, value: Value | None) -> GroupResult:
        if value is None:
            status = policy.on_empty(bound_check)
            if status != "pass":
                breaches[key] = (None,) * len(baselines)
            return GroupResult(status, None, "no_data")
        plain, outcome = _judge_value(rule, value, timeline, key)
        worst = outcome.worst
        if not (worst and worst.status):
            return GroupResult(policy.WHILE_NEW, None, "no_baseline")
        with_baseline.add(key)
        if outcome.breached:
            breaches[key] = plain.expected
        elif plain.breached:
            excused.add(key)
        against = day_text(worst.chosen.points[0][0]) if worst.chosen.skipped else None
        return GroupResult(worst.status, worst.change, against=against)

    # A group that has vanished is the largest drop of all.
    groups = dict(found)
    earlier = {key for each in baselines for key in expected_groups(each, timeline)}
    # One that was large enough to have a baseline is judged although it has shrunk, or a stray row would end an outage.
    groups |= {key: value for key, value in too_small if key in earlier}
    for key in sorted(earlier - set(groups), key=str):
        # Unless its only day has been run again without it.
        if any(choose(baseline, timeline, key).points for baseline in baselines):
            groups[key] = 0 if bound_check.zero_when_empty else None
    groups = without_ended_groups(groups, found, bound_check.expected_groups, timeline)
    verdict = judge_groups(bound_check, groups.items(), judge_one, rule.unit)
    listed = [{"baseline": str(each), "points": len(next(timeline.steps(each), []))} for each in baselines]
    verdict = replace(verdict, details={**verdict.details, "baselines": listed})
    lacks_baseline = verdict.reason == "no_baseline" and not with_baseline
    return Judgement(verdict, not lacks_baseline, breaches, frozenset(excused))


def _change(rule: Rule) -> Change:
    assert isinstance(rule.over_time, Change)
    return rule.over_time


def _judge_value(
    rule: Rule, value: Value, timeline: Timeline, key: GroupKey
) -> tuple[_BaselineComparison, _BaselineComparison]:
    """The outcome against the points as they are, and the one that counts, given what was accepted."""
    plain = _BaselineComparison([_against(n, rule, value, timeline, key) for n in range(len(_change(rule).baselines))])
    chosen = [each.chosen for each in plain.compared]
    level = accepted_level(timeline, key) if plain.breached else None
    if not level or all(level.predates(at) for each in chosen for at, _ in each.points):
        return plain, plain
    compared = []
    for number, (each, before) in enumerate(zip(chosen, plain.compared, strict=True)):
        points = level.moved(each.points, number, as_a_window=each.baseline.is_window)
        after = _compare(rule, value, replace(each, points=points))
        if after.status and value == level.value:
            after = replace(after, status="pass")
        compared.append(min(after, before, key=lambda one: SEVERITY_ORDER.index(one.status or "pass")))
    return plain, _BaselineComparison(compared, level)


def _against(number: int, rule: Rule, value: Value, timeline: Timeline, key: GroupKey) -> _Compared:
    """Compares a value with the rule's baseline of that number."""
    baseline = _change(rule).baselines[number]
    chosen = choose(baseline, timeline, key)
    if not (chosen.points or baseline.is_window) and (stand_in := expected_at_breach(baseline, number, timeline, key)):
        return replace(_compare(rule, value, stand_in), remark=f"as expected for {day_text(stand_in.points[0][0])}")
    compared = _compare(rule, value, chosen)
    if baseline.is_window:
        return _against_first_window(compared, rule, value, timeline, key)
    if chosen.skipped and baseline.kind != "first of month":
        return _with_growth(compared, rule, value, timeline, key)
    return compared


def _against_first_window(
    compared: _Compared, rule: Rule, value: Value, timeline: Timeline, key: GroupKey
) -> _Compared:
    """A window shrinks during a fault, until only its lowest days may be left.

    So the window that the fault first breached must agree that it is over.
    """
    then = timeline.as_of_first_breach(key) if compared.status == "pass" else None
    if not then:
        return compared
    first = _compare(rule, value, choose(compared.chosen.baseline, then, key))
    return replace(first, remark=f"as they were before {day_text(then.base)}") if first.breached else compared


def _with_growth(compared: _Compared, rule: Rule, value: Value, timeline: Timeline, key: GroupKey) -> _Compared:
    """Adds to a baseline what the value usually gains in the steps that were passed over.

    Otherwise a growing table would never get back to its baseline, and two slow days would pass for one good one.
    """
    demands_a_change = rule.thresholds.status(0) != "pass"
    may_have_grown = compared.breached and not timeline.times
    chosen = compared.chosen
    growth = usual_growth(chosen, timeline, key) * chosen.skipped if demands_a_change or may_have_grown else 0
    if not growth:
        return compared
    [(at, earlier)] = chosen.points
    grown = _compare(rule, value, replace(chosen, points=[(at, earlier + growth)]))
    if grown.breached and not demands_a_change:
        return compared
    return replace(grown, remark=f"{compared.remark}, with its usual growth since")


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
    remark = f"stepped back to {day_text(chosen.points[0][0])}" if chosen.skipped else ""
    return _Compared(chosen, mean, change, rule.thresholds.status(change), remark)


def _words(rule: Rule, compared: _Compared) -> str:
    chosen = compared.chosen
    label = str(chosen.baseline)
    if chosen.baseline.is_window:
        label += ", 1 point" if len(chosen.points) == 1 else f", {len(chosen.points)} points"
    if compared.change is None:
        return f"no baseline for {label}"
    if compared.remark:
        label += f", {compared.remark}"
    change = shown(compared.change, rule.unit, rule.thresholds.bounds)
    if chosen.baseline.kind == "var":
        change += " deviations"
    return f"{change} against {shown(compared.mean, rule.measured_unit)} ({label})"


def _doubt(compared: _Compared, timeline: Timeline) -> str | None:
    """A failure that lasts may be the fault of its baseline, if that day was taken on trust."""
    chosen = compared.chosen
    if not (compared.breached and chosen.skipped) or chosen.baseline.is_window:
        return None
    point = timeline.point(at := chosen.points[0][0])
    if point.compared or point.accepted or not timeline.times:
        return None
    return f"{day_text(at)} was never checked: if that day was the wrong one, repair it and run it"


def _accepted(level: AcceptedLevel) -> str:
    return accepted_text(level.at, level.acceptance)


def _details(compared: _Compared) -> dict[str, Any]:
    chosen = compared.chosen
    return {
        "baseline": str(chosen.baseline),
        "value": decimal_text(compared.mean),
        "change": decimal_text(compared.change),
        **infinity(compared.change),
        "points": len(chosen.points),
        "status": compared.status,
        "base_times": [at.isoformat() for at, _ in chosen.points[:_MAX_TIMES_LISTED]],
    }
