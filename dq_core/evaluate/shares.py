"""The band for a share of rows, such as missing_percent. It lies within 0 and 100%, and allows for chance."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from statistics import median

from dq_core.evaluate.bands import MEDIAN_ERROR_TO_SIGMA, MIN_POINTS, Band, comparable_values, expected_band

# Bad rows come in bursts, as cancelled flights do in a storm. So the band is far wider than the usual error.
_SIGMAS = 4.5
_CHANCE_SIGMAS = 4.5
# The band holds from so many to so many times the odds of all but the most extreme points.
_BURST_ROOM, _MAX_BURST_ROOM = 2.5, 4
_POINTS_FOR_EACH_EXTREME = 20
_UNSETTLED_POINTS = 21
# It reaches no further than this part of the way from those points to 100%, or to 0.
_FURTHEST = 0.6
_LEAST_ODDS_RATIO = 1.15
# A share that is this many times the highest yet, and this much more, is a gross break.
_GROSS_TIMES, _GROSS_POINTS = 10, 0.25


def share_band(history: Sequence[tuple[datetime, float]], at: datetime, rows: int, room: float) -> Band | None:
    """Returns the expected band for a share of rows.

    `rows` is the whole that today's share is of. `room` multiplies the band's width.
    """
    oldest_first = comparable_values(history, at)
    values = sorted(oldest_first)
    if len(values) < MIN_POINTS:
        return None
    # A weekly rhythm shows in the odds as it would in a count.
    fitted = expected_band([(when, _odds(share, rows)) for when, share in history], at)
    logs = [math.log(_odds(share, rows)) for share in values]
    level = median(logs)
    if fitted and fitted.low > 0:
        centre, width = math.log(fitted.expected), math.log(fitted.high / fitted.expected) * _SIGMAS / 3
    else:
        centre, width = level, _SIGMAS * MEDIAN_ERROR_TO_SIGMA * median(abs(each - level) for each in logs)
    width = room * max(width, math.log(_LEAST_ODDS_RATIO))

    extremes = max(1, len(values) // _POINTS_FOR_EACH_EXTREME)
    least, most = values[extremes], values[-1 - extremes]
    low, high = centre - width, centre + width
    if not (fitted and "rhythm" in fitted.method):
        # The further the extreme points lie from the rest, the more room they get. A steady share gets none.
        low = min(low, level - room * _with_room(level - logs[extremes]))
        high = max(high, level + room * _with_room(logs[-1 - extremes] - level))
    # The latest points do not raise the ceiling, or a share that creeps up would take it along.
    settled = sorted(oldest_first[: max(MIN_POINTS, len(values) - _UNSETTLED_POINTS)])
    usual_worst = math.log(_odds(settled[-1 - len(settled) // _POINTS_FOR_EACH_EXTREME], rows))
    high = min(high, usual_worst + room * math.log(_MAX_BURST_ROOM))
    expected = _share(min(centre, high), rows)
    low = min(low, high)
    most, least = max(most, expected), min(least, expected)
    band = Band(
        max(_share(low, rows), least * (1 - _FURTHEST) if least > 1 - _FURTHEST else 0),
        expected,
        min(_share(high, rows), most + _FURTHEST * (1 - most)),
        len(values),
        f"share, {fitted.method}" if fitted else "share",
    )
    return with_chance(band, rows)


def first_share_band(values: Sequence[float], rows: int) -> Band:
    """A band that only a gross break leaves."""
    least, most = min(values), max(values)
    low = least * (1 - _FURTHEST) if least > 1 - _FURTHEST else 0
    high = min(most + _FURTHEST * (1 - most), max(most * _GROSS_TIMES, most + _GROSS_POINTS))
    return with_chance(Band(low, median(values), high, len(values), ""), rows)


def with_chance(band: Band, rows: int) -> Band:
    """Widens a band to hold what chance alone gives in so many rows. The angle's error is the same for any share."""
    angle, error = math.asin(math.sqrt(band.expected)), _CHANCE_SIGMAS / (2 * math.sqrt(rows))
    low, high = (math.sin(min(max(angle + side * error, 0), math.pi / 2)) ** 2 for side in (-1, 1))
    # However few the rows, it is no chance when all of them turn bad, or none is left that was.
    if rows > 1:
        high = min(high, max(1 - 1 / rows, band.high)) if band.expected < 1 / rows else high
        low = max(low, min(1 / rows, band.low)) if band.expected > 1 - 1 / rows else low
    return replace(band, low=min(band.low, low), high=max(band.high, high))


def _with_room(distance: float) -> float:
    return distance + min(distance, math.log(_BURST_ROOM))


def _odds(share: float, rows: int) -> float:
    """Turns a share into odds. Half a row is added to each side, so that 0 and 100% have odds too."""
    share = min(max(share, 0), 1)
    return (share * rows + 0.5) / ((1 - share) * rows + 0.5)


def _share(log_odds: float, rows: int) -> float:
    odds = math.exp(min(max(log_odds, -100), 100))
    return min(max((odds * (rows + 0.5) - 0.5) / (rows * (1 + odds)), 0), 1)
