"""Aggregates each shard by itself, and then adds the shards up. Only keys and percentiles need the rows together."""

from collections.abc import Sequence
from dataclasses import replace

from dq_core.metrics.measures import Aggregate
from dq_core.sql import tree as t
from dq_core.sql.inspection import columns_in, has_subquery
from dq_core.sql.node import Node
from dq_core.sql.shards import Shards, bit_of
from dq_core.sql.tables import Kind

# How each function's values for the shards give its value for them all.
_COMBINED_BY = {"COUNT": "SUM", "SUM": "SUM", "MIN": "MIN", "MAX": "MAX", "SHARDS": "SUM"}


def adds_up(measure: Aggregate) -> bool:
    return measure.function in _COMBINED_BY and not any(map(has_subquery, measure.when))


def shard_by_shard(query: t.Select, shards: Shards, measures: Sequence[Aggregate]) -> t.Select:
    """The same result as `query`, whose items are its keys and then the measures."""
    width = len(query.items) - len(measures)
    cells = [t.Column(f"dq_part_{number}") for number in range(len(query.items))]
    selects = []
    for position, member in enumerate(shards.members):
        values = [item.value for item in query.items]
        for number, measure in enumerate(measures, width):
            if measure.function == "SHARDS":
                values[number] = _bit_if_any_row(values[number], position)
        items = tuple(t.Item(value, cell.name) for value, cell in zip(values, cells, strict=True))
        # Only a subquery needs the alias, to name the checked table.
        alias = shards.short if has_subquery(query) else None
        selects.append(replace(query, items=items, sources=(t.From(member, alias),)))
    totals = [*cells[:width], *map(_combined, measures, cells[width:])]
    items = tuple(t.Item(total, item.alias) for total, item in zip(totals, query.items, strict=True))
    return replace(t.select(*items, source=t.UnionAll(tuple(selects))), group_by=tuple(cells[:width]))


def _bit_if_any_row(sum_of_bits: Node, position: int) -> Node:
    case = next((node for node in sum_of_bits.walk() if isinstance(node, t.Case)), None)
    rows = t.Call("COUNT", (t.only_when(case.branches[0].condition, t.ONE),)) if case else t.COUNT_ALL
    bit = bit_of(position, columns_in(sum_of_bits)[-1])
    return t.Case((t.When(t.Compare(">", rows, t.ZERO), bit),), t.ZERO)


def _combined(measure: Aggregate, cell: t.Column) -> Node:
    of_floats = any(isinstance(of, t.AsNumber) and of.value.kind in (Kind.FLOAT, Kind.DOUBLE) for of in measure.of)
    # Marked as a float, for an engine that must take care of NaN.
    value = t.AsNumber(replace(cell, kind=Kind.DOUBLE)) if of_floats else cell
    return t.Call(_COMBINED_BY[measure.function], (value,))
