"""The band for a share of rows, such as missing_percent. It lies within 0 and 100%, and allows for chance."""

import math
from collections.abc import Sequence
from statistics import median

from dq_core.anomaly.bands import Band
from dq_core.anomaly.model import WEEK, DailyValues, fit

# Bad rows come in bursts, as cancelled flights do in a storm. So the band is wider than that of a count.
_ERRORS = 5
_CHANCE_SIGMAS = 4.5
# The band ends at this many times the odds of the worst usual day.
_BURST_ROOM = 4
# It reaches no further than this part of the way to 100%, or to 0.
_FURTHEST = 0.6
# A share that is this many times the highest yet, and this much more, is a gross break.
_GROSS_TIMES, _GROSS_POINTS = 10, 0.25


def share_band(series: DailyValues, rows: int, *, room: float, is_failing: bool) -> Band:
    """The band for today's share of `rows` rows. It is fitted to the logarithm of the odds."""
    logs = [_log_odds(share, rows) for share in series.values]
    model = fit(DailyValues(series.days, logs))
    level = median(model.adjusted[-WEEK:])
    below, above = model.reach(room * _ERRORS * model.error * model.doubt, is_failing)
    # The further the extreme days lie from the rest, the more room they get. A steady share gets none.
    # The latest days are left out, since they may be the start of a fault.
    earlier = model.adjusted[: -(WEEK // 2)]
    usual, (least, most) = median(earlier), _extremes(earlier)
    low = min(level - below, least - room * (usual - least))
    high = max(level + above, most + room * (most - usual))
    # The last three weeks do not raise the ceiling, or a share that creeps up would take it along.
    high = min(high, _extremes(logs[: max(WEEK, len(logs) - 3 * WEEK)])[1] + room * math.log(_BURST_ROOM))
    expected = _share(min(level, high), rows)
    floor, ceiling = _furthest(*(_share(each, rows) for each in _extremes(logs)))
    method = "share, recent level" + (" and weekly pattern" if model.is_weekly else "")
    band = Band(expected, expected, expected, len(logs), method, is_weekly=model.is_weekly)
    return band.spanning(max(_share(low, rows), floor), min(_share(high, rows), ceiling), *_by_chance(expected, rows))


def gross_share_band(shares: Sequence[float], rows: int) -> Band:
    """A band that only a gross break leaves."""
    most, expected = max(shares), median(shares)
    low, high = _furthest(min(shares), most)
    band = Band(low, expected, min(high, max(most * _GROSS_TIMES, most + _GROSS_POINTS)), len(shares), "")
    return band.spanning(*_by_chance(expected, rows))


def _extremes(values: Sequence[float]) -> tuple[float, float]:
    """The least and the greatest value, leaving out one in twenty at each end."""
    ordered, skipped = sorted(values), len(values) // 20
    return ordered[skipped], ordered[-1 - skipped]


def _furthest(least: float, most: float) -> tuple[float, float]:
    return least * (1 - _FURTHEST) if least > 1 - _FURTHEST else 0, most + _FURTHEST * (1 - most)


def _by_chance(share: float, rows: int) -> tuple[float, float]:
    """The range that chance alone gives in so many rows. As an angle, its width is the same for any share."""
    angle, error = math.asin(math.sqrt(share)), _CHANCE_SIGMAS / (2 * math.sqrt(rows))
    low, high = math.sin(max(angle - error, 0)) ** 2, math.sin(min(angle + error, math.pi / 2)) ** 2
    # However few the rows, it is no chance when all of them turn bad, or none is left that was.
    one = 1 / rows if rows > 1 else 0
    return max(low, one) if share > 1 - one else low, min(high, 1 - one) if share < one else high


def _log_odds(share: float, rows: int) -> float:
    """Half a row is added to each side, so that 0 and 100% have odds too."""
    return math.log((share * rows + 0.5) / ((1 - share) * rows + 0.5))


def _share(log_odds: float, rows: int) -> float:
    smoothed = (1 + math.tanh(log_odds / 2)) / 2
    return min(max((smoothed * (rows + 1) - 0.5) / rows, 0), 1)
