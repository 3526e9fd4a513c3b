"""The band in which a series' next value is expected. docs/anomaly-detection.md explains the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import combinations, pairwise
from statistics import fmean, median
from typing import NamedTuple

LOOKBACK = timedelta(weeks=12)
MIN_POINTS = 7

# Choosing the points.
_SPACING_POINTS = 7  # The usual time between runs is read from this many of the latest points.
_FREQUENT_RUN_HOURS = 2  # A last gap this short shows that runs have become frequent.
_DAILY_RUN_HOURS = 16  # Runs further apart than this count as daily, whatever their time of day.
_LEAST_REACH_HOURS = 0.5
_MAX_DAYS = 56
# Frequent runs with too few earlier days use their latest points instead.
_FREQUENT_MIN_POINTS = 3 * MIN_POINTS
_MAX_FREQUENT_POINTS = 48
_FREQUENT_WIDEST_BAND = 0.6  # From low to high, as a share of the expected value.

# Telling what kind of series it is.
_LEVEL_POINTS = 9  # Their median outlasts an incident of four points and follows a shift of five.
_YOUNG_POINTS = 14  # With fewer, some weekday has not been seen twice.
_SMALL_COUNT = 30  # Whole numbers with a median below this are small counts.
_SMALL_COUNT_POINTS = 21
_POSITIVE_STEPS = 4  # A level this many usual steps above zero is far from zero.
_POSITIVE_COUNT_MARGIN = 2  # A small count must be this much higher still.
_IDLE_MIN_ZEROS = 2
_IDLE_SHARE = 0.75  # Of a weekday's values, that must be zero.
_BUSY_MIN_POINTS = 4
_BUSY_STEPS = 3  # The other days must lie this many usual steps above zero.
_CHANCE_ZERO_BELOW = 5  # A count below this is often zero by chance.
_RECURRING_BLIPS = 3
_TINY_BLIPS = (1, 2)
_BLIP_ROOM = 4.0  # Times the usual blip.

# Choosing the model.
_FIT_MIN_POINTS = 4
# A rhythm puts each weekday in a group. A run that checks yesterday's rows meets the weekend a day late.
_RHYTHMS = {"aaaaaaa": "", "aaaaabb": "weekend rhythm", "baaaaab": "weekend rhythm", "abcdefg": "weekday rhythm"}
_RHYTHM_MIN_POINTS = 2  # In the group of the day being judged.
_RHYTHM_PEERS = 12  # A group's usual lift comes from this many of its latest points.
_RHYTHM_REACH_STEPS = 4  # A lift further from the median than this many usual steps was an incident.
_WEEKLY_SLOPE_POINTS = 42
_WEEKLY_SLOPE_MIN_PAIRS = 5
_PLAIN_SLOPE_POINTS = 14
_TREND_COST = 2  # A model's errors are multiplied by 1 + cost / points.
_MAX_RHYTHM_COST = 2
_LINEAR_HANDICAP = 1.3  # The log scale is preferred, since most errors are a share of the value.
_ERROR_CAP_MEDIANS = 8
_HARMLESS_ERROR = 0.02  # An error below this share of the value is never an incident.

# Setting the width. A sigma is the standard deviation of the model's errors.
MEDIAN_ERROR_TO_SIGMA = 1.4826  # For normal noise.
_SIGMAS = 3
# A group of weekdays with so many points is judged by its own errors, if they are this many times the usual.
_OWN_NOISE_POINTS, _OWN_NOISE_TIMES = 6, 1.4
_SHORT_HISTORY_SIGMAS = 160  # Divided by the square of the number of points, then added.
_CENTRE_REACH_SIGMAS = 3
_LEAST_SIGMAS = 2.8
_LEAST_COUNT_SIGMAS = 4
_YOUNG_SIGMAS = 25
# These three are distances on the log scale, where 0.3 is about -26% to +35%.
_YOUNG_WIDTH = 0.3
_WIDEST = 0.4
_NOISY_WIDTH = 0.2
_LOG_TO_LINEAR = 0.8  # Times the value, this turns such a distance into one on the linear scale.
_LEAST_WIDTH_STEPS = 6
_LEAST_WIDTH_SHARE = 0.06
_COUNT_SIGMAS = 3  # A count's sigma is its square root, as in a Poisson distribution.
_COUNT_FLOOR_SHARE = 0.6

_ROUNDING = 1e-9
_LARGEST_EXPONENT = 709  # math.exp overflows above this.


@dataclass(frozen=True)
class Band:
    """The range in which a value is normal, with how many points and which model gave it."""

    low: float
    expected: float
    high: float
    points: int
    method: str


class _Point(NamedTuple):
    day: float  # Counted from the time being judged, so negative.
    weekday: int
    value: float


class _Fit(NamedTuple):
    """One model, fitted to the points."""

    recent: list[float]  # What each of the latest points says of the next one.
    errors: list[float]
    handicap: float  # Multiplies the errors, so that a richer model must win by a margin.
    method: str
    logged: bool  # Whether it was fitted to the values' logarithms.
    rhythm: str


def expected_band(history: Sequence[tuple[datetime, float]], at: datetime) -> Band | None:
    """The band for the value at `at`, given earlier points, oldest first. None if they are too few to tell."""
    clock = at.replace(tzinfo=None)  # Rhythms follow the wall clock across daylight-saving changes.
    known = [(when.astimezone(at.tzinfo), value) for when, value in history if math.isfinite(value)]
    if len(known) < MIN_POINTS:
        return None
    reach = _reach_hours([when for when, _ in known], at)
    daily = _one_point_a_day(known, at, reach)
    if len(daily) >= MIN_POINTS:
        band = _band(daily[-_MAX_DAYS:], at.weekday())
        return replace(band, method=f"{band.method} at this time of day") if band and reach < 24 else band
    if len(known) < _FREQUENT_MIN_POINTS:
        return None
    latest = [
        _Point((when.replace(tzinfo=None) - clock) / timedelta(days=1), 0, value)
        for when, value in known[-_MAX_FREQUENT_POINTS:]
    ]
    band = _band(latest, 0)
    # A daily rhythm that is not yet learnt would pass for noise, and the band would let anything through.
    return band if band and band.high - band.low <= _FREQUENT_WIDEST_BAND * abs(band.expected) else None


def comparable_times(history: Sequence[tuple[datetime, float]], at: datetime) -> list[datetime]:
    """Returns the time of each earlier day's point, if it has one at about this time of day. The oldest is first."""
    times = [when for when, _ in history]
    if not times:
        return []
    numbered = [(when.astimezone(at.tzinfo), float(number)) for number, when in enumerate(times)]
    reach = _reach_hours([when for when, _ in numbered], at)
    return [times[int(point.value)] for point in _one_point_a_day(numbered, at, reach)][-_MAX_DAYS:]


def comparable_values(history: Sequence[tuple[datetime, float]], at: datetime) -> list[float]:
    """The values at those times."""
    values = {when.timestamp(): value for when, value in history}
    return [values[when.timestamp()] for when in comparable_times(history, at)]


def _reach_hours(times: list[datetime], at: datetime) -> float:
    """How far a point's time of day may be from that of `at`, for the point to stand for its day."""
    gaps = [(b - a).total_seconds() / 3600 for a, b in pairwise([*times[-_SPACING_POINTS:], at])]
    spacing = gaps[-1] if gaps[-1] <= _FREQUENT_RUN_HOURS else median(gaps)
    return 24 if spacing > _DAILY_RUN_HOURS else max(spacing / 2, _LEAST_REACH_HOURS)


def _one_point_a_day(known: list[tuple[datetime, float]], at: datetime, reach: float) -> list[_Point]:
    """Picks each earlier day's point that is nearest to this time of day, if it is within `reach` hours."""
    nearest: dict[int, tuple[float, _Point]] = {}
    for when, value in known:
        apart = abs(when.hour - at.hour + (when.minute - at.minute) / 60)
        day = when.toordinal() - at.toordinal()
        if apart <= reach and day < 0 and (day not in nearest or apart <= nearest[day][0]):
            nearest[day] = apart, _Point(day, when.weekday(), value)
    return [point for _, point in nearest.values()]


def _band(points: list[_Point], weekday: int) -> Band | None:
    """The band for the point that follows `points` and falls on `weekday`."""
    young = len(points) < _YOUNG_POINTS
    idle = _idle_weekdays(points)
    points = [p for p in points if (p.weekday in idle) == (weekday in idle)]
    values = [p.value for p in points]
    level = median(values[-_LEVEL_POINTS:])
    if level < 0:
        band = _band([p._replace(value=-p.value) for p in points], weekday)
        return band and replace(band, low=-band.high, expected=-band.expected, high=-band.low)
    if level == 0 and min(values) == 0:
        return _mostly_zero(values)
    steps = [abs(b - a) for a, b in pairwise(values)]
    whole_numbers = all(value >= 0 and value % 1 == 0 for value in values)
    counts = whole_numbers and median(values[-_SMALL_COUNT_POINTS:]) < _SMALL_COUNT
    if counts:
        positive = level > _POSITIVE_STEPS * median(steps) + _POSITIVE_COUNT_MARGIN
    else:
        positive = level > _POSITIVE_STEPS * median(steps) or min(values) > 0
    # Until each weekday is seen twice, a zero a week ago may be a day off.
    if young and positive and any(p.day == -7 and not p.value for p in points):
        return None
    points = [p for p in points if p.value > 0 or not positive]  # Far from zero, a zero was an incident.
    if len(points) < _FIT_MIN_POINTS:
        return None

    fit = _best_fit(points, weekday, positive)
    sigmas = _SIGMAS + _SHORT_HISTORY_SIGMAS / len(points) ** 2
    noise = _noise(fit.errors, sigmas, harmless=_HARMLESS_ERROR if fit.logged else 0)
    # Weekends are often far noisier than working days.
    alike = [abs(e) for e, p in zip(fit.errors, points, strict=True) if fit.rhythm[p.weekday] == fit.rhythm[weekday]]
    if len(alike) >= _OWN_NOISE_POINTS and (own := MEDIAN_ERROR_TO_SIGMA * median(alike)) > _OWN_NOISE_TIMES * noise:
        noise = own
    centre = _centre(fit.recent, _CENTRE_REACH_SIGMAS * noise)
    width = sigmas * noise
    scale = 1 if fit.logged else _LOG_TO_LINEAR * abs(centre)
    if positive:
        # A short history hides noise, so the band is widened, but never so far that a halving fits.
        if young and not counts:
            allowance = min(_YOUNG_SIGMAS * noise, _YOUNG_WIDTH * scale)
        else:
            allowance = min(width, _WIDEST * scale)
        least_sigmas = _LEAST_COUNT_SIGMAS if counts else _LEAST_SIGMAS
        width = max(least_sigmas * noise, allowance)
    low, expected, high = (_unscaled(x, fit) for x in (centre - width, centre, centre + width))
    # Until each weekday is seen twice, an odd value a week ago may be a rhythm or an incident.
    odd = width > _NOISY_WIDTH * scale and any(p.day == -7 and not low <= p.value <= high for p in points)
    if young and positive and not counts and (odd or width > _WIDEST * scale):
        return None
    # A short cycle can fit a trend and a weekly rhythm almost perfectly by chance, and leave the band no width.
    least = min(_LEAST_WIDTH_STEPS * median(steps), _LEAST_WIDTH_SHARE * abs(expected))
    low, high = min(low, expected - least), max(high, expected + least)
    if counts and 1 in steps:
        # Small counts move in whole steps, and have a longer upper tail than a short history shows.
        room = 1 + _COUNT_SIGMAS * math.sqrt(max(expected, 1)) if median(steps) or level <= 1 else 1
        floor = _COUNT_FLOOR_SHARE * expected if positive else 0
        low = min(low, max(round(expected) - room, floor))
        high = max(high, round(expected) + room)
    if min(values) >= 0:
        low, expected, high = max(low, 0.0), max(expected, 0.0), max(high, 0.0)
    slack = _ROUNDING * max(abs(expected), level)
    return Band(low - slack if low else low, expected, high + slack, len(points), fit.method)


def _unscaled(value: float, fit: _Fit) -> float:
    """Turns a value on the model's scale back into the series' own unit."""
    return math.exp(min(value, _LARGEST_EXPONENT)) if fit.logged else value


def _idle_weekdays(points: list[_Point]) -> set[int]:
    """Weekdays on which an otherwise busy series is zero, as when a shop is closed."""
    days = [[p.value for p in points if p.weekday == weekday] for weekday in range(7)]
    idle = {
        weekday
        for weekday, values in enumerate(days)
        if values.count(0) >= max(_IDLE_MIN_ZEROS, _IDLE_SHARE * len(values))
    }
    busy = [abs(p.value) for p in points if p.weekday not in idle]
    if len(busy) < _BUSY_MIN_POINTS:
        return set()
    steady = median(busy) > _BUSY_STEPS * median(abs(b - a) for a, b in pairwise(busy))
    zero_by_chance = 1 <= median(busy) < _CHANCE_ZERO_BELOW
    return idle if steady and not zero_by_chance else set()


def _mostly_zero(values: list[float]) -> Band:
    """The band for a series that is usually zero.

    A blip is a value that follows a zero. Blips are normal only if they recur or are a row or two.
    """
    blips = [value for before, value in pairwise([0.0, *values]) if value and not before]
    usual = blips if len(blips) >= _RECURRING_BLIPS else [value for value in blips if value in _TINY_BLIPS]
    return Band(0.0, 0.0, _BLIP_ROOM * median(usual or [0]), len(values), "usually zero")


def _best_fit(points: list[_Point], weekday: int, positive: bool) -> _Fit:
    """Fits each model (scale, trend and rhythm), and returns the one with the smallest errors."""
    fits = []
    for logged in (True, False) if positive else (False,):
        scaled = [p._replace(value=math.log(p.value)) for p in points] if logged else points
        for slope in dict.fromkeys((0.0, _slope(scaled))):
            for rhythm in _RHYTHMS:
                groups = [rhythm[p.weekday] for p in points]
                can_be_learnt = len(set(groups)) > 1 and groups.count(rhythm[weekday]) >= _RHYTHM_MIN_POINTS
                if not _RHYTHMS[rhythm] or can_be_learnt:
                    fits.append(_fit(scaled, weekday, slope, rhythm, logged))
    # Errors are compared as shares of the value, and capped so that an incident cannot choose the model.
    misses = [
        [abs(e / p.value if positive and not fit.logged else e) for e, p in zip(fit.errors, points, strict=True)]
        for fit in fits
    ]
    cap = max(_ERROR_CAP_MEDIANS * min(map(median, misses)), _HARMLESS_ERROR if positive else 0) or math.inf
    losses = [f.handicap * (sum(min(e, cap) for e in miss) + _ROUNDING) for f, miss in zip(fits, misses, strict=True)]
    return fits[losses.index(min(losses))]


def _slope(points: list[_Point]) -> float:
    """The usual change per day. Points whole weeks apart are preferred, as a weekly rhythm does not affect them."""
    weekly = [(a, b) for a, b in combinations(points[-_WEEKLY_SLOPE_POINTS:], 2) if b.day - a.day in (7, 14)]
    pairs = weekly if len(weekly) >= _WEEKLY_SLOPE_MIN_PAIRS else combinations(points[-_PLAIN_SLOPE_POINTS:], 2)
    return median([(b.value - a.value) / (b.day - a.day) for a, b in pairs if b.day != a.day] or [0.0])


def _fit(points: list[_Point], weekday: int, slope: float, rhythm: str, logged: bool) -> _Fit:
    """Takes out the trend and the rhythm, then measures how well its neighbours predict each point."""
    values = [p.value - slope * p.day for p in points]
    offset = 0.0
    if _RHYTHMS[rhythm]:
        values, offset = _without_rhythm(values, [rhythm[p.weekday] for p in points], rhythm[weekday])
    errors = []
    for i, value in enumerate(values):
        start = max(0, i - _LEVEL_POINTS)
        errors.append(value - median(values[start:i] + values[i + 1 : start + _LEVEL_POINTS + 1]))
    cost = min(len(set(rhythm)) - 1, _MAX_RHYTHM_COST)
    if slope:
        cost += _TREND_COST
    handicap = 1 + cost / len(points)
    if not logged:
        handicap *= _LINEAR_HANDICAP
    method = "trend" if slope else "recent level"
    if _RHYTHMS[rhythm]:
        method += f" and {_RHYTHMS[rhythm]}"
    return _Fit([value + offset for value in values[-_LEVEL_POINTS:]], errors, handicap, method, logged, rhythm)


def _without_rhythm(values: list[float], groups: list[str], wanted: str) -> tuple[list[float], float]:
    """Returns the values with the rhythm taken out, and the lift of the `wanted` group.

    A lift is how far a group of weekdays usually lies above the level of its week.
    """
    members = {group: [i for i, g in enumerate(groups) if g == group] for group in set(groups)}
    flat = values
    for _ in range(2):  # The first pass reads the level through the rhythm, so it is rough.
        lifts = [v - median(_week_around(flat, i)) for i, v in enumerate(values)]
        usual = {group: median(lifts[i] for i in indexes) for group, indexes in members.items()}
        flat = [value - usual[group] for value, group in zip(values, groups, strict=True)]
    reach = _RHYTHM_REACH_STEPS * median(abs(b - a) for a, b in pairwise(flat))
    others = ([lifts[j] for j in members[group][-_RHYTHM_PEERS:] if j != i] for i, group in enumerate(groups))
    flat = [value - _centre(peers or [0.0], reach) for value, peers in zip(values, others, strict=True)]
    return flat, _centre([lifts[i] for i in members[wanted]], reach)


def _week_around(values: list[float], index: int) -> list[float]:
    """The seven values around `index`, or the first or last seven near an end."""
    start = max(0, min(index - 3, len(values) - 7))
    return values[start : start + 7]


def _centre(values: list[float], reach: float) -> float:
    """The mean of the values near the median. If they split evenly, the half nearer to zero is believed."""
    ordered = sorted(values)
    middle = min(ordered[(len(values) - 1) // 2], ordered[len(values) // 2], key=abs)
    return middle + fmean([value - middle for value in values if abs(value - middle) <= reach])


def _noise(errors: list[float], sigmas: float, harmless: float) -> float:
    """The errors' standard deviation, leaving out incidents."""
    noise = MEDIAN_ERROR_TO_SIGMA * median(map(abs, errors))
    for _ in range(2):
        usual = [error for error in errors if abs(error) <= max(sigmas * noise, harmless)]
        noise = math.hypot(*usual) / math.sqrt(len(usual))
    return noise
