"""Rules on which values a column may hold: a list, a length, a format or a range."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import pairwise
from statistics import median

from dq_core.sql.tables import NUMBERS, ColumnFacts, Kind
from dq_core.suggest.names import DATE_PART, SIGNED
from dq_core.suggest.profile import Profile, formats_of
from dq_core.suggest.slices import names_a_day
from dq_core.suggest.suggestion import ENOUGH_DAYS, ENOUGH_ROWS, Suggestion, for_columns, percent_limit

_MAX_VALUES = 12
# Texts whose lengths differ by no more than this are codes.
_CODE_LENGTHS = 2
_MAX_INVALID = 0.1
# A range reaches this many times beyond the values seen. A wrong unit is usually 10, 60, 100 or 1,000 times.
_ROOM, _LONG_TAIL_ROOM = 4, 10
# A day's extreme that lies this many times further out than any other day's was a fault itself.
_STRAY_TIMES = 5
# Daily minimums that wander this far towards 0, in eight weeks, may cross it in another season.
_SEASONS = 3
_RISING_DAYS = 0.9
_INVALID = "invalid_percent(${column})"


def can_be_listed(value: str) -> bool:
    """Whether a spec can hold the value: it is short and printable, and is no date or variable."""
    is_special = re.search(r"20\d\d[-/]?[01]\d|\$[\[{A-Za-z]|\{[{%#]", value)
    return 0 < len(value) <= 40 and value.isprintable() and value == value.strip() and not is_special


def texts(profile: Profile) -> Iterator[Suggestion]:
    limit = percent_limit(profile.stray_share)
    if sum(day.rows for day in profile.days) < ENOUGH_ROWS:
        return
    by_length: dict[tuple[int, int], list[ColumnFacts]] = defaultdict(list)
    formats = []
    for column in (each for each in profile.columns if each.kind == Kind.TEXT and not names_a_day(each)):
        shortest, longest = profile.values(column, "min"), profile.values(column, "max")
        if values := _closed_list(profile, column):
            rule = for_columns(f"{_INVALID} < {limit}%", [column], valid={"values": values}, **_blanks(profile, column))
            yield Suggestion(rule, "new, renamed or cut codes")
        elif found := _format(profile, column):
            formats.append(found)
        elif len(shortest) >= ENOUGH_DAYS and _is_a_code(shortest, longest):
            by_length[int(min(shortest)), int(max(longest))].append(column)
    for (least, most), columns in by_length.items():
        valid, blanks = {"minLength": least, "maxLength": most}, _blanks(profile, *columns)
        yield Suggestion(
            for_columns(f"{_INVALID} < {limit}%", columns, valid=valid, **blanks), "new, renamed or cut codes"
        )
    yield from formats


def _blanks(profile: Profile, *columns: ColumnFacts) -> dict[str, object]:
    """Blanks that a column has always had are counted as missing, and not as invalid."""
    has_some = any(profile.has_blanks(column) for column in columns)
    return {"missing": {"values": [""]}} if has_some else {}


def _closed_list(profile: Profile, column: ColumnFacts) -> list[str]:
    """Returns the column's values, if the later half of the days brought no new one."""
    if column not in profile.segment_columns:
        return []
    days = profile.ordinary
    early, every = (
        {value for day in some for value in day.segments[column.name] if value}
        for some in (days[: len(days) // 2 + 1], days)
    )
    return sorted(every) if early == every and 1 < len(every) <= _MAX_VALUES and all(map(can_be_listed, every)) else []


def _is_a_code(shortest: Sequence[float], longest: Sequence[float]) -> bool:
    """Whether the texts have a fixed range of lengths.

    Both ends must be reached on most days, or a longer or shorter text is just a rarer one.
    """
    least, most = min(shortest), max(longest)
    return most - least <= _CODE_LENGTHS and median(shortest) == least and median(longest) == most


def _format(profile: Profile, column: ColumnFacts) -> Suggestion | None:
    for form in formats_of(profile, column):
        worst = max(profile.values(column, form))
        limit = percent_limit(3 * worst, profile.stray_share)
        if worst < _MAX_INVALID and profile.values(column, "max"):
            rule = for_columns(f"{_INVALID} < {limit}%", [column], valid={"format": form})
            return Suggestion(rule, "values in another format")
    return None


def ranges(profile: Profile) -> Iterator[Suggestion]:
    limit = percent_limit(profile.stray_share)
    if sum(day.rows for day in profile.days) < ENOUGH_ROWS:
        return
    by_range: dict[tuple[Decimal, Decimal], list[ColumnFacts]] = defaultdict(list)
    for column in profile.columns:
        is_amount = column.kind in NUMBERS and "min" in profile.quantities[column.name]
        if is_amount and not (names_a_day(column) or DATE_PART.search(column.name)):
            lows, highs = profile.values(column, "min"), profile.values(column, "max")
            if lows and lows != highs and not _keeps_rising(lows):
                by_range[_range(column, lows, highs, is_panel=profile.is_panel)].append(column)
    for (low, high), columns in by_range.items():
        rule = for_columns(f"{_INVALID} < {limit}%", columns, valid={"min": low, "max": high})
        yield Suggestion(rule, "a wrong unit, a wrong sign or a filler such as -9999")


def _keeps_rising(values: Sequence[float]) -> bool:
    """Whether the values rise on nearly every day, as a counter or a time in seconds does."""
    steps = [later > earlier for earlier, later in pairwise(values)]
    return len(steps) > 1 and sum(steps) >= _RISING_DAYS * len(steps)


def _range(
    column: ColumnFacts, lows: Sequence[float], highs: Sequence[float], *, is_panel: bool
) -> tuple[Decimal, Decimal]:
    """Suggests the least and the greatest value to allow, from those of each day."""
    middle = (median(lows) + median(highs)) / 2
    least, most = _extreme(lows, middle), _extreme([-each for each in highs], -middle) * -1
    span, is_short = most - least, len(lows) < ENOUGH_DAYS
    has_long_tail = is_short or most - median(lows) > 2 * (median(highs) - median(lows))
    high = max(most * (_LONG_TAIL_ROOM if has_long_tail else _ROOM), most / _LONG_TAIL_ROOM, most + 2 * span)
    wanders = column.kind in (Kind.FLOAT, Kind.DOUBLE) and 0 < least < _SEASONS * (max(lows) - least)
    if least < 0:
        low = min(least * _ROOM, least - span / 2)
    elif SIGNED.search(column.name):
        low = min(least - 2 * span, least / _LONG_TAIL_ROOM)
    elif is_panel:
        # No rule on its segments will see a 0.
        low = least / _LONG_TAIL_ROOM
    elif wanders:
        low = -span if least < span / 2 else 0
    else:
        low = 0 if is_short or least * _LONG_TAIL_ROOM < median(lows) else least / _LONG_TAIL_ROOM
    if column.kind == Kind.INTEGER and low > 0:
        low = max(int(low), 1) if is_panel or least > 2 * _ROOM else 0
    return Context(1, ROUND_FLOOR).create_decimal(repr(low)), Context(1, ROUND_CEILING).create_decimal(repr(high))


def _extreme(lows: Sequence[float], middle: float) -> float:
    """The least of them, unless it is a lone one far below all others."""
    least, *others = sorted(lows)
    is_stray = len(others) >= ENOUGH_DAYS and middle - least > _STRAY_TIMES * (middle - others[0]) > 0
    return others[0] if is_stray else least
