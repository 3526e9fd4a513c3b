"""A series' earlier points, and which of them is the baseline that a rule asks for."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from itertools import count, takewhile

from dq_core.judging.verdicts import GroupKey
from dq_core.metrics.measures import Value
from dq_core.spec.assertion import Baseline
from dq_core.timevars.base import shift
from dq_core.timevars.expressions import TimeVariable, Unit

Schema = tuple[tuple[str, str], ...]
# None marks a window that was measured and found empty.
PointValue = Value | Mapping[GroupKey, Value] | Schema | None
# By Unix time: datetimes in the repeated hour of daylight saving would be equal.
Points = dict[int, PointValue]

_HALF_HOUR = 1800


@dataclass(frozen=True)
class Target:
    at: datetime
    # Whether only a point of that hour will do, rather than one of that day.
    hourly: bool = False


def targets(baseline: Baseline, base: datetime) -> list[Target]:
    """The earlier base times that a baseline rests on, nearest first."""

    def back(steps: int, step: str) -> datetime:
        amounts = {"hour": {"seconds": -3600 * steps}, "day": {"days": -steps}, "month": {"months": -steps}}
        return shift(base, **amounts[step])

    hourly = baseline.step == "hour"
    if baseline.kind == "first of month":
        # On the 1st, this month's first is the run itself.
        return [Target(back(1, "month") if base.day == 1 else back(base.day - 1, "day"))]
    start = back(baseline.count, baseline.step)
    if baseline.kind in ("ago", "previous cycle"):
        return [Target(start, hourly)]
    window = (back(steps, "hour" if hourly else "day") for steps in count(1))
    return [Target(at, hourly) for at in takewhile(lambda at: at.timestamp() >= start.timestamp(), window)]


class Timeline:
    """Only points before the base time are seen, so the order of a backfill cannot leak the future."""

    def __init__(self, points: Points, base: datetime, times: tuple[TimeVariable, ...]) -> None:
        self.base, self.times = base, times
        self._now = int(base.timestamp())
        self._points = {second: value for second, value in points.items() if second < self._now}
        self._by_day: dict[date, list[datetime]] = defaultdict(list)
        for second in sorted(self._points):
            at = datetime.fromtimestamp(second, base.tzinfo)
            self._by_day[at.date()].append(at)

    def window(self, at: datetime) -> tuple[str, ...]:
        """Two base times with one window select the same rows."""
        return tuple(variable.render(at) for variable in self.times)

    def value(self, at: datetime) -> PointValue:
        return self._points[int(at.timestamp())]

    def match(self, target: Target) -> datetime | None:
        """The point that checked the same rows as a run at `target` would."""
        window = self.window(target.at)
        return next((at for at in self._near(target) if self.window(at) == window), None)

    def find(self, target: Target) -> datetime | None:
        # A filter that moves by the minute never repeats for runs at irregular times.
        irregular = any(min(variable.format.units) < Unit.HOUR for variable in self.times)
        return self.match(target) or (next(self._near(target), None) if irregular else None)

    def was_empty(self, target: Target) -> bool:
        window = self.window(target.at)
        return any(
            self.value(at) is None and self.window(at) == window for at in self._by_day.get(target.at.date(), ())
        )

    def can_measure(self, target: Target) -> bool:
        """A filter that has not moved since then would compare today with today."""
        return self.window(target.at) != self.window(self.base)

    def open_until(self) -> int | None:
        """When the window ends, if it is a period that is still being filled, such as today or a month."""
        current = all(each.render(self.base) == self.base.strftime(each.format.pattern) for each in self.times)
        if not (current or all(min(each.format.units) > Unit.DAY for each in self.times)):
            return None
        window = self.window(self.base)
        # A format without its year comes round again, so the search starts from a second known to differ.
        ends = (2**power for power in range(25) if self.window(shift(self.base, seconds=2**power)) != window)
        last = next(ends, 2**25)
        return self._now + bisect_left(
            range(last), True, key=lambda n: self.window(shift(self.base, seconds=n)) != window
        )

    def previous_cycle(self) -> datetime | None:
        days = sorted((day for day in self._by_day if day < self.base.date()), reverse=True)
        same_time = (Target(datetime.combine(day, self.base.timetz())) for day in days)
        return next(filter(None, (self.find(target) for target in same_time)), None)

    def latest(self) -> datetime | None:
        return next((at for day in reversed(self._by_day.values()) for at in reversed(day) if self.value(at)), None)

    def series(self) -> list[tuple[datetime, Value]]:
        """Every number, oldest first. Reruns over the same rows count once, and those over this run's not at all."""
        unique: dict[object, tuple[datetime, Value]] = {}
        for at in (at for day in self._by_day.values() for at in day):
            value = self.value(at)
            if value is not None and not isinstance(value, Mapping | tuple):
                unique[(at.date(), self.window(at)) if self.times else at.timestamp()] = at, value
        unique.pop((self.base.date(), self.window(self.base)), None)
        return list(unique.values())

    def _near(self, target: Target) -> Iterator[datetime]:
        def distance(at: datetime) -> float:
            return abs(at.timestamp() - target.at.timestamp())

        days = {shift(target.at, seconds=s).date() for s in ((-_HALF_HOUR, _HALF_HOUR) if target.hourly else (0,))}
        found = (at for day in days for at in self._by_day.get(day, ()) if self.value(at) is not None)
        return (at for at in sorted(found, key=distance) if not target.hourly or distance(at) <= _HALF_HOUR)
