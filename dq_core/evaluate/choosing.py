"""Chooses the points that a `change` rule compares with."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from itertools import islice, pairwise
from statistics import median

from dq_core.evaluate.readings import GroupKey
from dq_core.evaluate.timeline import Timeline
from dq_core.metrics.measures import Value
from dq_core.spec.assertion import Baseline

# How many steps before a baseline tell the usual change from one step to the next.
GROWTH_STEPS = 5


@dataclass(frozen=True)
class Chosen:
    """The sound points that one baseline rests on, nearest first."""

    baseline: Baseline
    points: Sequence[tuple[datetime, Value]]
    # How many steps it passed over.
    skipped: int = 0

    @property
    def is_enough(self) -> bool:
        return len(self.points) >= (2 if self.baseline.kind == "var" else 1)


def choose(baseline: Baseline, timeline: Timeline, key: GroupKey) -> Chosen:
    """Leaves out the points that are not sound, and steps back until enough are left."""
    points: list[tuple[datetime, Value]] = []
    fewest = 1
    for skipped, times in enumerate(timeline.steps(baseline)):
        points += [(at, value) for at in times if (value := timeline.point(at).baseline(key)) is not None]
        if not skipped and baseline.kind == "var":
            # The spread of the few points that an outage leaves would be chance.
            fewest = max(2, len(times) // 2)
        if len(points) >= fewest:
            return Chosen(baseline, points, skipped)
    return Chosen(baseline, points)


def expected_at_breach(baseline: Baseline, number: int, timeline: Timeline, key: GroupKey) -> Chosen | None:
    """Returns the value that the nearest bad point should have had.

    This serves a baseline with only bad points, as in a rule's first week.

    `number` is the baseline's position among the rule's.
    """
    for skipped, times in enumerate(timeline.steps(baseline)):
        for at in times:
            expected = timeline.point(at).breaches.get(key)
            if expected and (value := expected[number]) is not None:
                return Chosen(baseline, [(at, value)], skipped)
    return None


def usual_growth(chosen: Chosen, timeline: Timeline, key: GroupKey) -> Fraction:
    """The usual change from one step to the next, just before the chosen point."""
    steps = islice(timeline.steps(chosen.baseline), chosen.skipped, chosen.skipped + GROWTH_STEPS + 1)
    points = [timeline.point(times[0]) if times else None for times in steps]
    changes = []
    for later, earlier in pairwise(points):
        if later and earlier and key not in later.breaches:
            after, before = later.baseline(key), earlier.baseline(key)
            if after is not None and before is not None:
                changes.append(Fraction(after - before))
    return median(changes) if changes else Fraction()


def expected_groups(baseline: Baseline, timeline: Timeline) -> list[GroupKey]:
    """The groups of the baseline's nearest point. Those that were already missed then are among them."""
    nearest = next((times[0] for times in timeline.steps(baseline) if times), None)
    return timeline.point(nearest).keys if nearest else []
