"""The band that an anomaly rule holds a value to, given its keys, the kind of its metric and the kind of day."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from statistics import median

from dq_core.evaluate.bands import LOOKBACK, MIN_POINTS, Band, comparable_values, expected_band
from dq_core.evaluate.shares import first_share_band, share_band
from dq_core.metrics.catalog import METRICS
from dq_core.metrics.units import Unit
from dq_core.spec.assertion import Anomaly, Direction
from dq_core.spec.calendars import Calendar, Special
from dq_core.spec.model import Rule
from dq_core.timevars.expressions import TimeVariable

History = Sequence[tuple[datetime, float]]

# Each weekday twice. With so many days, there is always a band.
ENOUGH_DAYS = 14
# A trend is followed no further without a sound point. A falling one would in time reach any outage.
_LONGEST_GAP = timedelta(weeks=2)
_DAY = timedelta(days=1)

# These multiply the model's own width, which would suit normal noise. Real series have longer tails.
_ROOM = {"high": 0.75, "medium": 1.0, "low": 1.5}
_LONG_TAILS = 1.3
# A volume that has moved by less than this is not worth a red task.
_LEAST_VOLUME_CHANGE = 0.12
# A wider band could let a halving or a doubling through.
_WIDEST_RATIO = 1.8
_NEXT_TO_A_HOLIDAY = 1.6
_MONTH_EDGE_ROOM = 1.25
# How many times beyond all earlier points a value must lie to be a gross break.
_GROSS_IN_FIRST_WEEK, _GROSS = 20, 4
_GROSS_ON = {Special.HOLIDAY: 5, Special.WORKING_WEEKEND: 5, Special.OWN: 20}
# Below this, a count may well be 0 or ten times as much.
_SMALL_COUNT = 20
_STEADY_POINTS = 3
_RECENT_POINTS = 14
# A lower share of bad rows than this may fall to nothing without failing.
_RARE_SHARE = 0.25

_VOLUMES = ("row_count", "sum", "distinct_count", "table_size")


@dataclass(frozen=True)
class Expectations:
    rule: Rule
    calendar: Calendar | None = None
    # Those that select the rule's rows.
    times: tuple[TimeVariable, ...] = ()

    def data_day(self, base: datetime) -> date:
        """The day whose rows a run checks: the first that its time variables name."""
        return min((variable.moment(base).date() for variable in self.times), default=base.date())

    def special(self, base: datetime) -> Special | None:
        return self.calendar.special(self.data_day(base)) if self.calendar else None

    def ordinary(self, history: History) -> History:
        """Returns the history without the calendar's special days."""
        return [point for point in history if not self.special(point[0])] if self.calendar else history

    def band(self, history: History, at: datetime, rows: int) -> Band | None:
        """Returns the expected band, or None if there are too few days.

        `history` has ordinary days, oldest first. `rows` is the whole of a share.
        """
        oldest = (at - LOOKBACK).date()
        recent = [(when, value) for when, value in history if when.date() >= oldest]
        # After a long outage or pause, the days before it are all there is.
        points = recent if day_count(recent) >= ENOUGH_DAYS else history
        band = self._modelled(points, at, rows)
        if band and not self._is_share:
            band = self._at_month_edge(band, points, at)
        if band and self._is_next_to_a_holiday(at) and not self._is_share:
            band = _spanning(band, band.expected / _NEXT_TO_A_HOLIDAY, band.expected * _NEXT_TO_A_HOLIDAY)
            band = replace(band, method=f"{band.method}, next to a holiday")
        return band and self._with_least_change(band)

    def loose_band(self, history: History, at: datetime, rows: int, special: Special | None = None) -> Band | None:
        """A band that only a gross break leaves: for a special day, and for a series that has no other band yet."""
        values = comparable_values(history, at)[-_RECENT_POINTS:]
        if not values:
            return None
        method = special.value if special else "too few points for more than a gross break"
        least, most = min(values), max(values)
        if self._is_share:
            return self._with_least_change(replace(first_share_band(values, rows), method=method))
        times = _GROSS if len(values) >= MIN_POINTS else _GROSS_IN_FIRST_WEEK
        times = _GROSS_ON[special] if special else times
        if self.rule.unit == Unit.COUNT and least >= 0:
            low, high = least / times if least >= _SMALL_COUNT else 0, max(most, _SMALL_COUNT) * times
        elif least > 0 and (self._is_volume or (len(values) >= _STEADY_POINTS and most < 2 * least)):
            low, high = least / times, most * times
        elif len(values) >= MIN_POINTS and most > least:
            low, high = least - times * (most - least), most + times * (most - least)
        else:
            return None
        if low > 0 and not special and self._is_first_such_weekend_day(history, at):
            low = 0
        return self._with_least_change(Band(low, median(values), high, len(values), method))

    def direction(self, band: Band) -> Direction:
        """Which way a value must leave the band to fail. By default, fewer bad rows are no fault."""
        if self._anomaly.direction:
            return self._anomaly.direction
        if not (self._metric in METRICS and METRICS[self._metric].counts_faults):
            return "both"
        return "both" if self._is_share and band.expected >= _RARE_SHARE else "up"

    def holds(self, band: Band, value: float) -> bool:
        direction = self.direction(band)
        return (value >= band.low or direction == "up") and (value <= band.high or direction == "down")

    @property
    def _anomaly(self) -> Anomaly:
        assert isinstance(self.rule.over_time, Anomaly)
        return self.rule.over_time

    @property
    def _metric(self) -> str:
        """The metric's name. It is empty for custom SQL and comparisons, of which nothing is known."""
        term = self.rule.terms[0]
        return "" if term.query or self.rule.comparison else term.metric

    @property
    def _is_share(self) -> bool:
        return self.rule.unit == Unit.SHARE and self._metric.endswith("_percent")

    @property
    def _is_volume(self) -> bool:
        return self._metric in _VOLUMES

    def _modelled(self, points: History, at: datetime, rows: int) -> Band | None:
        points, room = _without_long_gaps(points, at), _ROOM[self._anomaly.sensitivity]
        if self._is_share:
            return share_band(points, at, rows, room)
        band = expected_band(points, at)
        if not band:
            return None
        widened = _widened(band, _LONG_TAILS)
        if band.low > 0:
            low, high = band.expected / _WIDEST_RATIO, band.expected * _WIDEST_RATIO
            widened = _spanning(band, max(widened.low, low), min(widened.high, high))
        # A table of fixed size stays exact: it has no noise to excuse.
        is_constant = math.isclose(band.low, band.high, rel_tol=1e-6)
        if self._is_volume and not is_constant and self._anomaly.least_change is None:
            least = _LEAST_VOLUME_CHANGE * abs(band.expected)
            widened = _spanning(widened, band.expected - least, band.expected + least)
        return _widened(widened, room)

    def _with_least_change(self, band: Band) -> Band:
        least = float(self._anomaly.least_change or 0)
        if self._anomaly.is_relative:
            least *= abs(band.expected)
        low, high = band.expected - least, band.expected + least
        return _spanning(band, max(low, 0), min(high, 1)) if self._is_share else _spanning(band, low, high)

    def _is_first_such_weekend_day(self, history: History, at: datetime) -> bool:
        """Whether this is a weekend day of a kind that history does not have yet.

        A weekend may have almost no rows. If the first one failed, no later one could be learnt.
        """
        # With no time variables, Monday's run may be of Sunday's rows.
        is_weekend = self.data_day(at).weekday() >= 5 or (not self.times and at.weekday() == 0)
        return is_weekend and all(when.weekday() != at.weekday() for when, _ in history)

    def _is_next_to_a_holiday(self, at: datetime) -> bool:
        """Whether a holiday is next to this day.

        A weekend between them does not count: Saturday is next to a holiday on Monday.
        """
        if not self.calendar:
            return False
        for step in (-_DAY, _DAY):
            day = self.data_day(at) + step
            while day.weekday() >= 5 and not self.calendar.special(day) and self.data_day(at).weekday() >= 5:
                day += step
            if self.calendar.special(day) == Special.HOLIDAY:
                return True
        return False

    def _month_edge(self, base: datetime) -> str | None:
        day = self.data_day(base)
        if day.day == 1:
            return "start"
        return "end" if (day + _DAY).day == 1 else None

    def _at_month_edge(self, band: Band, points: History, at: datetime) -> Band:
        """Moves the band as far as the earlier starts, or ends, of a month lay from theirs."""
        edge = self._month_edge(at)
        if not edge:
            return band
        is_daily = day_count(points) == len(points)
        same_hour = (point for point in points if is_daily or abs(point[0].hour - at.hour) <= 1)
        alike = {self.data_day(when): (when, value) for when, value in same_hour if self._month_edge(when) == edge}
        alike.pop(self.data_day(at), None)
        if not alike or band.low <= 0:
            return band
        others = [point for point in points if not self._month_edge(point[0])]
        lifts = []
        for when, value in alike.values():
            # A day early in the history has too few before it, and is held against today's band.
            then = self._modelled([point for point in others if point[0] < when], when, 1) or band
            if then.expected <= 0 or value <= 0 or then.low <= value <= then.high:
                return band
            lifts.append(value / then.expected)
        if min(lifts) < 1 < max(lifts):
            return band
        low, high = band.low * min(lifts) / _MONTH_EDGE_ROOM, band.high * max(lifts) * _MONTH_EDGE_ROOM
        lifted = Band(low, band.expected * median(lifts), high, band.points, f"{band.method}, month {edge}")
        # One such day may have been chance, so an ordinary value passes too.
        return lifted if len(lifts) > 1 else _spanning(lifted, band.low, band.high)


def day_count(history: Sequence[tuple[datetime, object]]) -> int:
    return len({when.date() for when, _ in history})


def _spanning(band: Band, one: float, other: float) -> Band:
    """The band, widened to hold both values. One that has no negative values gets none."""
    low = min(band.low, one, other)
    return replace(band, low=max(low, 0) if band.low >= 0 else low, high=max(band.high, one, other))


def _widened(band: Band, times: float) -> Band:
    """Makes a band so many times wider.

    If all its values are above 0, it is widened as a ratio to the expected value.
    """
    if times == 1:
        return band
    if band.low > 0:
        low, high = (band.expected * (edge / band.expected) ** times for edge in (band.low, band.high))
    else:
        low, high = (band.expected + (edge - band.expected) * times for edge in (band.low, band.high))
    return replace(band, low=low if band.low else 0, high=high)


def _without_long_gaps(history: History, at: datetime) -> History:
    """Moves the points before a long gap forward, by whole weeks so that they keep their weekday."""
    moved: list[tuple[datetime, float]] = []
    later, closed = at, timedelta()
    for when, value in reversed(history):
        while later - (when + closed) > _LONGEST_GAP:
            closed += timedelta(weeks=1)
        later = when + closed
        moved.append((later, value))
    return moved[::-1]
