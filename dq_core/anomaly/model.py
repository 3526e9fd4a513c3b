"""Reads a series as a recent level, a lift for each weekday, and a usual error."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

WEEK = 7
# Weekdays have levels of their own if one of them lies this many usual errors from the rest.
_PATTERN_ERRORS = 1.5
# A history of this many days gets a band twice as wide, since it hides noise. The effect fades with the square.
_SHORT_HISTORY = 16
# The usual error is at most this many usual steps from one day to the next.
_STEPS = 1.3


class DailyValues(NamedTuple):
    """Earlier values, oldest first. A day is counted from today, so -7 is today's weekday."""

    days: Sequence[int]
    values: Sequence[float]


class Fit(NamedTuple):
    # The values as they would be if each had fallen on today's weekday.
    adjusted: list[float]
    error: float
    # Multiplies the error, for a short history.
    doubt: float
    is_weekly: bool
    # How far today's weekday lay from its week, if it was seen only once. That may be a pattern or a fault.
    unproven_lift: float

    def reach(self, width: float, is_failing: bool) -> tuple[float, float]:
        """How far below and above the level a band reaches. Unless the rule is failing, it holds an unproven lift."""
        lift = 0 if is_failing else self.unproven_lift
        return width - min(lift, 0), width + max(lift, 0)


def fit(series: DailyValues) -> Fit:
    """Takes the weekly pattern out of a series, and measures how well each week predicts the next day."""
    days, values = series
    heights = _heights(series)
    seen = defaultdict(list)
    for day, height in zip(days, heights, strict=True):
        seen[day % WEEK].append(height)
    lifts = {weekday: median(each) for weekday, each in seen.items() if len(each) > 1}
    # Each day is predicted from the other weeks. If it had a say, a short history would seem to have no noise.
    others = (_without(seen[day % WEEK], height) for day, height in zip(days, heights, strict=True))
    error = _usual_error([value - median(each or [0]) for value, each in zip(values, others, strict=True)])
    doubt = 1 + (_SHORT_HISTORY / len(values)) ** 2
    is_daily = usual_step(days[-WEEK:]) < WEEK
    unproven = seen[0][0] if is_daily and len(seen[0]) == 1 else 0
    if not is_daily or max(map(abs, lifts.values()), default=0) <= _PATTERN_ERRORS * doubt * error:
        return Fit(list(values), _usual_error(values), doubt, False, unproven)

    today = lifts.get(0, 0)
    # Weekends are often far noisier than working days. In so few values, a small difference is chance.
    alike = [weekday for weekday, lift in lifts.items() if abs(lift - today) < abs(today) / 2]
    own_error = median([abs(each - lifts[weekday]) for weekday in alike for each in seen[weekday]] or [0])
    adjusted = [value - lifts.get(day % WEEK, 0) + today for day, value in zip(days, values, strict=True)]
    return Fit(adjusted, own_error if own_error > 2 * error else error, doubt, True, unproven)


def usual_step(values: Sequence[float]) -> float:
    return median([abs(later - value) for value, later in pairwise(values)] or [0])


def _heights(series: DailyValues) -> list[float]:
    """How far each value lies above the median of the week around it."""
    # A week has one value for each weekday, even across a gap. Seven values in a row might be mostly weekends.
    points = [(day % WEEK, value) for day, value in zip(*series, strict=True)]
    week, levels = dict(reversed(points)), []
    for weekday, value in points:
        week[weekday] = value
        levels.append(_middle(week.values()))
    around = levels[WEEK // 2 :] + levels[-1:] * (WEEK // 2)
    return [value - level for value, level in zip(series.values, around, strict=False)]


def _usual_error(values: Sequence[float]) -> float:
    """The median distance of a value from the median of the week before it. The first week is held against itself."""
    weeks = [_middle(values[start : start + WEEK]) for start in range(max(len(values) - WEEK, 1))]
    error = median([abs(value - level) for value, level in zip(values, weeks[:1] * WEEK + weeks, strict=False)])
    # A steady rise or fall is no noise, and shows less in the steps than in the errors.
    return min(error, _STEPS * usual_step(values))


def _without(values: list[float], one: float) -> list[float]:
    index = values.index(one)
    return values[:index] + values[index + 1 :]


def _middle(values: Collection[float]) -> float:
    """The median, or the higher of two middle values. It is twice as fast as `statistics.median`."""
    return sorted(values)[len(values) // 2]
