"""Spells out MySQL's rule that IS NULL also finds the zero dates of a NOT NULL column.

The server applies it only in a WHERE, and MySQL 8 not through a view. A user's own condition may end up in a CASE,
so the test is written out, and then finds the same rows everywhere.
"""

from collections.abc import Collection, Iterator

from dq_core.filters.native import with_depth
from dq_core.sql.scanner import Token, code
from dq_core.sql.tables import unquote_name

_CONNECTIVES = frozenset({"and", "or", "&", "||"})


def with_zero_dates(tokens: list[Token], columns: Collection[str], *, negated: bool) -> str:
    """The condition's text. `columns` are in lower case; `negated` says that it will stand under a NOT."""
    return "".join(_condition(tokens, columns, negated))


def _condition(tokens: list[Token], columns: Collection[str], negated: bool) -> Iterator[str]:
    """Rewrites each part between the outermost ANDs and ORs."""
    start = 0
    for position, (token, depth) in enumerate(with_depth(tokens)):
        if depth == 0 and token.key in _CONNECTIVES:
            yield from _part(tokens[start:position], columns, negated)
            yield token.text
            start = position + 1
    yield from _part(tokens[start:], columns, negated)


def _part(tokens: list[Token], columns: Collection[str], negated: bool) -> Iterator[str]:
    places = [position for position, token in enumerate(tokens) if token.kind not in ("space", "comment")]
    words = code(tokens)
    if not words:
        yield _text(tokens)
        return
    first, last = places[0], places[-1]
    if words[0].key == "not" or (words[0].key == "!" and _is_bracketed(words[1:])):
        yield _text(tokens[: first + 1])
        yield from _part(tokens[first + 1 :], columns, not negated)
    elif _is_bracketed(words) and words[1].key not in ("select", "with"):
        yield _text(tokens[: first + 1])
        yield from _condition(tokens[first + 1 : last], columns, negated)
        yield _text(tokens[last:])
    elif column := _tested_column(words, columns, negated):
        zero = f"AND {column} <> '0000-00-00'" if negated else f"OR {column} = '0000-00-00'"
        yield f"{_text(tokens[:first])}({_text(tokens[first : last + 1])} {zero}){_text(tokens[last + 1 :])}"
    else:
        yield _text(tokens)


def _is_bracketed(words: list[Token]) -> bool:
    """Whether the first bracket closes only at the end."""
    depth = 0
    for position, token in enumerate(words):
        depth += (token.key == "(") - (token.key == ")")
        if depth == 0:
            return 0 < position == len(words) - 1
    return False


def _tested_column(words: list[Token], columns: Collection[str], negated: bool) -> str | None:
    """The column of `c IS NULL` or `ISNULL(c)`. Under a NOT, that of `c IS NOT NULL`, which is then the same."""
    ending = ["is", "not", "null"] if negated else ["is", "null"]
    if [token.key for token in words[-len(ending) :]] == ending:
        value = words[: -len(ending)]
    elif words[0].key == "isnull" and not negated:
        value = words[1:]
    else:
        return None
    while _is_bracketed(value):
        value = value[1:-1]
    is_name = len(value) % 2 == 1 and all(token.key == "." for token in value[1::2])
    return _text(value) if is_name and unquote_name(value[-1].text).lower() in columns else None


def _text(tokens: list[Token]) -> str:
    return "".join(token.text for token in tokens)
