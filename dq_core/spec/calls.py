"""Reads a metric with its arguments, such as `max(amount / qty, group_by=HOUR(ts))`."""

import re
from dataclasses import dataclass

from dq_core.errors import Mistake, excerpt
from dq_core.sql.tables import unquote_name

_NAME = r"(?:`(?:[^`]|``)+`|\w+)"
_DOTTED = rf"{_NAME}(?:\.{_NAME})?"
QUOTED = r"`[^`]*`|'[^']*'|\"[^\"]*\""
_PIECE = re.compile(rf"{QUOTED}|\bgroup_by ?= ?|.", re.IGNORECASE)
_QUALIFIER = re.compile(rf"(?<![\w.])(`[^`]+`|[^\W\d]\w*)\.(?={_NAME})|{QUOTED}")
_OF_METRICS = ("diff", "diff_percent", "ratio")


class ExpressionText(str):
    """An expression, where a plain `str` is the name of a column."""

    __slots__ = ()


@dataclass(frozen=True)
class MetricCall:
    """A metric as typed, such as `missing_count(id)`. `dataset` is the prefix in `other.row_count`."""

    name: str
    columns: tuple[str, ...] = ()
    group_by: tuple[str, ...] = ()
    dataset: str | None = None
    # The metrics inside diff(...) or ratio(...).
    parts: tuple["MetricCall", ...] = ()
    # The second argument of percentile(...).
    share: str | None = None


def read_call(text: str) -> tuple[MetricCall, str]:
    """Reads the metric at the start of the text. Returns it and the rest."""
    head = re.match(rf"({_DOTTED})( ?\()?", text)
    if not head:
        raise _unreadable(text)
    prefix, name = _split(head[1])
    if not head[2]:
        return MetricCall(name, dataset=prefix), text[head.end() :].strip()
    arguments, groups, rest = _arguments(text, head.end())
    if rest.startswith("("):
        raise _unreadable(text)
    group_by = tuple(map(_column, groups))
    if name.lower() in _OF_METRICS:
        return MetricCall(name.lower(), (), group_by, prefix, tuple(map(_whole_call, arguments))), rest
    share = arguments.pop() if name.lower() == "percentile" and len(arguments) > 1 else None
    columns = [_column_of_dataset(each) for each in arguments if arguments != ["*"]]
    datasets = {dataset for named, _ in columns for dataset in named or [prefix]}
    if prefix or not columns:
        datasets.add(prefix)
    if len(datasets) > 1:
        raise Mistake(f"the columns of {name} must all belong to one dataset.")
    return MetricCall(name, tuple(column for _, column in columns), group_by, datasets.pop(), share=share), rest


def _whole_call(text: str) -> MetricCall:
    call, rest = read_call(text)
    if rest:
        raise _unreadable(text)
    return call


def _arguments(text: str, start: int) -> tuple[list[str], list[str], str]:
    """Splits a call from just inside its bracket.

    It gives the arguments, those after `group_by=`, and the text after the bracket closes.
    """
    # The arguments, and then any groups.
    lists = [[""]]
    depth = 0
    for piece in _PIECE.finditer(text, start):
        sign, current = piece[0], lists[-1]
        if depth == 0 and sign == ")":
            arguments, *groups = ([each.strip() for each in listed] for listed in lists)
            # As in row_count(), or before group_by.
            if not arguments[-1] and (groups or len(arguments) == 1):
                arguments.pop()
            by = groups[0] if groups else []
            if not all([*arguments, *by]):
                break
            return arguments, by, text[piece.end() :].strip()
        if depth == 0 and sign == ",":
            current.append("")
        elif depth == 0 and len(lists) == 1 and sign.lower().startswith("group_by"):
            lists.append([""])
        elif depth == 0 and len(lists) == 2 and (sign == "]" or (sign == "[" and not current[-1].strip())):
            # The brackets of group_by=[a, b] change nothing.
            continue
        else:
            depth += {"(": 1, "[": 1, ")": -1, "]": -1}.get(sign, 0)
            current[-1] += sign
    raise _unreadable(text)


def _column(text: str) -> str:
    return unquote_name(text) if re.fullmatch(_NAME, text) else ExpressionText(text)


def _column_of_dataset(text: str) -> tuple[list[str | None], str]:
    """The datasets that an argument names, as in `other.amount`, and its column or expression."""
    if re.fullmatch(_DOTTED, text) and not re.fullmatch(r"[0-9]+\.[0-9]+", text):
        prefix, name = _split(text)
        return [prefix] if prefix else [], name
    return [unquote_name(found[1]) for found in _QUALIFIER.finditer(text) if found[1]], ExpressionText(text)


def _split(dotted: str) -> tuple[str | None, str]:
    """Splits `dataset.name` in two. The dataset is None if there is no dot."""
    *prefix, name = map(unquote_name, re.findall(_NAME, dotted))
    return (prefix[0] if prefix else None), name


def _unreadable(text: str) -> Mistake:
    return Mistake(
        f'cannot read "{excerpt(text)}". Expected a metric and a threshold, like "missing_count(id) = 0", '
        "with backticks around a column whose name has signs."
    )
