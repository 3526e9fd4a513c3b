"""Base times as a rule sees them: in its zone, and with the window of rows that its time variables select."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property
from itertools import count, takewhile

from dq_core.spec.assertion import Baseline
from dq_core.timevars.base import shift
from dq_core.timevars.expressions import TimeUnit, TimeVariable

HOUR = 3600
FOR_EVER = 2**62


@dataclass(frozen=True, eq=False)
class BaseTime:
    # Datetimes in the repeated hour of daylight saving are equal, so this is what tells two apart.
    second: int
    at: datetime
    day: int
    times: tuple[TimeVariable, ...]

    @cached_property
    def time_of_day(self) -> int:
        return self.at.hour * HOUR + self.at.minute * 60 + self.at.second

    @cached_property
    def window(self) -> tuple[str, ...]:
        """The rendered time variables. Two base times with the same window select the same rows."""
        return tuple(variable.render(self.at) for variable in self.times)

    @cached_property
    def part_of_day(self) -> tuple[int, ...]:
        """Equal for runs on different days that select the same part of their day, such as the hour from 14:00."""
        parts = []
        for variable in self.times:
            finest = min(variable.format.units)
            if finest == TimeUnit.HOUR:
                parts.append(variable.moment(self.at).hour)
            elif finest > TimeUnit.HOUR and variable.seconds:
                parts.append(shift(self.at, seconds=variable.seconds).toordinal() - self.day)
        return tuple(parts)

    @cached_property
    def closes_at(self) -> int:
        """The Unix time after which the window gets no new rows: the end of the first hour, day or month named."""
        return min((_end_of(variable, self.at) for variable in self.times), default=FOR_EVER)

    @property
    def is_open(self) -> bool:
        """Whether a later run selects the same window, with newer rows: a whole table, today or this month."""
        return self.closes_at > self.second

    @cached_property
    def period(self) -> object:
        """Equal for base times that count as one day. A finished month counts once, however often it is checked."""
        is_monthly = all(min(variable.format.units) > TimeUnit.DAY for variable in self.times)
        return self.window if is_monthly and not self.is_open else self.day

    def __str__(self) -> str:
        return f"{self.at:%Y-%m-%d %H:%M}"


class Clock:
    """Makes the base times of one rule, each of them once."""

    def __init__(self, zone: tzinfo | None, times: tuple[TimeVariable, ...]) -> None:
        self._zone, self._times = zone, times
        self._made: dict[int, BaseTime] = {}

    def at(self, second: int) -> BaseTime:
        if second not in self._made:
            at = datetime.fromtimestamp(second, self._zone)
            self._made[second] = BaseTime(second, at, at.toordinal(), self._times)
        return self._made[second]

    def back(self, now: BaseTime, amount: int, step: str) -> BaseTime:
        """Goes back by hours of elapsed time, or by days or months of the calendar."""
        if step == "hour":
            return self.at(now.second - amount * HOUR)
        earlier = shift(now.at, days=-amount) if step == "day" else shift(now.at, months=-amount)
        return self.at(int(earlier.timestamp()))

    def step_back(self, now: BaseTime, baseline: Baseline, steps: int) -> BaseTime:
        """Where a baseline lies after so many steps: `7 days ago` is 14 days ago after two.

        A window's steps are its single days or hours.
        """
        if baseline.kind == "first of month":
            # On the 1st, this month's first is the run itself.
            first = self.back(now, now.at.day - 1, "day")
            return self.back(first, steps if now.at.day == 1 else steps - 1, "month")
        if baseline.is_window:
            return self.back(now, steps, "hour" if baseline.step == "hour" else "day")
        return self.back(now, steps * baseline.count, baseline.step)

    def targets(self, now: BaseTime, baseline: Baseline) -> list[BaseTime]:
        """The base times that a baseline rests on when all of them are good, nearest first."""
        if not baseline.is_window:
            return [self.step_back(now, baseline, 1)]
        oldest = self.back(now, baseline.count, baseline.step)
        earlier = (self.step_back(now, baseline, steps) for steps in count(1))
        return list(takewhile(lambda then: then.second >= oldest.second, earlier))


def _end_of(variable: TimeVariable, base: datetime) -> int:
    named, finest = variable.moment(base), min(variable.format.units)
    if finest < TimeUnit.HOUR:
        # A minute or a second is the end of a range, not a period.
        return int(named.timestamp())
    if finest == TimeUnit.HOUR:
        return int(named.replace(minute=0, second=0).timestamp()) + HOUR
    midnight = named.replace(hour=0, minute=0, second=0)
    if finest == TimeUnit.DAY:
        return int(shift(midnight, days=1).timestamp())
    months = 1 if finest == TimeUnit.MONTH else 13 - named.month
    return int(shift(midnight.replace(day=1), months=months).timestamp())
