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

_LEVEL_POINTS = 9  # Their median outlasts an incident of four points and follows a shift of five.
_MOST_DAYS = 56
_ROUNDING = 1e-9
# A rhythm puts each weekday in a group. A run that checks yesterday's rows meets the weekend a day late.
_RHYTHMS = {"aaaaaaa": "", "aaaaabb": "weekend rhythm", "baaaaab": "weekend rhythm", "abcdefg": "weekday rhythm"}


@dataclass(frozen=True)
class Band:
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
    recent: list[float]  # What each of the latest points says of the next one.
    errors: list[float]
    handicap: float  # A richer model must earn its place.
    method: str
    logged: bool


def expected_band(history: Sequence[tuple[datetime, float]], at: datetime) -> Band | None:
    """The band for the value at `at`, given earlier points, oldest first. None if they are too few to tell."""
    clock = at.replace(tzinfo=None)  # Rhythms follow the wall clock across daylight-saving changes.
    known = [(when.astimezone(at.tzinfo), value) for when, value in history if math.isfinite(value)]
    if len(known) < MIN_POINTS:
        return None
    gaps = [(b - a).total_seconds() / 3600 for a, b in pairwise([*(when for when, _ in known[-7:]), at])]
    spacing = gaps[-1] if gaps[-1] <= 2 else median(gaps)
    reach = 24 if spacing > 16 else max(spacing / 2, 0.5)
    # One point stands for each earlier day: the nearest to this time of day, if within `reach` hours.
    nearest: dict[int, tuple[float, _Point]] = {}
    for when, value in known:
        apart, day = abs(when.hour - at.hour + (when.minute - at.minute) / 60), when.toordinal() - at.toordinal()
        if apart <= reach and day < 0 and (day not in nearest or apart <= nearest[day][0]):
            nearest[day] = apart, _Point(day, when.weekday(), value)
    if len(nearest) >= MIN_POINTS:
        band = _band([point for _, point in nearest.values()][-_MOST_DAYS:], at.weekday())
        return replace(band, method=f"{band.method} at this time of day") if band and reach < 24 else band
    if len(known) < 3 * MIN_POINTS:
        return None
    latest = [_Point((when.replace(tzinfo=None) - clock) / timedelta(days=1), 0, value) for when, value in known[-48:]]
    band = _band(latest, 0)
    # A daily rhythm that is not yet learnt would pass for noise, and the band would let anything through.
    return band if band and band.high - band.low <= 0.6 * abs(band.expected) else None


def _band(points: list[_Point], weekday: int) -> Band | None:
    young, idle = len(points) < 14, _idle_weekdays(points)
    points = [p for p in points if (p.weekday in idle) == (weekday in idle)]
    values = [p.value for p in points]
    level = median(values[-_LEVEL_POINTS:])
    if level < 0:
        band = _band([p._replace(value=-p.value) for p in points], weekday)
        return band and replace(band, low=-band.high, expected=-band.expected, high=-band.low)
    if level == 0 and min(values) == 0:
        return _mostly_zero(values)
    steps = [abs(b - a) for a, b in pairwise(values)]
    counts = median(values[-21:]) < 30 and all(value >= 0 and value % 1 == 0 for value in values)
    positive = level > 4 * median(steps) + 2 * counts or (min(values) > 0 and not counts)
    points = [p for p in points if p.value > 0 or not positive]  # Far from zero, a zero was an incident.
    if len(points) < 4:
        return None

    fit = _best_fit(points, weekday, positive)
    sigmas = 3 + 160 / len(points) ** 2
    noise = _noise(fit.errors, sigmas, harmless=0.02 if fit.logged else 0)
    centre, width = _centre(fit.recent, 3 * noise), sigmas * noise
    whole = 1 if fit.logged else 0.8 * abs(centre)  # Lets the same shares serve on either scale.
    if positive:
        # A short history hides noise, so the band is widened, but never so far that a halving fits.
        allowance = min(25 * noise, 0.3 * whole) if young and not counts else min(width, 0.4 * whole)
        width = max((4 if counts else 2.8) * noise, allowance)
    low, expected, high = (math.exp(min(x, 709)) if fit.logged else x for x in (centre - width, centre, centre + width))
    # Until each weekday is seen twice, an odd value a week ago may be a rhythm or an incident.
    odd = width > 0.2 * whole and any(p.day == -7 and not low <= p.value <= high for p in points)
    if young and positive and not counts and (odd or width > 0.4 * whole):
        return None
    # A short cycle can fit a trend and a weekly rhythm almost perfectly by chance, and leave the band no width.
    least = min(6 * median(steps), 0.06 * abs(expected))
    low, high = min(low, expected - least), max(high, expected + least)
    if counts and 1 in steps:
        # Small counts move in whole steps, and have a longer upper tail than a short history shows.
        room = 1 + 3 * math.sqrt(max(expected, 1)) if median(steps) or level <= 1 else 1
        low = min(low, max(round(expected) - room, 0.6 * expected if positive else 0))
        high = max(high, round(expected) + room)
    if min(values) >= 0:
        low, expected, high = max(low, 0.0), max(expected, 0.0), max(high, 0.0)
    slack = _ROUNDING * max(abs(expected), level)
    return Band(low - slack if low else low, expected, high + slack, len(points), fit.method)


def _idle_weekdays(points: list[_Point]) -> set[int]:
    """Weekdays on which an otherwise busy series is zero, as when a shop is closed."""
    days = [[p.value for p in points if p.weekday == weekday] for weekday in range(7)]
    idle = {weekday for weekday, values in enumerate(days) if values.count(0) >= max(2, 0.75 * len(values))}
    busy = [abs(p.value) for p in points if p.weekday not in idle]
    steady = len(busy) >= 4 and median(busy) > 3 * median(abs(b - a) for a, b in pairwise(busy))
    return idle if steady and not 1 <= median(busy) < 5 else set()


def _mostly_zero(values: list[float]) -> Band:
    """Blips are normal only if they recur or are a row or two. Anything else was an incident."""
    blips = [value for before, value in pairwise([0.0, *values]) if value and not before]
    usual = blips if len(blips) >= 3 else [value for value in blips if value in (1, 2)]
    return Band(0.0, 0.0, 4.0 * median(usual or [0]), len(values), "usually zero")


def _best_fit(points: list[_Point], weekday: int, positive: bool) -> _Fit:
    fits = []
    for logged in (True, False) if positive else (False,):
        scaled = [p._replace(value=math.log(p.value)) for p in points] if logged else points
        for slope in dict.fromkeys((0.0, _slope(scaled))):
            for rhythm in _RHYTHMS:
                groups = [rhythm[p.weekday] for p in points]
                if not _RHYTHMS[rhythm] or (len(set(groups)) > 1 and groups.count(rhythm[weekday]) >= 2):
                    fits.append(_fit(scaled, weekday, slope, rhythm, logged))
    # Errors are compared as shares of the value, and capped so that an incident cannot choose the model.
    misses = [
        [abs(e / p.value if positive and not fit.logged else e) for e, p in zip(fit.errors, points, strict=True)]
        for fit in fits
    ]
    cap = max(8 * min(map(median, misses)), 0.02 if positive else 0) or math.inf
    losses = [f.handicap * (sum(min(e, cap) for e in miss) + _ROUNDING) for f, miss in zip(fits, misses, strict=True)]
    return fits[losses.index(min(losses))]


def _slope(points: list[_Point]) -> float:
    weekly = [(a, b) for a, b in combinations(points[-42:], 2) if b.day - a.day in (7, 14)]
    pairs = weekly if len(weekly) >= 5 else combinations(points[-14:], 2)
    return median([(b.value - a.value) / (b.day - a.day) for a, b in pairs if b.day != a.day] or [0.0])


def _fit(points: list[_Point], weekday: int, slope: float, rhythm: str, logged: bool) -> _Fit:
    """Take out trend and rhythm, and see how well each point is foretold without its own help."""
    values = [p.value - slope * p.day for p in points]
    offset = 0.0
    if _RHYTHMS[rhythm]:
        values, offset = _without_rhythm(values, [rhythm[p.weekday] for p in points], rhythm[weekday])
    errors = []
    for i, value in enumerate(values):
        start = max(0, i - _LEVEL_POINTS)
        errors.append(value - median(values[start:i] + values[i + 1 : start + _LEVEL_POINTS + 1]))
    handicap = (1 + (2 * bool(slope) + min(len(set(rhythm)) - 1, 2)) / len(points)) * (1 if logged else 1.3)
    method = " and ".join(filter(None, ("trend" if slope else "recent level", _RHYTHMS[rhythm])))
    return _Fit([value + offset for value in values[-_LEVEL_POINTS:]], errors, handicap, method, logged)


def _without_rhythm(values: list[float], groups: list[str], wanted: str) -> tuple[list[float], float]:
    """Each value less the usual lift of the others in its group, and the usual lift of the wanted group."""
    members = {group: [i for i, g in enumerate(groups) if g == group] for group in set(groups)}
    flat = values
    for _ in range(2):  # The first pass reads the level through the rhythm, so it is rough.
        lifts = [v - median(flat[max(0, min(i - 3, len(flat) - 7)) :][:7]) for i, v in enumerate(values)]
        usual = {group: median(lifts[i] for i in indexes) for group, indexes in members.items()}
        flat = [value - usual[group] for value, group in zip(values, groups, strict=True)]
    reach = 4 * median(abs(b - a) for a, b in pairwise(flat))
    others = ([lifts[j] for j in members[group][-12:] if j != i] for i, group in enumerate(groups))
    flat = [value - _centre(peers or [0.0], reach) for value, peers in zip(values, others, strict=True)]
    return flat, _centre([lifts[i] for i in members[wanted]], reach)


def _centre(values: list[float], reach: float) -> float:
    """The mean of the values near the median. If they split evenly, the half nearer to zero is believed."""
    ordered = sorted(values)
    middle = min(ordered[(len(values) - 1) // 2], ordered[len(values) // 2], key=abs)
    return middle + fmean([value - middle for value in values if abs(value - middle) <= reach])


def _noise(errors: list[float], sigmas: float, harmless: float) -> float:
    """The errors' standard deviation, leaving out incidents."""
    noise = 1.4826 * median(map(abs, errors))
    for _ in range(2):
        usual = [error for error in errors if abs(error) <= max(sigmas * noise, harmless)]
        noise = math.hypot(*usual) / math.sqrt(len(usual))
    return noise
