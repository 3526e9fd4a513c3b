"""Judges `new_values`, `vanished_values` and `drift`: today's rows by value, against earlier days'."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from dq_core import limits
from dq_core.compile.checks import BoundCheck
from dq_core.evaluate import distances, policy
from dq_core.evaluate.distances import Counts
from dq_core.evaluate.judgement import Judgement, day_text
from dq_core.evaluate.numbers import shown
from dq_core.evaluate.points import HELD_BACK, WHOLE, Expected, Point
from dq_core.evaluate.readings import GroupKey, GroupResult, Verdict
from dq_core.evaluate.timeline import Timeline
from dq_core.evaluate.verdicts import judge_groups
from dq_core.metrics.measures import Value
from dq_core.spec.assertion import Baseline
from dq_core.spec.model import MixChange

_VALUES_IN_MESSAGE = 5
_DRIFT_PLACES = 6


class _Day(NamedTuple):
    at: datetime
    counts: Counts
    # Whether a person accepted it although it breached.
    is_new_normal: bool = False


class _Found(NamedTuple):
    value: Value
    remark: str
    # The values that are new, or have vanished.
    values: Sequence[str] = ()


def sound_days(timeline: Timeline, group: GroupKey = WHOLE) -> Iterator[tuple[datetime, Point]]:
    """The earlier days that may be a group's baselines, newest first."""
    yield from _accepted_today(timeline)
    for at in (times[0] for times in timeline.steps(Baseline("ago")) if times):
        point = timeline.point(at)
        if point.accepted or (group not in point.breaches and next(iter(point.breaches.values()), None) != HELD_BACK):
            yield at, point


def _accepted_today(timeline: Timeline) -> list[tuple[datetime, Point]]:
    """What an earlier try of this run stored, if a person has accepted it."""
    own = timeline.own_point
    return [(timeline.base, own)] if own and own.accepted else []


def judge_mix(bound_check: BoundCheck, counted: Mapping[GroupKey, Value | None], timeline: Timeline) -> Judgement:
    rule = bound_check.check.rule
    assert isinstance(rule.over_time, MixChange)
    max_days, today = rule.over_time.days, _by_group(counted)
    split_points: dict[float, Mapping[GroupKey, Counts]] = {}

    def groups_at(at: datetime, point: Point) -> Mapping[GroupKey, Counts]:
        if at.timestamp() not in split_points:
            split_points[at.timestamp()] = _by_group(point.value if isinstance(point.value, Mapping) else {})
        return split_points[at.timestamp()]

    def days_of(group: GroupKey) -> list[_Day]:
        """A day on which the group had no rows is no baseline for it."""
        days = (
            _Day(at, groups_at(at, point).get(group, {}), bool(point.accepted and group in point.breaches))
            for at, point in sound_days(timeline, group)
        )
        return list(islice((day for day in days if day.counts), max_days))

    if not rule.group_by:
        return _judge_whole(bound_check, _Day(timeline.base, today.get(WHOLE, {})), days_of(WHOLE))
    breaches: dict[GroupKey, Expected] = {}
    compared: list[GroupKey] = []

    def judge_one(group: GroupKey, _: Value | None) -> GroupResult:
        days = days_of(group)
        if group not in today:
            result = GroupResult(policy.on_empty(bound_check), None, "no_data")
        elif not days:
            return GroupResult(policy.WHILE_NEW, None, "no_baseline")
        else:
            found = _compare(bound_check, _Day(timeline.base, today[group]), days)
            result = GroupResult(
                rule.thresholds.status(found.value), found.value, remark=found.remark, values=found.values
            )
        compared.append(group)
        if result.status != "pass":
            breaches[group] = (None,)
        return result

    # A group that has vanished keeps failing until it returns, or that is accepted.
    missed: list[GroupKey] = []
    for at, point in islice(chain(_accepted_today(timeline), timeline.newest_first()), 1):
        known = [*groups_at(at, point), *(() if point.accepted else point.breaches)]
        missed = [group for group in known if len(group) == len(rule.group_by) and days_of(group)]
    verdict = judge_groups(bound_check, dict.fromkeys([*today, *missed]).items(), judge_one, rule.shown_unit)
    return Judgement(verdict, verdict.reason != "no_baseline" or bool(compared), breaches)


def _judge_whole(bound_check: BoundCheck, today: _Day, days: Sequence[_Day]) -> Judgement:
    rule = bound_check.check.rule
    if not today.counts:
        return Judgement(policy.no_value(bound_check))
    if not days:
        return Judgement(
            Verdict(policy.WHILE_NEW, None, "no earlier day to compare with", "no_baseline"), has_baseline=False
        )
    found = _compare(bound_check, today, days)
    against = f"the run of {day_text(days[0].at)}" + (f" and {len(days) - 1} before it" if days[1:] else "")
    message = f"found {shown(found.value, rule.shown_unit)} against {against}" + (
        f": {found.remark}" if found.remark else ""
    )
    baseline = {"baseline": "earlier days", "points": len(days), "base_times": [day.at.isoformat() for day in days]}
    verdict = Verdict(rule.thresholds.status(found.value), found.value, message, details={"baselines": [baseline]})
    if found.values:
        verdict = replace(verdict, details={**verdict.details, "values": list(found.values[: limits.GROUPS_NAMED])})
    return Judgement(verdict, breaches={} if verdict.status == "pass" else {WHOLE: (None,)})


def _by_group(counted: Mapping[GroupKey, Value | None]) -> dict[GroupKey, Counts]:
    """Splits the counts by group. Each given key is a group's, and then a value or a bucket."""
    groups: dict[GroupKey, dict[str | None, int]] = defaultdict(dict)
    for key, rows in counted.items():
        groups[key[:-1]][key[-1]] = int(rows or 0)
    return dict(groups)


def _compare(bound_check: BoundCheck, today: _Day, days: Sequence[_Day]) -> _Found:
    metric = bound_check.check.rule.terms[0].metric
    if metric == "drift":
        return _drift(bound_check, today, days)
    earlier = [set(day.counts) for day in days]
    if metric == "new_values":
        values, rows = set(today.counts).difference(*earlier), today.counts
    else:
        values, rows = set.intersection(*earlier) - set(today.counts), days[0].counts
    # The commonest first. NULL is no value.
    ordered = sorted((value for value in values if value is not None), key=lambda value: (-rows[value], value))
    words = ", ".join(repr(value[:60]) for value in ordered[:_VALUES_IN_MESSAGE])
    return _Found(len(ordered), words + (", ..." if len(ordered) > _VALUES_IN_MESSAGE else ""), ordered)


def _drift(bound_check: BoundCheck, today: _Day, days: Sequence[_Day]) -> _Found:
    # The days before an accepted change are of the old mix.
    last = next((number for number, day in enumerate(days) if day.is_new_normal), len(days))
    days, buckets = days[: last + 1], bound_check.buckets or "values"
    if buckets == "values":
        pooled: Counter[str | None] = sum((Counter(day.counts) for day in days), Counter())
        distance, words = distances.by_values(today.counts, pooled)
    else:
        now, *before = (distances.places(day.counts, buckets, day.at.date()) for day in (today, *days))
        measure = (
            distances.around_the_clock if buckets == "minutes" else partial(distances.along_a_line, buckets=buckets)
        )
        distance, words = measure(now, sum(before, Counter()))
    return _Found(round(distance, _DRIFT_PLACES), words if distance else "")
