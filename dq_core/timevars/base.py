"""Reading a base time and a zone, and stepping from one."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dq_core.errors import UsageError, excerpt

_YEARS = range(1900, 3000)
_COMPACT = {8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}
_UNIX_TICKS = {9: 1, 10: 1, 12: 1000, 13: 1000}


def parse_zone(zone: str | tzinfo) -> tzinfo:
    """A plain zone from a name, an offset, or another library's zone."""
    if isinstance(zone, tzinfo):
        name = getattr(zone, "key", None) or getattr(zone, "zone", None)
        if name:
            return ZoneInfo(name)
        offset = zone.utcoffset(None)
        return zone if offset is None else timezone(offset)
    try:
        if re.fullmatch(r"[+-]\d\d:\d\d", zone):
            return timezone(datetime.strptime(zone, "%z").utcoffset() or timedelta())
        return ZoneInfo(zone.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(f'unknown time zone "{excerpt(zone)}". Name one like Asia/Shanghai, or +08:00.') from None


def zone_name(moment: datetime) -> str:
    return getattr(moment.tzinfo, "key", None) or moment.replace(microsecond=0).isoformat()[19:]


def parse_base_time(value: datetime | str | int, zone: tzinfo) -> datetime:
    """The instant in `zone`, in whole seconds. A time without an offset is taken to be in that zone."""
    try:
        moment = value if isinstance(value, datetime) else _read(str(value).strip())
        if moment.year not in _YEARS:
            raise ValueError(moment.year)
    except (ValueError, OverflowError):
        raise UsageError(
            f'cannot read the time "{excerpt(str(value))}". Give ISO 8601 (2026-03-05T02:00:00+08:00), '
            "yyyymmdd, yyyymmddhhmmss, or Unix seconds or milliseconds."
        ) from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone)
    # Through a timestamp, as subclasses such as pendulum's change what arithmetic means.
    return datetime.fromtimestamp(moment.replace(microsecond=0).timestamp(), zone)


def own_zone(value: datetime | str | int) -> tzinfo | None:
    """The zone or offset that a time is given with."""
    with suppress(ValueError):
        return (value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip())).tzinfo
    return None


def _read(text: str) -> datetime:
    if not text.isdigit():
        return datetime.fromisoformat(text)
    if len(text) in _COMPACT:
        return datetime.strptime(text, _COMPACT[len(text)])
    # 2026030502 is also a Unix time, in 2034; whoever types it means an hour of 5 March.
    if len(text) not in _UNIX_TICKS or re.match(r"20\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])([01]\d|2[0-3])(\d\d)?$", text):
        raise ValueError(text)
    return datetime.fromtimestamp(int(text) // _UNIX_TICKS[len(text)], UTC)


def shift(moment: datetime, *, months: int = 0, days: int = 0, seconds: int = 0) -> datetime:
    """Months and days are calendar steps; seconds are elapsed time."""
    if months:
        year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
        last_day = calendar.monthrange(year, month + 1)[1]
        moment = moment.replace(year=year, month=month + 1, day=min(moment.day, last_day))
    if days:
        moment += timedelta(days=days)
    # The trip through UTC also moves a time that daylight saving skips to one that exists.
    return (moment.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(moment.tzinfo)
