"""Which values are missing, and which are invalid."""

import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress

from dq_core.errors import RuleError
from dq_core.filters.binding import as_text
from dq_core.filters.literals import fit
from dq_core.metrics.formats import FORMATS
from dq_core.metrics.options import Valid
from dq_core.metrics.regex import portable_regex
from dq_core.metrics.subject import Offence, Subject
from dq_core.sql import tree as t
from dq_core.sql.node import Node
from dq_core.sql.scanner import NUMBER
from dq_core.sql.tables import NUMBERS, TIMES, Kind

# Kinds whose text is the same on every engine.
_SPELT_ALIKE = frozenset({Kind.TEXT, Kind.INTEGER, Kind.DATE})


def missing(subject: Subject) -> Offence:
    return Offence(t.any_of([t.IsNull(subject.column), *_placeholders(subject)]))


def invalid(subject: Subject) -> Offence:
    assert subject.options.valid
    present = [t.Not(condition) for condition in (t.IsNull(subject.column), *_placeholders(subject))]
    return Offence(t.all_of([*present, t.Not(t.all_of(_demands(subject, subject.options.valid)))]))


def _placeholders(subject: Subject) -> Iterator[Node]:
    given = subject.options.missing
    if given and given.values:
        yield _listed(subject, given.values)
    if given and given.regex:
        yield t.Matches(_text(subject, "a regex"), portable_regex(given.regex))


def _demands(subject: Subject, valid: Valid) -> Iterator[Node]:
    if valid.values:
        yield _listed(subject, valid.values)
    if valid.regex:
        yield t.Matches(_text(subject, "a regex"), portable_regex(valid.regex))
    if valid.format:
        text = _text(subject, "a format")
        yield t.any_of(t.Matches(text, portable_regex(f"^({FORMATS[name]})$")) for name in valid.format)
    for operator, bound in ((">=", valid.min), ("<=", valid.max)):
        if bound is not None:
            column = subject.require(NUMBERS | TIMES, "a number or a date", "valid.min or valid.max")
            literal = t.Number(bound) if re.fullmatch(f"-?{NUMBER}", bound) else t.Text(bound)
            yield t.Compare(operator, column, _as_stored(fit(literal, column), subject))
    for operator, length in ((">=", valid.min_length), ("<=", valid.max_length)):
        if length is not None:
            yield t.Compare(operator, t.Length(_text(subject, "a length")), t.Number(str(length)))


def _text(subject: Subject, what: str) -> Node:
    return as_text(subject.require(_SPELT_ALIKE, "text, an integer or a date", what))


def _listed(subject: Subject, values: Sequence[str | None]) -> Node:
    column = subject.require(set(Kind) - {Kind.OTHER}, "text, a number, a boolean or a date", "a list of values")
    texts = [t.Text(value) for value in dict.fromkeys(values) if value is not None]
    if column.kind in (Kind.TEXT, Kind.UNKNOWN):
        return t.InList(t.Exact(column), tuple(map(t.Exact, texts))) if texts else t.NEVER
    options = []
    for text in texts:
        # A value that the column cannot hold matches nothing.
        with suppress(RuleError):
            options.append(_as_stored(fit(text, column), subject))
    zero_dates = [t.Compare("=", t.AsText(column), text) for text in _zero_dates(options)]
    options = [option for option in options if not isinstance(option, t.Text)]
    return t.any_of([*([t.InList(column, tuple(options))] if options else []), *zero_dates])


def _zero_dates(options: Sequence[Node]) -> list[t.Text]:
    """They are compared as text, since only MySQL can hold one and other engines would refuse the literal."""
    if not any(isinstance(option, t.Text) for option in options):
        return []
    return [t.Text("0000-00-00"), t.Text("0000-00-00 00:00:00")]


def _as_stored(literal: Node, subject: Subject) -> Node:
    """A typed 0.1 is not the 0.1 that a 4-byte float holds."""
    single = subject.table.column(subject.column.name).type.lower().startswith("float")
    if not (single and isinstance(literal, t.Number) and abs(float(literal.spelling)) < 1e38):
        return literal
    return t.Number(f"{array('f', [float(literal.spelling)])[0]:.17e}")
