"""Which earlier points a rule over time needs: those to read from the store, and those to measure."""

from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta
from itertools import count, islice

from dq_core.evaluate.bands import LOOKBACK
from dq_core.evaluate.choosing import GROWTH_STEPS, choose, expected_groups
from dq_core.evaluate.expectations import ENOUGH_DAYS
from dq_core.evaluate.mixes import sound_days
from dq_core.evaluate.points import WHOLE, Point
from dq_core.evaluate.schemas import expected_schema
from dq_core.evaluate.timeline import Target, Timeline, targets
from dq_core.spec.assertion import Anomaly, Baseline, Change
from dq_core.spec.model import MixChange, Rule

_YESTERDAY = Baseline("ago")
_ANOMALY_WINDOW = Baseline("avg", 56)
_SLACK = timedelta(hours=1)
_MAX_STEPS_MEASURED = 7


def reach(rule: Rule, base: datetime) -> int:
    """How many seconds before the base time its baselines begin, if none has to step back."""
    if isinstance(rule.over_time, Anomaly):
        oldest = base - LOOKBACK
    else:
        oldest = min(targets(baseline, base)[-1].at for baseline in _baselines(rule) or [_YESTERDAY])
    return int(base.timestamp() - (_midnight(oldest) - _SLACK).timestamp())


def needs_older_points(rule: Rule, timeline: Timeline, read_from: int) -> bool:
    """Whether points before `read_from`, a Unix time, could change the verdict."""
    own_reach = reach(rule, timeline.base)
    unjudged = (at for at in timeline.earlier if not timeline.point(at).judged)
    if any(at.timestamp() - own_reach < read_from for at in unjudged):
        return True
    if isinstance(rule.over_time, Anomaly):
        return timeline.sound_days() < ENOUGH_DAYS
    if isinstance(rule.over_time, MixChange):
        # A group that is breaching has to step back further than the others.
        groups = {WHOLE, *(group for _, point in islice(timeline.newest_first(), 1) for group in point.breaches)}
        days = rule.over_time.days
        return any(len(list(islice(sound_days(timeline, group), days))) < days for group in groups)
    if not isinstance(rule.over_time, Change):
        expected = expected_schema(timeline)
        return not expected or not expected[1].judged
    return any(_needs_older(baseline, timeline, read_from) for baseline in rule.over_time.baselines)


def _needs_older(baseline: Baseline, timeline: Timeline, read_from: int) -> bool:
    keys = expected_groups(baseline, timeline)
    max_skipped = 0
    for key in keys:
        chosen = choose(baseline, timeline, key)
        if not chosen.is_enough or not all(timeline.point(at).judged for at, _ in chosen.points):
            return True
        then = timeline.as_of_first_breach(key) if baseline.is_window else None
        if then and targets(baseline, then.base)[-1].at.timestamp() < read_from:
            return True
        max_skipped = max(max_skipped, chosen.skipped)
    last_step = 1 + max_skipped
    if max_skipped and not baseline.is_window:
        last_step += GROWTH_STEPS
    return not keys or targets(baseline, timeline.base, last_step)[-1].at.timestamp() < read_from


def to_measure(rule: Rule, timeline: Timeline, *, after_failure: bool, again: bool) -> list[Target]:
    """The earlier base times that are not stored and that the source can still tell, the most useful first.

    `after_failure` says that the rule has breached lately, so that a day it skipped may be part of the fault.
    `again` is for a second round, when those of the first were empty.
    """
    single_days: list[Target] = []
    window_days: list[Target] = []
    for baseline in _baselines(rule):
        if baseline.is_window:
            window_days += _missing_in_window(baseline, timeline, again)
        elif baseline.kind != "previous cycle" or not any(timeline.steps(baseline)):
            single_days += _missing_steps(baseline, timeline, after_failure, again)
    # A day that was empty may have been loaded since, but any other is likelier to have rows.
    return sorted(dict.fromkeys([*single_days, *window_days]), key=timeline.was_empty)


def _missing_in_window(baseline: Baseline, timeline: Timeline, again: bool) -> list[Target]:
    if again and any(timeline.steps(baseline)):
        return []
    wanted = targets(baseline, timeline.base)
    found = {target: timeline.match(target) for target in wanted if timeline.can_measure(target)}
    borrowed = [Target(at) for at in found.values() if at and _is_borrowed(timeline.point(at))]
    return [target for target, at in found.items() if not at] + borrowed


def _is_borrowed(point: Point) -> bool:
    """Whether a point came from another spec.

    That spec may have seen the day half loaded, so the source is asked too.
    """
    return point.origin == "borrowed" and point.judged and not point.breaches and not point.accepted


def _missing_steps(baseline: Baseline, timeline: Timeline, after_failure: bool, again: bool) -> Iterator[Target]:
    """Steps back as judging will, and gives the base times on the way that have no point."""
    missing = 0
    for step in count(1):
        [target] = targets(baseline, timeline.base, step)
        if found := timeline.match(target):
            point = timeline.point(found)
            if _is_borrowed(point) and timeline.can_measure(target):
                yield Target(found)
            if point.accepted or not point.breaches or len(point.keys) > len(point.breaches):
                return
            continue
        if not timeline.can_measure(target) or missing == _MAX_STEPS_MEASURED:
            return
        missing += 1
        yield target
        # A day that may be part of a fault will be judged, so it needs a baseline too.
        will_be_judged = after_failure and timeline.earlier and timeline.earlier[0] < target.at
        if not (again or will_be_judged or timeline.was_empty(target)):
            return


def source_can_tell(rule: Rule, timeline: Timeline) -> bool:
    """Whether the rule can be judged with no stored point."""
    wanted = [target for baseline in _baselines(rule) for target in targets(baseline, timeline.base)]
    return isinstance(rule.over_time, Change | MixChange) and all(map(timeline.can_measure, wanted))


def needed_since(rule: Rule, timeline: Timeline, among: Sequence[Baseline] = ()) -> int:
    """A rule that first ran before this Unix time has had long enough to get a baseline, or one `among` these."""
    base = timeline.base
    if isinstance(rule.over_time, Anomaly) and (days := timeline.sound_days()):
        # It is gathering points, and is new until it has enough.
        return int(base.timestamp()) if days >= ENOUGH_DAYS else 0
    baselines = rule.over_time.baselines if isinstance(rule.over_time, Change) else (_YESTERDAY,)
    starts = []
    for baseline in among or baselines:
        # One point is enough for an average, but not for a spread.
        target = targets(baseline, base)[-1 if baseline.kind == "var" else 0]
        starts.append(target.at - _SLACK / 2 if target.hourly else _midnight(target.at))
    return int(max(starts).timestamp())


def _baselines(rule: Rule) -> tuple[Baseline, ...]:
    if isinstance(rule.over_time, Change):
        return rule.over_time.baselines
    if isinstance(rule.over_time, MixChange):
        return (Baseline("avg", rule.over_time.days),)
    return (_ANOMALY_WINDOW,) if isinstance(rule.over_time, Anomaly) else ()


def _midnight(at: datetime) -> datetime:
    return datetime.combine(at.date(), time(), at.tzinfo)
