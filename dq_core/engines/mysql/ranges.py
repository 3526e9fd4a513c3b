"""Ranges that a date function on a column implies. An index can serve `created_at >= ...`, but not DATE(created_at).

The range is added beside the condition, which stays. So it need only hold wherever the condition does.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from dq_core.sql import tree as t
from dq_core.sql.node import Node
from dq_core.sql.tables import TIMES, Kind
from dq_core.timevars.base import shift

_ISO = "%Y-%m-%d %H:%M:%S"
# Text in these forms sorts by time. Each is the start of the next.
_SORTABLE = re.compile(r"%Y(?:[-/]?%m(?:[-/]?%d(?:[ T]?%H(?::?%M(?::?%S)?)?)?)?)?")
_STEPS = {"Y": {"months": 12}, "m": {"months": 1}, "d": {"days": 1}}
_SECONDS = {"H": 3600, "M": 60, "S": 1}
_PREFIXES = {"4": _ISO[:2], "7": _ISO[:5], "10": _ISO[:8], "13": _ISO[:11], "16": _ISO[:14], "19": _ISO}
_MIRRORED = {"=": "=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}


def implied_ranges(condition: Node) -> Iterator[Node]:
    match condition:
        case t.Compare(operator, left, right) if operator in _MIRRORED:
            for value, sign, bound in ((left, operator, right), (right, _MIRRORED[operator], left)):
                yield from _range(value, [bound] * (sign[0] != "<"), [bound] * (sign[0] != ">"))
        case t.Between(value, low, high):
            yield from _range(value, [low], [high])
        case t.InList(value, options):
            yield from _range(value, list(options), list(options))
        case t.Like(t.AsText(column), t.Text(pattern)) if pattern.endswith("%"):
            prefix = t.Call("LEFT", (column, t.Number(str(len(pattern) - 1))))
            yield from _range(prefix, [t.Text(pattern[:-1])], [t.Text(pattern[:-1])])


def _range(value: Node, lows: list[Node], highs: list[Node]) -> Iterator[Node]:
    column, pattern = _truncation(value)
    if not (isinstance(column, t.Column) and column.kind in TIMES and _SORTABLE.fullmatch(pattern)):
        return
    # A date such as 2026-03-00 sorts before the month's first day, and in a repeated hour a TIMESTAMP is ambiguous.
    slack = timedelta(days=pattern[-1] in "Ym", hours=2 * (column.kind == Kind.TIMESTAMP))
    for operator, bounds in ((">=", lows), ("<", highs)):
        starts = [start for bound in bounds if (start := _start(bound, pattern))]
        if bounds and len(starts) == len(bounds):
            edge = min(starts) - slack if operator == ">=" else _after(max(starts), pattern[-1]) + slack
            yield t.Compare(operator, column, t.Moment(edge, Kind.DATETIME))


def _truncation(value: Node) -> tuple[Node | None, str]:
    """What `value` cuts down to a period, and the strftime pattern of what is left."""
    if not isinstance(value, t.Call):
        return None, ""
    match value.name.lower(), value.arguments:
        case "date", (column,):
            return column, _ISO[:8]
        case "cast", (t.Phrase((column, _, t.Phrase((t.Word(kind),)))),) if kind.lower() == "date":
            return column, _ISO[:8]
        case "year", (column,):
            return column, "%Y"
        case "date_format", (column, t.Text(pattern)) if not re.search("%M", pattern):
            return column, pattern.replace("%i", "%M").replace("%s", "%S").replace("%T", "%H:%M:%S")
        case ("left", (column, t.Number(length))) | ("substr" | "substring", (column, t.Number("1"), t.Number(length))):
            return column, _PREFIXES.get(length, "")
    return None, ""


def _start(bound: Node, pattern: str) -> datetime | None:
    """The start of the period that a literal names, if it is spelt exactly as the function would spell it."""
    text = bound.value if isinstance(bound, t.Text) else bound.spelling if isinstance(bound, t.Number) else ""
    if isinstance(bound, t.Moment) and bound.kind == Kind.DATE:
        text = f"{bound.value:{_ISO[:8]}}"
    try:
        start = datetime.strptime(text, pattern)
    except ValueError:
        return None
    return start if start.strftime(pattern) == text and 1000 < start.year < 9999 else None


def _after(start: datetime, unit: str) -> datetime:
    if unit in _SECONDS:
        return start + timedelta(seconds=_SECONDS[unit])
    return shift(start.replace(tzinfo=UTC), **_STEPS[unit]).replace(tzinfo=None)
