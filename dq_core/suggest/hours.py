"""Rules on the hours in which rows arrive. They catch a load that stops early, and times in another zone."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from dq_core.anomaly.expectations import Expectations
from dq_core.sql.tables import ColumnFacts
from dq_core.suggest.completeness import always_there, days_without
from dq_core.suggest.profile import Day, Profile
from dq_core.suggest.slices import typed_name
from dq_core.suggest.suggestion import ENOUGH_DAYS, Suggestion, percent_limit

_HOURS = range(24)
_LEAST_BUSY_HOURS = 4
# The first and the last hours of a slice must hold so many rows on every ordinary day. Fewer days need more.
_LEAST_ROWS, _LEAST_ROWS_OF_FEW_DAYS = 5, 15
_LEAST_QUIET_HOURS = 4
_QUIET_SHARE = 0.002
_CATCHES = "a load that stops early, or times in another zone"


def arrival(profile: Profile) -> Iterator[Suggestion]:
    clock = profile.clock
    if not clock or len({hour for day in profile.days for hour in day.segments[clock.name]} - {None}) < 2:
        return
    hour = f"HOUR({typed_name(clock.name)})"
    busy = always_there(profile, clock) if len(profile.ordinary) >= ENOUGH_DAYS else []
    busy = sorted(busy, key=int) if len(busy) >= _LEAST_BUSY_HOURS else []
    if busy:
        rule: dict[str, object] = {"assertion": f"row_count(group_by={hour}) > 0", "expectGroups": list(map(int, busy))}
        yield Suggestion(rule, _CATCHES, days_without(profile, clock, busy))
    last = next((each for each in reversed(_HOURS) if _always_has_rows(profile, clock, _HOURS[each:])), None)
    if last and not (busy and last <= int(busy[-1]) + 1):
        yield Suggestion(f"max({hour}) >= {last}", _CATCHES)
    first = next((each for each in _HOURS if _always_has_rows(profile, clock, _HOURS[: each + 1])), None)
    if first is not None and first < _HOURS[-1] and not busy:
        yield Suggestion(f"min({hour}) <= {first}", _CATCHES)
    if conditions := [*_open_hours(profile, clock, hour), *_within_its_day(profile, clock)]:
        limit = percent_limit(3 * _QUIET_SHARE, profile.stray_share)
        rule = {"assertion": f"violation_percent < {limit}%", "condition": " AND ".join(conditions)}
        yield Suggestion(
            rule, _CATCHES, None if "$" not in conditions[-1] else _days_out_of_hours(profile, clock, limit)
        )


def _rows_in(profile: Profile, clock: ColumnFacts, day: Day, hours: Sequence[int]) -> int:
    return sum(profile.rows_in(day.segments[clock.name].get(str(hour))) for hour in hours)


def _always_has_rows(profile: Profile, clock: ColumnFacts, hours: Sequence[int]) -> bool:
    least = _LEAST_ROWS if len(profile.ordinary) >= ENOUGH_DAYS else _LEAST_ROWS_OF_FEW_DAYS
    return all(_rows_in(profile, clock, day, hours) >= least for day in profile.ordinary)


def _open_range(profile: Profile, clock: ColumnFacts) -> range:
    """The hours that have rows, and one more on each side. All 24, unless several are quiet."""
    used = [
        hour
        for hour in _HOURS
        if any(_rows_in(profile, clock, day, [hour]) > _QUIET_SHARE * day.rows for day in profile.ordinary)
    ]
    hours = _HOURS[max(used[0] - 1, 0) : used[-1] + 2] if used else _HOURS
    is_known = len(profile.ordinary) >= ENOUGH_DAYS and len(hours) <= len(_HOURS) - _LEAST_QUIET_HOURS
    return hours if is_known else _HOURS


def _open_hours(profile: Profile, clock: ColumnFacts, hour: str) -> Iterator[str]:
    if (hours := _open_range(profile, clock)) != _HOURS:
        yield f"{hour} BETWEEN {hours[0]} AND {hours[-1]}"


def _days_out_of_hours(profile: Profile, clock: ColumnFacts, limit: int) -> list[datetime]:
    open_hours = _open_range(profile, clock)
    closed = [hour for hour in _HOURS if hour not in open_hours]
    return [day.base for day in profile.days if _rows_in(profile, clock, day, closed) >= limit / 100 * day.rows]


def _within_its_day(profile: Profile, clock: ColumnFacts) -> Iterator[str]:
    """Suggests that a time column stays within the slice's day.

    Where the filter reads another column, yesterday's rows could be loaded again under today's date.
    """
    latest = profile.past.latest
    expectations = Expectations(latest.check.rule, None, latest.times)
    ends = [profile.quantities[clock.name][name].measures()[0] for name in ("first", "last")]
    for day in profile.days:
        if {str(day.cells[end])[:10] for end in ends} != {str(expectations.data_day(day.base))}:
            return
    if clock in profile.columns:
        back = (expectations.data_day(latest.base) - latest.base.date()) // timedelta(days=1)
        start, end = (f"'$[yyyy-mm-dd{f'{days:+}' if days else ''}]'" for days in (back, back + 1))
        yield f"{typed_name(clock.name)} >= {start} AND {typed_name(clock.name)} < {end}"
