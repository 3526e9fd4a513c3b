"""Writes a portable regex in PostgreSQL's syntax, which has other escapes and no Unicode categories."""

import re
import sys
import unicodedata
from functools import cache
from itertools import groupby

from dq_core.errors import RuleError

_MAX_REPEATS = 255
_SPECIAL = re.compile(r"\\x\{(?P<point>\w+)\}|\\(?P<sign>[pP])\{(?P<category>\w+)\}|\\.|\{(?P<counts>[0-9,]+)\}")


def postgres_regex(portable: str) -> str:
    return _SPECIAL.sub(_rewritten, portable)


def _rewritten(match: re.Match[str]) -> str:
    if match["point"]:
        return _character(int(match["point"], 16))
    if match["category"]:
        return _ranges(match["category"], is_inside=match["sign"] == "p")
    if match["counts"] and any(int(count or 0) > _MAX_REPEATS for count in match["counts"].split(",")):
        raise RuleError(
            f"PostgreSQL repeats a part of a regex {_MAX_REPEATS} times at most. For a length, use `valid.maxLength`.",
            "unsupported",
        )
    return "$" if match[0] == r"\z" else match[0]


def _character(point: int) -> str:
    return rf"\u{point:04x}" if point <= 0xFFFF else rf"\U{point:08x}"


@cache
def _ranges(category: str, *, is_inside: bool) -> str:
    """The members of a set. A portable regex has its categories only inside sets."""
    ranges = []
    points = range(1, sys.maxunicode + 1)
    for is_member, run in groupby(points, lambda point: unicodedata.category(chr(point)).startswith(category)):
        if is_member == is_inside:
            first, *rest = run
            ranges.append(_character(first) + (f"-{_character(rest[-1])}" if rest else ""))
    return "".join(ranges)
