"""Finds which rows show that a slice has arrived, where its filter also selects rows of other days."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from dq_core.filters.binding import as_text
from dq_core.filters.literals import kind_of
from dq_core.sql import tree as t
from dq_core.sql.node import Node
from dq_core.sql.tables import TIMES, Kind

_DIGITS = "%Y%m%d%H%M%S"
_UNIT_BY_DIGITS = {6: timedelta(days=31), 8: timedelta(days=1), 10: timedelta(hours=1)}
_SPELT_TIME = re.compile(r"(19|20)\d\d(\D?\d\d){1,5}")


@dataclass(frozen=True)
class _LowerBound:
    value: Node
    bound: Node
    included: bool


def is_open_ended(dated: Sequence[Node]) -> bool:
    """Whether the conditions that hold a date only say where the slice begins."""
    return bool(dated) and all(map(_lower_bound, dated))


def rows_of_this_run(dated: Sequence[Node], base: datetime) -> tuple[Node, ...]:
    """Conditions for the rows that are not after the base time. `dated` are a filter's parts that hold a date."""
    bounds = (bound for part in dated if (bound := _lower_bound(part))) if is_open_ended(dated) else ()
    conditions = (_not_after(bound, base.replace(tzinfo=None)) for bound in bounds)
    return tuple(filter(None, conditions))


def dated_options(condition: t.Or, moves: Sequence[bool]) -> Node | None:
    """Of `dt = '...' OR status = 'x'`, the first. `moves` says which of its options hold a date."""
    dated = [option for option, has_date in zip(condition.parts, moves, strict=True) if has_date]
    # `ended > '...' OR ended IS NULL` asks for rows that have not ended, and may rightly find only the second kind.
    if len(dated) == len(condition.parts) or any(map(_lower_bound, dated)):
        return None
    return t.any_of(dated)


def _lower_bound(condition: Node) -> _LowerBound | None:
    match condition:
        case t.Compare(">" | ">=" as operator, value, bound) | t.Compare("<" | "<=" as operator, bound, value):
            if _has_column(value) and not _has_column(bound):
                return _LowerBound(value, bound, "=" in operator)
    return None


def _has_column(value: Node) -> bool:
    return any(isinstance(node, t.Column | t.Name) for node in value.walk())


def _not_after(lower: _LowerBound, base: datetime) -> Node | None:
    kind = kind_of(lower.value)
    match lower.bound:
        case _ if kind == Kind.DATE:
            last_day = _last_moment(lower, _time_of(lower.bound), base, timedelta(days=1)).date()
            return t.Compare("<=", lower.value, t.Moment(datetime.combine(last_day, time()), kind))
        case _ if kind in TIMES:
            last = _last_moment(lower, _time_of(lower.bound), base, timedelta())
            return t.Compare("<=", lower.value, t.Moment(last, kind))
        case t.Number(spelling) if _time_of(lower.bound):
            return t.Compare("<=", lower.value, t.Number(_last_spelt(lower, spelling, base)))
        case t.Text(spelling) if _time_of(lower.bound):
            last_text = _last_spelt(lower, spelling, base)
            # '2026-03-06 01:00' sorts after '2026-03-06', and is of that day.
            same_day = t.Like(as_text(lower.value), t.Text(f"{last_text}%"))
            return t.any_of([t.Compare("<=", lower.value, t.Text(last_text)), same_day])
        case t.Call() as call if end := _unix_end(lower, call, base):
            return t.Compare("<=", lower.value, end)
        case t.Arithmetic("*", t.Call() as call, ticks) if end := _unix_end(lower, call, base):
            return t.Compare("<=", lower.value, t.Arithmetic("*", end, ticks))
    return None


def _unix_end(lower: _LowerBound, call: t.Call, base: datetime) -> Node | None:
    """For `seconds >= UNIX_TIMESTAMP('...')`."""
    if call.name.lower() != "unix_timestamp" or len(call.arguments) != 1:
        return None
    last = _last_moment(lower, _time_of(call.arguments[0]), base, timedelta())
    return t.Call(call.name, (t.Text(str(last)),))


def _last_spelt(lower: _LowerBound, spelling: str, base: datetime) -> str:
    """The last moment that counts, spelt as the bound is."""
    unit = _UNIT_BY_DIGITS.get(len(re.sub(r"\D", "", spelling)), timedelta())
    digits = iter(f"{_last_moment(lower, _time_of(lower.bound), base, unit):{_DIGITS}}")
    return re.sub(r"\d", lambda _: next(digits), spelling)


def _last_moment(lower: _LowerBound, start: datetime | None, base: datetime, unit: timedelta) -> datetime:
    """The base time. But a slice that begins only then, or later, is known by its first day or `unit`.

    `unit` is how far apart the column's values are: a day for a date, and nothing for an exact time.
    """
    if start is None:
        return base
    first = start if lower.included else start + unit
    if first < base:
        return base
    return first if unit else first + timedelta(days=1, seconds=-1)


def _time_of(literal: Node) -> datetime | None:
    """The time at which a literal such as '2026-03-05', 20260305 or '202603' begins."""
    if isinstance(literal, t.Moment):
        return literal.value
    spelling = literal.value if isinstance(literal, t.Text) else getattr(literal, "spelling", "")
    if not _SPELT_TIME.fullmatch(spelling):
        return None
    digits = re.sub(r"\D", "", spelling)
    try:
        return datetime.strptime(digits + "00000101000000"[len(digits) :], _DIGITS)
    except ValueError:
        return None
