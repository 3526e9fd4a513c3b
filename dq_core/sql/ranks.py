"""Writes the neighbours of a percentile with window functions. All those of one value share one sort."""

from dataclasses import replace

from dq_core.sql import tree as t
from dq_core.sql.inspection import names_read
from dq_core.sql.node import Node
from dq_core.sql.tables import TableName


def with_ranks(query: t.Select) -> t.Select:
    """The same query, over a derived table that numbers each value's rows from the greatest down."""
    table = query.sources[0].table
    assert isinstance(table, TableName)
    numbers: dict[Node, int] = {}

    def picked(item: t.Item) -> t.Item:
        if not isinstance(item.value, t.Neighbour):
            return item
        return replace(item, value=_at_its_rank(item.value, numbers.setdefault(item.value.value, len(numbers))))

    outer = replace(query, items=tuple(map(picked, query.items)), sources=(), where=())
    names = names_read(replace(query, where=()), table.short)
    items = [t.Item(t.STAR)] if names is None else [t.Item(t.Column(name)) for name in names]
    for value, number in numbers.items():
        items.append(t.Item(t.RankOver(value, query.group_by), f"dq_rank_{number}"))
        items.append(t.Item(t.CountOver(query.group_by, value), f"dq_count_{number}"))
    ranked = t.Select(tuple(items), query.sources, query.where)
    return replace(outer, sources=(t.From(ranked, table.short),))


def _at_its_rank(neighbour: t.Neighbour, number: int) -> Node:
    """Picks the row at a percentile's rank.

    The percentile is where count - rank = share * (count - 1), with share = top / bottom.

    That is written as rank * bottom = count * (bottom - top) + top, so that nothing is rounded. Nor is anything
    negative, which matters since MySQL's ranks are unsigned.
    """
    top, bottom = neighbour.share.as_integer_ratio()
    rank = t.Arithmetic("*", t.Column(f"dq_rank_{number}"), t.Number(str(bottom)))
    scaled_count = t.Arithmetic("*", t.Column(f"dq_count_{number}"), t.Number(str(bottom - top)))
    wanted = t.Arithmetic("+", scaled_count, t.Number(str(top)))
    if neighbour.upper:
        return t.Call("MIN", (t.only_when(t.Compare("<=", rank, wanted), neighbour.value),))
    return t.Call("MAX", (t.only_when(t.Compare(">=", rank, wanted), neighbour.value),))
