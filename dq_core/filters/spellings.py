"""Tells which of the four spellings a filter has, and renders it for one base time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from dq_core.errors import Mistake, excerpt
from dq_core.filters import native
from dq_core.filters.portable import parse_condition
from dq_core.filters.variables import Scope, render
from dq_core.sql import tree as t
from dq_core.sql.node import Node
from dq_core.sql.scanner import STANDARD, VARIABLE, Lexicon, Token, code, first_look_alike, foreign_sign, joined
from dq_core.timevars.expressions import TimeVariable

_PREFIX = re.compile(r"\s*(query|partition)\s*:", re.IGNORECASE)
_PAIR = rf"\s*(`[^`]+`|\w+)\s*=\s*('[^']*'|\"[^\"]*\"|(?:{VARIABLE}|[\w.:+-])++)\s*"
_WALL_CLOCK = frozenset(
    "now curdate sysdate getdate current_date current_timestamp utc_date utc_timestamp today max_pt".split()
)


@dataclass(frozen=True, eq=False)
class Filter:
    """A filter at one base time. Its names are not yet looked up."""

    text: str
    # The conjuncts that hold no time variable, and those that do.
    fixed: tuple[Node, ...]
    moving: tuple[Node, ...]
    times: tuple[TimeVariable, ...]
    # All conjuncts, in the order typed.
    parts: tuple[Node, ...]
    # What could be understood of a `query:` filter. Never sent; it tells whether partitions are pruned.
    implied: tuple[Node, ...] = ()
    notes: tuple[str, ...] = ()


def read_filter(text: str, scope: Scope, lexicon: Lexicon) -> Filter:
    """`lexicon` is the engine's, and matters only after `query:`."""
    prefix = _PREFIX.match(text)
    body = text[prefix.end() :] if prefix else text
    if prefix and prefix[1].lower() == "query":
        return _native(body, scope, lexicon)
    if prefix or re.fullmatch(rf"{_PAIR}(?:/{_PAIR})+/?", text):
        return _path(body, scope)
    return read_condition(text, scope)


def read_condition(text: str, scope: Scope) -> Filter:
    tokens = _body(text, STANDARD, scope)
    if any(token.key == ";" for token in tokens):
        raise Mistake("it holds a second statement, after a semicolon.")
    if not code(tokens):
        raise Mistake("it is blank. Leave the key out to check every row.")
    parts = t.conjuncts(parse_condition(code(tokens)))
    moving = set(filter(_moves, parts))
    return Filter(
        joined(tokens),
        tuple(part for part in parts if part not in moving),
        tuple(part for part in parts if part in moving),
        _times(tokens),
        parts,
        notes=(*_notes(tokens), *_unbounded([part for part in parts if part in moving])),
    )


def _moves(node: Node) -> bool:
    return any(getattr(part, "moves", False) for part in node.walk())


def _unbounded(moving: list[Node]) -> Iterator[str]:
    """Other days' rows can stand in for a day that is missing."""
    if moving and all(
        isinstance(part, t.Compare) and part.operator[0] == ">" and _moves(part.right) for part in moving
    ):
        yield "the filter has no upper bound in time, so a retry or a backfill also checks later rows."
    if moving and all(isinstance(part, t.Or) and not all(map(_moves, part.parts)) for part in moving):
        yield "a part after OR has no time condition, so it selects other days too. AND binds tighter: add brackets."


def _body(text: str, lexicon: Lexicon, scope: Scope) -> list[Token]:
    tokens = native.trimmed(render(text, lexicon, scope))
    first = next(iter(code(tokens)), None)
    return tokens[tokens.index(first) + 1 :] if first and first.key == "where" else tokens


def _times(tokens: list[Token]) -> tuple[TimeVariable, ...]:
    return tuple(time for token in tokens for time in token.times)


def _notes(tokens: list[Token]) -> Iterator[str]:
    if any(sign.key in ("=", "<>", "!=") and value.key == "null" for sign, value in pairwise(code(tokens))):
        yield "a comparison with NULL is never true. Write IS NULL or IS NOT NULL."
    for name in sorted({token.key for token in tokens} & _WALL_CLOCK):
        yield (
            f"{name.upper()} does not follow the base time, so a retry or a backfill checks other rows. "
            "Use a time variable such as $[yyyy-mm-dd]."
        )


def _native(text: str, scope: Scope, lexicon: Lexicon) -> Filter:
    tokens = _body(text, lexicon, scope)
    native.check_condition(tokens, lexicon)
    whole = native.to_node(tokens, scope)
    pieces = native.conjuncts(tokens)
    moving = tuple(native.to_node(piece, scope) for piece in pieces if _times(piece))
    implied: list[Node] = []
    for piece in pieces:
        with suppress(Mistake):
            if _reads_as_standard(piece, lexicon):
                implied.extend(t.conjuncts(parse_condition(code(piece))))
    fixed = () if moving == (whole,) else (whole,)
    return Filter(joined(tokens), fixed, moving, _times(tokens), (whole,), tuple(implied), tuple(_notes(tokens)))


def _reads_as_standard(tokens: list[Token], lexicon: Lexicon) -> bool:
    """Whether our grammar would give these tokens the meaning that the engine does."""
    pipes = lexicon.pipes_may_mean_or and any(token.key == "||" for token in tokens)
    return not (pipes or "\\" in joined(tokens))


def _path(text: str, scope: Scope) -> Filter:
    if not re.fullmatch(rf"{_PAIR}(?:[/,]{_PAIR})*/?", text):
        sign = first_look_alike(text)
        raise Mistake(
            foreign_sign(sign) if sign else f'"{excerpt(text)}" is not a partition path like dt=$[yyyymmdd]/hh=$[hh24].'
        )
    conditions = []
    for key, value in re.findall(_PAIR, text):
        quoted = "'" + (value[1:-1] if value[0] in "'\"" else value).replace("'", "''") + "'"
        conditions.append(f"{key} = {quoted}")
    return read_condition(" AND ".join(conditions), scope)
