"""Decides how far a rule trusts the points that it did not compare with a baseline itself."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from dq_core.evaluate.points import HELD_BACK, Point, Points, PointValue
from dq_core.evaluate.readings import GroupKey
from dq_core.metrics.measures import Value
from dq_core.spec.model import Rule

_DAY = timedelta(days=1).total_seconds()
# After a longer pause with no failure, the data may have moved for good reasons.
_LONGEST_PAUSE = 7 * _DAY
# A value is part of a fault if it is this many times nearer to the faulty value than that is to the expected one.
_NEARER = 4


def starting_points(of_series: Points) -> Points:
    """Which of its series' points a new rule takes. Those at which some rule breached come in unjudged."""
    doubtful = sorted(second for second, point in of_series.items() if not point.judged)
    taken: Points = {}
    has_sound_point = False
    for second, point in sorted(of_series.items()):
        # A spec that has no such rule stores the same bad rows without a word.
        nearest = bisect_left(doubtful, second - _LONGEST_PAUSE)
        in_doubt = nearest < len(doubtful) and doubtful[nearest] < second + _DAY and point.value is not None
        if not in_doubt:
            has_sound_point |= point.value is not None
            taken[second] = point
        elif has_sound_point or point.accepted or _was_before_the_doubt(second, point, doubtful):
            taken[second] = replace(point, judged=False)
            has_sound_point = True
    return taken


def _was_before_the_doubt(second: int, point: Point, doubtful: list[int]) -> bool:
    """A point in doubt serves only if the rule passes on it, which takes an earlier one. The very first may be that."""
    return point.judged and second < doubtful[0]


def may_hide_a_fault(points: Points, second: int) -> bool:
    """Whether a fault could have begun, or gone on, at a base time that the rule's runs passed over."""
    earlier = {other: point for other, point in points.items() if other < second and point.value is not None}
    if earlier and has_open_breach(points):
        return True
    return any(point.origin == "run" and second - other <= _LONGEST_PAUSE for other, point in earlier.items())


def has_open_breach(points: Points) -> bool:
    return any(point.breaches and not point.accepted for point in points.values())


def fuller(rule: Rule, borrowed: PointValue, measured: PointValue) -> PointValue:
    """Chooses between another spec's value and the one measured now.

    The measured one wins, unless the source has lost rows since.
    """
    adds_up_rows = rule.terms[0].metric in ("row_count", "sum") and not rule.comparison
    if measured is None or (adds_up_rows and _size(borrowed) > _size(measured)):
        return borrowed
    return measured


def _size(value: PointValue) -> float:
    if isinstance(value, Mapping):
        return sum(map(_size, value.values()))
    return 0 if value is None or isinstance(value, tuple) else abs(float(value))


def found_faulty(points: Points, before: int) -> Points:
    """The points that were taken on trust, and that a later breach shows to be part of its fault.

    In the first week of `7 days ago`, no day has a baseline. An outage that began then would become one.
    """
    trusted = {second: point for second, point in points.items() if not (point.compared or point.accepted)}
    breaches = [(second, point) for second, point in points.items() if point.breaches and point.compared]
    changed: Points = {}
    for breach_time, breach in breaches:
        if breach.accepted or breach_time >= before:
            continue
        for second in (second for second in trusted if second < breach_time):
            point = changed.get(second, trusted[second])
            faulty = {
                key: expected
                for key, expected in breach.breaches.items()
                if key not in point.breaches and is_like(point.number(key), breach, key)
            }
            if faulty:
                changed[second] = replace(point, breaches={**point.breaches, **faulty})
    return changed


def is_like(value: Value | None, breach: Point, key: GroupKey) -> bool:
    """Whether a value is so near a breach's that it must be part of the same fault."""
    faulty = breach.number(key)
    expected = next((each for each in breach.breaches.get(key, HELD_BACK) if each is not None), None)
    if value is None or faulty is None or expected is None:
        return False
    return _NEARER * abs(float(value - faulty)) < abs(float(faulty - expected))
