"""Finds, among a rule's earlier points, those that a baseline asks for."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import count, takewhile

from dq_core.evaluate.points import HELD_BACK, WHOLE, Point, Points
from dq_core.evaluate.readings import GroupKey
from dq_core.metrics.measures import Value
from dq_core.spec.assertion import Baseline
from dq_core.timevars.base import shift
from dq_core.timevars.expressions import TimeUnit, TimeVariable

_HALF_HOUR = 1800
# 1, 2, 4 and so on, to just over a year.
_DOUBLING_SECONDS = [2**power for power in range(26)]


@dataclass(frozen=True)
class Target:
    at: datetime
    # Whether only a point of that hour will do, rather than one of that day.
    hourly: bool = False


def targets(baseline: Baseline, base: datetime, step: int = 1) -> list[Target]:
    """The earlier base times that a baseline rests on, nearest first.

    Step 2 is where it looks when those give none: for `7 days ago`, 14 days ago.
    """

    def back(amount: int, unit: str) -> datetime:
        amounts = {"hour": {"seconds": -3600 * amount}, "day": {"days": -amount}, "month": {"months": -amount}}
        return shift(base, **amounts[unit])

    hourly = baseline.step == "hour"
    if baseline.kind == "first of month":
        # On the 1st, this month's first is the run itself.
        months = step if base.day == 1 else step - 1
        return [Target(shift(back(base.day - 1, "day"), months=-months))]
    start = back(baseline.count * step, baseline.step)
    if not baseline.is_window:
        return [Target(start, hourly)]
    end = back(baseline.count * (step - 1), baseline.step)
    earlier = (shift(end, seconds=-3600 * n) if hourly else shift(end, days=-n) for n in count(1))
    return [Target(at, hourly) for at in takewhile(lambda at: at.timestamp() >= start.timestamp(), earlier)]


class Timeline:
    """A rule's points as seen from one base time.

    Only points before the base time are baselines, so the order of a backfill cannot leak the future.
    """

    def __init__(self, points: Points, base: datetime, times: tuple[TimeVariable, ...]) -> None:
        self.base, self.times = base, times
        self._now = int(base.timestamp())
        self._points = points
        # Oldest first.
        self.earlier = [datetime.fromtimestamp(each, base.tzinfo) for each in sorted(points) if each < self._now]
        self._by_day: dict[date, list[datetime]] = defaultdict(list)
        for at in self.earlier:
            self._by_day[at.date()].append(at)
        self._as_of: dict[float, Timeline] = {}
        self._steps: dict[tuple[Baseline, int], list[datetime] | None] = {}

    @property
    def own_point(self) -> Point | None:
        """What an earlier try at this base time stored."""
        return self._points.get(self._now)

    def point(self, at: datetime) -> Point:
        return self._points[int(at.timestamp())]

    def newest_first(self) -> Iterator[tuple[datetime, Point]]:
        """The earlier points that are not empty."""
        return ((at, point) for at in reversed(self.earlier) if (point := self.point(at)).value is not None)

    def window(self, at: datetime) -> tuple[str, ...]:
        """Renders the time variables. Two base times with the same window select the same rows."""
        return tuple(variable.render(at) for variable in self.times)

    def match(self, target: Target) -> datetime | None:
        """The point that checked the same rows as a run at `target` would."""
        window = self.window(target.at)
        return next((at for at in self._near(target) if self.window(at) == window), None)

    def find(self, target: Target) -> datetime | None:
        # A filter that moves by the minute never repeats for runs at irregular times.
        irregular = any(min(variable.format.units) < TimeUnit.HOUR for variable in self.times)
        return self.match(target) or (next(self._near(target), None) if irregular else None)

    def steps(self, baseline: Baseline) -> Iterator[list[datetime]]:
        """The points of the baseline's first step, then of its second, and so on back to the oldest point."""
        for step in count(1):
            if (baseline, step) not in self._steps:
                self._steps[baseline, step] = self._step(baseline, step)
            found = self._steps[baseline, step]
            if found is None:
                return
            # A day without a run is no cycle.
            if found or baseline.kind != "previous cycle":
                yield found

    def _step(self, baseline: Baseline, step: int) -> list[datetime] | None:
        wanted = targets(baseline, self.base, step)
        if not self.earlier or wanted[0].at.date() < self.earlier[0].date() - timedelta(days=1):
            return None
        return list(filter(None, map(self.find, wanted)))

    def first_breach(self, key: GroupKey) -> datetime | None:
        """The run at which a group began to breach, if it has not passed since."""
        first = None
        for at, point in self.newest_first():
            if point.is_sound(key):
                break
            first = at
        return first

    def as_of_first_breach(self, key: GroupKey) -> "Timeline | None":
        first = self.first_breach(key)
        if first and first.timestamp() not in self._as_of:
            self._as_of[first.timestamp()] = Timeline(self._points, first, self.times)
        return self._as_of[first.timestamp()] if first else None

    def last_breach(self, key: GroupKey | None = None) -> datetime | None:
        """The latest run that had a baseline, if it did not pass, for that group or any, and nobody has accepted it."""
        for at, point in self.newest_first():
            if point.accepted or not point.breaches or (key is not None and key not in point.breaches):
                return None
            if any(expected != HELD_BACK for expected in point.breaches.values()):
                return at
        return None

    def was_empty(self, target: Target) -> bool:
        window = self.window(target.at)
        same_day = self._by_day.get(target.at.date(), ())
        return any(self.point(at).value is None and self.window(at) == window for at in same_day)

    def can_measure(self, target: Target) -> bool:
        """Whether the source still has the rows as a run at `target` would have found them."""
        # A filter that has not moved since then would compare today with today.
        if self.window(target.at) == self.window(self.base):
            return False
        # On the 3rd, last month is whole, and this one has two days.
        month_to_date = all(min(each.format.units) > TimeUnit.DAY and not each.months for each in self.times)
        return not month_to_date or self.base.day == 1

    def open_until(self) -> int | None:
        """Returns when the window ends, if it is a period that is still being filled, such as today or a month."""
        current = all(each.render(self.base) == self.base.strftime(each.format.pattern) for each in self.times)
        if not (current or all(min(each.format.units) > TimeUnit.DAY for each in self.times)):
            return None
        window = self.window(self.base)

        def has_moved(seconds: int) -> bool:
            return self.window(shift(self.base, seconds=seconds)) != window

        # A format without its year comes round again, so the search starts from a second known to differ.
        last = next(filter(has_moved, _DOUBLING_SECONDS), _DOUBLING_SECONDS[-1])
        return self._now + bisect_left(range(last), True, key=has_moved)

    def series(self, key: GroupKey = WHOLE, absent: Value | None = None) -> list[tuple[datetime, Value]]:
        """A group's sound numbers, oldest first. Runs over the same rows count once, and this run's rows not at all.

        `absent` is its number in a point that lacks it, from the first that has it.
        """
        unique: dict[object, tuple[datetime, Value]] = {}
        for at, rows in self._rows_checked:
            point = self.point(at)
            is_absent = unique and point.value is not None and point.is_sound(key) and point.number(key) is None
            if (value := absent if is_absent else point.baseline(key)) is not None:
                unique[rows] = at, value
        unique.pop((self.base.date(), self.window(self.base)), None)
        return list(unique.values())

    def sound_days(self) -> int:
        """Counts the earlier days on which some group has a sound number."""
        own = (self.base.date(), self.window(self.base))
        points = ((at, self.point(at)) for at, rows in self._rows_checked if rows != own)
        return len({at.date() for at, point in points if any(point.baseline(key) is not None for key in point.keys)})

    @cached_property
    def _rows_checked(self) -> list[tuple[datetime, object]]:
        """Each earlier base time, with a key that is equal for runs over the same rows."""
        return [(at, (at.date(), self.window(at)) if self.times else at.timestamp()) for at in self.earlier]

    def _near(self, target: Target) -> Iterator[datetime]:
        def distance(at: datetime) -> float:
            return abs(at.timestamp() - target.at.timestamp())

        days = {shift(target.at, seconds=s).date() for s in ((-_HALF_HOUR, _HALF_HOUR) if target.hourly else (0,))}
        found = (at for day in days for at in self._by_day.get(day, ()) if self.point(at).value is not None)
        return (at for at in sorted(found, key=distance) if not target.hourly or distance(at) <= _HALF_HOUR)
