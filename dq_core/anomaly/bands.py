"""The band for a count or any other number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import accumulate, compress, pairwise
from statistics import median

from dq_core.anomaly.model import WEEK, DailyValues, fit, usual_step

# Each side of a band is this many usual errors wide. For normal noise, that is nearly five standard deviations.
_ERRORS = 7
# But it stops short of a halving or a doubling, unless that would leave fewer usual errors than this.
_WIDEST_RATIO, _LEAST_ERRORS = 1.7, 4
# A series that moves at all may move by a few steps, up to this part of its value.
_LEAST_CHANGE = 0.06
# The expected value follows a decline no further than to this part of the older level.
_LOWEST_LEVEL = 0.75
_LONGEST_GROWTH_DAYS = 14
# A level this many usual steps above zero is far from zero.
_FAR_FROM_ZERO = 4
# Below this, chance moves a count by a large part of it.
SMALL_COUNT = 30
_COUNT_SIGMAS = 3
# In a series that is usually zero, spikes are normal once there were so many, up to so many times their usual size.
_USUAL_SPIKES, _SPIKE_ROOM = 3, 5
_ROUNDING = 1e-9
# Larger values are cut to this, so that no sum or product overflows.
LARGEST = 1e100


@dataclass(frozen=True)
class Band:
    """The range in which a value is normal."""

    low: float
    expected: float
    high: float
    points: int
    # Words for people. No logic reads them.
    method: str
    # False while the history is too short to catch more than a gross break.
    is_full: bool = True
    # The latest earlier times that are most like this one, nearest first.
    compared_with: Sequence[datetime] = ()
    # Whether weekdays have levels of their own.
    is_weekly: bool = False

    def spanning(self, *values: float) -> "Band":
        """The band, widened to hold the values. One that has no negative values gets none."""
        low = min(self.low, *values)
        return replace(self, low=max(low, 0) if self.low >= 0 else low, high=max(self.high, *values))

    def noting(self, remark: str) -> "Band":
        return replace(self, method=f"{self.method}, {remark}")


def number_band(series: DailyValues, *, is_count: bool, room: float, is_failing: bool) -> Band:
    """The band for today's value. `room` multiplies its width."""
    closed = _closed_weekdays(series, is_count)
    if closed:
        series = _only(series, [(day % WEEK in closed) == (0 in closed) for day in series.days])
    level = median(series.values[-2 * WEEK :])
    if level < 0:
        mirrored = DailyValues(series.days, [-value for value in series.values])
        band = number_band(mirrored, is_count=False, room=room, is_failing=is_failing)
        return replace(band, low=-band.high, expected=-band.expected, high=-band.low)
    if level == 0 and min(series.values) == 0:
        return replace(_usually_zero(series.values, room), is_weekly=bool(closed))

    # Even a steady count moves by whole steps.
    is_steady = level > _FAR_FROM_ZERO * max(usual_step(series.values), 2 if is_count else 0)
    is_logged = is_steady or (min(series.values) > 0 and not (is_count and level < SMALL_COUNT))
    # Far from zero, a zero was an incident.
    usable = _only(series, [value > 0 for value in series.values]) if is_logged else series
    band = _fitted(usable, room, is_logged=is_logged, is_steady=is_steady, is_failing=is_failing)
    # Where many values are equal, the usual error can be 0 although the series is no constant.
    steps = sorted(abs(later - value) for value, later in pairwise(series.values)) or [0]
    least = room * min(_ERRORS * steps[len(steps) * 3 // 4], _LEAST_CHANGE * abs(band.expected))
    band = band.spanning(band.expected - least, band.expected + least)
    if is_count and band.expected < SMALL_COUNT and max(series.values) - min(series.values) >= 1:
        # By chance alone, a count moves by about its square root.
        chance = 1 + room * _COUNT_SIGMAS * math.sqrt(max(band.expected, 1))
        floor = band.expected / _WIDEST_RATIO if is_steady and not band.is_weekly else 0
        band = band.spanning(max(band.expected - chance, floor), band.expected + chance)
    alike = [value for day, value in zip(*series, strict=True) if day % WEEK == 0]
    is_day_off = len(alike) == 1 and (alike == [0] or (is_count and not band.is_full and alike[0] < SMALL_COUNT))
    if is_day_off and is_logged and not is_failing:
        # This weekday was seen once, and had next to nothing.
        band = replace(band, low=0, is_full=False)
    if band.low < 0 <= min(series.values):
        band = replace(band, low=0, expected=max(band.expected, 0), high=max(band.high, 0))
    return replace(band, is_weekly=True) if closed else band


def _fitted(series: DailyValues, room: float, *, is_logged: bool, is_steady: bool, is_failing: bool) -> Band:
    """The band around the recent level of today's weekday. On the log scale, an error is a share of the value."""
    model = fit(DailyValues(series.days, list(map(math.log, series.values))) if is_logged else series)
    adjusted = list(map(_exp, model.adjusted)) if is_logged else model.adjusted
    level, growth = _grown(DailyValues(series.days[-3 * WEEK :], adjusted[-3 * WEEK :]))
    least = _LEAST_ERRORS * model.error * (1 if is_steady else math.sqrt(model.doubt))
    widest = max(math.log(_WIDEST_RATIO), least) if is_logged else math.inf
    width = room * min(_ERRORS * model.error * model.doubt, widest)
    below, above = model.reach(width, is_failing)
    if is_logged:
        # A slow leak may not take the band along, and its repair is no anomaly.
        older = _older_level(adjusted)
        # A long leak also hides the growth of its time, so the repair may overshoot by half of the loss.
        overshoot = max(_exp(room * least), math.sqrt(older / level) if level > 0 else 1)
        high = max((level + growth) * _exp(above), older * overshoot)
        # In a noisy series, the older level is too unsure to hold on to.
        if least < math.log(_WIDEST_RATIO):
            # A leak gets no further than the widest band lets a sudden loss get.
            level = max(level, older * max(_LOWEST_LEVEL, math.exp(width / room - widest)))
        low, high = level * _exp(-below), max(high, level + growth)
    else:
        low, high = level - below, level + growth + above
    # A band that had to make room for last week's odd value tells little.
    is_full = max(below, above) <= 2 * width + _ROUNDING
    method = ("growth" if growth else "recent level") + (" and weekly pattern" if model.is_weekly else "")
    low, high = low - _ROUNDING * abs(low), high + _ROUNDING * abs(high)
    return Band(low, level + growth, high, len(series.values), method, is_full, is_weekly=model.is_weekly)


def _older_level(values: Sequence[float]) -> float:
    """The median of the older half of the values since the last sudden fall.

    Such a fall would have failed. So one among the good values came before the rule began, and is normal.
    """
    days = WEEK // 2 + 1
    starts = range(len(values) - days, days - 1, -1)
    fall = next((n for n in starts if max(values[n : n + days]) < _LOWEST_LEVEL * min(values[n - days : n])), 0)
    return median(values[fall : (fall + len(values)) // 2 + 1])


def _grown(series: DailyValues) -> tuple[float, float]:
    """Returns the level on the last day of a series, and its growth from then to today."""
    days, values = series
    gaps = (min(max(later - day, 1), _LONGEST_GROWTH_DAYS) for day, later in pairwise([*days, 0]))
    *times, today = accumulate(gaps, initial=0)
    slope = _clear_rise(times, values)
    level = median(
        value + slope * (times[-1] - time) for time, value in zip(times[-WEEK:], values[-WEEK:], strict=True)
    )
    return level, slope * (today - times[-1])


def _clear_rise(times: Sequence[float], values: Sequence[float]) -> float:
    """The usual rise in a day, if five of six values lie above the one a week before them. Otherwise 0."""
    lag = min(WEEK, len(values) // 2) or 1
    slopes = sorted((values[i] - values[i - lag]) / (times[i] - times[i - lag]) for i in range(lag, len(values)))
    return median(slopes) if slopes and slopes[len(slopes) // 6] > 0 else 0


def _closed_weekdays(series: DailyValues, is_count: bool) -> set[int]:
    """Weekdays on which an otherwise busy series is zero, as when a shop is closed."""
    if 0 not in series.values:
        return set()
    weekdays = [day % WEEK for day in series.days]
    zeros = [weekday for weekday, value in zip(weekdays, series.values, strict=True) if not value]
    closed = {weekday for weekday in set(zeros) if zeros.count(weekday) >= max(2, 0.75 * weekdays.count(weekday))}
    busy = [abs(value) for weekday, value in zip(weekdays, series.values, strict=True) if weekday not in closed]
    # A tiny count is often zero by chance.
    return closed if busy and median(busy) > (_FAR_FROM_ZERO if is_count else 0) else set()


def _usually_zero(values: Sequence[float], room: float) -> Band:
    """A spike is a value that follows a zero. Spikes are normal only if they recur, or are a row or two."""
    spikes = [value for before, value in pairwise([0, *values]) if value and not before]
    usual = spikes if len(spikes) >= _USUAL_SPIKES else [value for value in spikes if 1 <= value <= 2]
    return Band(0, 0, room * _SPIKE_ROOM * median(usual or [0]), len(values), "usually zero")


def _only(series: DailyValues, wanted: list[bool]) -> DailyValues:
    return DailyValues(list(compress(series.days, wanted)), list(compress(series.values, wanted)))


def _exp(value: float) -> float:
    return math.exp(min(value, math.log(LARGEST)))
