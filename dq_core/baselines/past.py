"""One group's earlier values, each with what the rule made of it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from dq_core.baselines.clock import HOUR, BaseTime

# Only a good value is a baseline. A one-off passed at an accepted level that the data has since left.
Grade = Literal["good", "bad", "one-off"]
# Runs in so many different hours of one day show an hourly schedule.
_HOURLY_RUNS = 3


class PastValue(NamedTuple):
    time: BaseTime
    # A number, a schema, or counts of values. None if the group was absent.
    value: Any
    grade: Grade
    is_measured: bool = False

    @property
    def is_baseline(self) -> bool:
        return self.grade == "good" and self.value is not None


class Kept(NamedTuple):
    """How much of the past a baseline can need: the latest `depth` good days, or hours, of each season."""

    # Equal for base times that are compared with each other: for `7 days ago`, the weekday and the hour.
    season: Callable[[BaseTime], Hashable]
    depth: int
    in_hours: bool = False


class Past:
    def __init__(self, entries: Iterable[PastValue] = ()) -> None:
        """`entries` are in order of base time."""
        self._days: dict[int, list[PastValue]] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: PastValue) -> None:
        self._days.setdefault(entry.time.day, []).append(entry)

    def __iter__(self) -> Iterator[PastValue]:
        return (entry for entries in self._days.values() for entry in entries)

    def newest_first(self) -> Iterator[PastValue]:
        return (entry for entries in reversed(self._days.values()) for entry in reversed(entries))

    def latest_good(self) -> PastValue | None:
        return next((entry for entry in self.newest_first() if entry.grade == "good"), None)

    def by_day(self, now: BaseTime) -> Iterator[PastValue]:
        """Each earlier day's entry for this time of day, newest first. Of today, only one at `now` itself counts.

        It may be a bad one: another hour of that day must not stand in for it.
        """

        def apart(entry: PastValue) -> int:
            return abs(entry.time.time_of_day - now.time_of_day)

        # Today's rows at 03:00 are no match for yesterday's at 23:00. But one run a day may be at any hour.
        is_filling = bool(now.times) and now.is_open and self._is_hourly(now)
        for day, entries in reversed(self._days.items()):
            for entry in sorted(entries, key=apart) if entries[1:] else entries:
                if (day == now.day and entry.time is not now) or (is_filling and apart(entry) >= HOUR):
                    break
                if entry.time.part_of_day == now.part_of_day:
                    yield entry
                    break

    def by_hour(self, now: BaseTime) -> Iterator[tuple[int, PastValue]]:
        """The entry nearest to each earlier whole hour from now, with the number of hours. The newest is first."""
        hours, nearest = 0, None
        for entry in self.newest_first():
            age = now.second - entry.time.second
            if round(age / HOUR) != hours:
                if nearest and hours:
                    yield hours, nearest
                hours, nearest = round(age / HOUR), entry
            elif not nearest or abs(age - hours * HOUR) < abs(now.second - nearest.time.second - hours * HOUR):
                nearest = entry
        if nearest and hours:
            yield hours, nearest

    def trimmed(self, kept: Iterable[Kept]) -> "Past":
        """Leaves out what no baseline can need any more, so that a fold's size does not grow with its history."""
        needed: set[int] = set()
        for each in kept:
            good_periods: dict[Hashable, set[object]] = defaultdict(set)
            for entry in self.newest_first():
                period = entry.time.second // HOUR if each.in_hours else entry.time.period
                # A good absence does not push out the group's values.
                newer = good_periods[each.season(entry.time), entry.value is None and entry.grade == "good"]
                # One more than is used, since an earlier run of today is no baseline.
                if len(newer) <= each.depth or period in newer:
                    needed.add(entry.time.second)
                    if entry.grade == "good":
                        newer.add(period)
        return Past(entry for entry in self if entry.time.second in needed)

    def _is_hourly(self, now: BaseTime) -> bool:
        latest = (self._days.get(day, ()) for day in (now.day, now.day - 1))
        return any(len({entry.time.at.hour for entry in entries}) >= _HOURLY_RUNS for entries in latest)
