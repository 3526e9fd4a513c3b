"""DataWorks' scheduling parameters: `$[yyyymmdd-1]`, `${yyyymm-1}`, `$bizdate`."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import IntEnum
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from math import trunc

from dq_core.errors import Mistake, excerpt
from dq_core.timevars.base import shift

DAY = 86_400


class TimeUnit(IntEnum):
    """The parts of a time format. A coarser unit compares as greater."""

    SECOND = 0
    MINUTE = 1
    HOUR = 2
    DAY = 3
    MONTH = 4
    YEAR = 5


_TOKENS = {
    "yyyy": (TimeUnit.YEAR, "%Y"),
    "yy": (TimeUnit.YEAR, "%y"),
    "mm": (TimeUnit.MONTH, "%m"),
    "dd": (TimeUnit.DAY, "%d"),
    "hh24": (TimeUnit.HOUR, "%H"),
    "hh12": (TimeUnit.HOUR, "%I"),
    "hh": (TimeUnit.HOUR, "%I"),
    "mi": (TimeUnit.MINUTE, "%M"),
    "ss": (TimeUnit.SECOND, "%S"),
}
_TOKEN = "|".join(_TOKENS)
_FORMAT = rf"(?:{_TOKEN})(?:[-:/_.T ]?(?:{_TOKEN}))*"
_TERM = r"[0-9]{1,9}(?:\.[0-9]{1,9})?(?: ?[*/] ?[0-9]{1,9}){0,4}"
_OFFSET = rf"(?: ?[+-] ?{_TERM}){{0,8}}"
_EXPRESSION = re.compile(
    rf"(?:(?P<format>{_FORMAT})"
    rf"|add_months ?\( ?(?P<month_format>{_FORMAT}) ?, ?(?P<months>[+-]? ?{_TERM}{_OFFSET}) ?\))"
    rf"(?P<offset>{_OFFSET})",
    re.IGNORECASE | re.ASCII,
)
_LONGEST_SHIFT_DAYS = 366 * 500


@dataclass(frozen=True)
class Format:
    """A pattern such as `yyyy-mm-dd hh24`."""

    spelling: str
    pattern: str
    units: tuple[TimeUnit, ...]


@dataclass(frozen=True)
class TimeVariable:
    """A parsed time expression: a format, and a shift from the base time."""

    spelling: str = field(compare=False)
    format: Format
    # `${...}` counts from the business date, which is the day before the base time.
    business: bool = False
    months: int = 0
    days: int = 0
    seconds: int = 0

    def moment(self, base: datetime) -> datetime:
        start = shift(base, days=-1) if self.business else base
        return shift(start, months=self.months, days=self.days, seconds=self.seconds)

    def render(self, base: datetime) -> str:
        return self.moment(base).strftime(self.format.pattern)

    def surroundings(self, base: datetime) -> tuple[datetime, datetime]:
        """Two times around the whole day, month or year that it names."""
        days = {TimeUnit.YEAR: 366, TimeUnit.MONTH: 31}.get(min(self.format.units), 1)
        return shift(self.moment(base), days=-days), shift(self.moment(base), days=days)

    @property
    def nominal_seconds(self) -> int:
        """The whole offset, with months of 31 days: for comparing two offsets, never for arithmetic."""
        return (self.months * 31 + self.days_from_base) * DAY + self.seconds

    @property
    def days_from_base(self) -> int:
        """The shift in days, with the day from the base time back to the business date."""
        return self.days - 1 if self.business else self.days


def parse_format(text: str) -> Format:
    if not re.fullmatch(_FORMAT, text, re.IGNORECASE | re.ASCII):
        raise Mistake(f'unknown time format "{excerpt(text)}". It is made of yyyy, yy, mm, dd, hh24, hh12, mi and ss.')
    pieces = re.findall(rf"{_TOKEN}|.", text, re.IGNORECASE)
    tokens = [piece for piece in pieces if piece.lower() in _TOKENS]
    units = tuple(_TOKENS[token.lower()][0] for token in tokens)
    neighbours = set(pairwise(units))
    if "HH" in tokens or neighbours & {(TimeUnit.HOUR, TimeUnit.MONTH), (TimeUnit.MONTH, TimeUnit.SECOND)}:
        raise Mistake(f'"{text}" is a Java pattern. Here the hour is hh24 and the minute is mi: yyyy-mm-dd hh24:mi:ss.')
    pattern = "".join(_TOKENS[piece.lower()][1] if piece.lower() in _TOKENS else piece.upper() for piece in pieces)
    return Format(text, pattern, units)


@lru_cache(maxsize=1024)
def parse_time_variable(spelling: str) -> TimeVariable | None:
    """The variable that `$[...]`, `${...}` or `$name` spells, or None where `${...}` holds a user's name."""
    bracketed = spelling[1] in "[{"
    body = " ".join((spelling[2:-1] if bracketed else spelling[1:]).split())
    if spelling[1] != "[" and body.lower() in BUILT_INS:
        return replace(BUILT_INS[body.lower()], spelling=spelling)
    match = _EXPRESSION.fullmatch(body) if bracketed and len(body) < 200 else None
    if not match:
        if spelling[1] != "[" and re.fullmatch(r"[\w.]+", body):
            return None
        raise Mistake(
            f'unknown time expression "{excerpt(spelling)}". Expected forms like $[yyyymmdd-1], $[hh24-1/24], '
            "$[add_months(yyyymm,-1)] or ${yyyymm}01."
        )
    variable = _business(spelling, match) if spelling[1] == "{" else _scheduled(spelling, match)
    if max(abs(variable.months) * 31, abs(variable.days), abs(variable.seconds) // DAY) > _LONGEST_SHIFT_DAYS:
        raise Mistake(f"{spelling} is more than 500 years away.")
    return variable


def _scheduled(spelling: str, match: re.Match[str]) -> TimeVariable:
    """Builds a `$[...]` variable, which counts from the base time."""
    terms = _terms(match["offset"], spelling)
    months = sum(amount for amount, _ in _terms(match["months"] or "", spelling))
    # 24/24 is a day of elapsed time, and 1 a calendar day: they differ when daylight saving changes.
    days = sum(amount for amount, elapsed in terms if not elapsed)
    seconds = sum(amount for amount, elapsed in terms if elapsed) * DAY
    if months % 1 or seconds % 1:
        raise Mistake(f"{spelling} must shift by whole months and whole seconds. An hour is 1/24, a minute 1/24/60.")
    time_format = parse_format(match["format"] or match["month_format"])
    return TimeVariable(spelling, time_format, months=trunc(months), days=trunc(days), seconds=trunc(seconds))


def _business(spelling: str, match: re.Match[str]) -> TimeVariable:
    """Builds a `${...}` variable, which counts from the business date in the finest unit of its format."""
    terms = _terms(match["offset"], spelling)
    time_format = parse_format(match["format"] or match["month_format"])
    finest = min(time_format.units)
    if match["months"] or finest < TimeUnit.DAY or any(elapsed for _, elapsed in terms):
        raise Mistake(f"{spelling}: ${{...}} knows only years, months and days. Use $[...] for the rest.")
    steps = trunc(sum(amount for amount, _ in terms))
    if finest == TimeUnit.DAY:
        return TimeVariable(spelling, time_format, business=True, days=steps)
    return TimeVariable(spelling, time_format, business=True, months=steps * (12 if finest == TimeUnit.YEAR else 1))


def _terms(offset: str, spelling: str) -> list[tuple[Fraction, bool]]:
    """Each signed term's amount, and whether it is written as a fraction."""
    terms = []
    for sign, term in re.findall(r"([+-]?)([^+-]+)", offset.replace(" ", "")):
        amount = Fraction(-1 if sign == "-" else 1)
        for operator, number in re.findall(r"([*/]?)([0-9.]+)", term):
            if operator == "/" and not Fraction(number):
                raise Mistake(f"{spelling} divides by zero.")
            amount = amount / Fraction(number) if operator == "/" else amount * Fraction(number)
        terms.append((amount, "/" in term or "." in term))
    return terms


BUILT_INS = {
    "bizdate": TimeVariable("$bizdate", parse_format("yyyymmdd"), business=True),
    "cyctime": TimeVariable("$cyctime", parse_format("yyyymmddhh24miss")),
    "gmtdate": TimeVariable("$gmtdate", parse_format("yyyymmdd")),
    # The business date's month, less one unless the base time is already past it: always last month.
    "bizmonth": TimeVariable("$bizmonth", parse_format("yyyymm"), months=-1),
}
