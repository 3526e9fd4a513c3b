"""Chooses how the server finds groups.

It keeps them in a temporary table, which is ten times slower than sorting once it has spilt to disk.
"""

import re
from collections.abc import Iterable

from dq_core.sql import tree as t
from dq_core.sql.tables import ColumnFacts, Kind, TableFacts

SAMPLE_ROWS, MANY_IN_SAMPLE = 10_000, 2_500
# Sorted groups are told apart by max_sort_length bytes of each value, and 15 keys must fit the sort buffer.
_LONGEST_VALUE, _LONGEST_KEY = 2_000, 6_000
_SHORT_TYPES = re.compile("(tiny|small|medium|big)?int|decimal|float|double|bit|date|time|year|enum|set|uuid")


def can_sort_by(table: TableFacts, columns: Iterable[t.Column]) -> bool:
    keys = [table.column(column.name) for column in columns]
    return all(map(_sorts_as_it_groups, keys)) and sum(key.length or 0 for key in keys) <= _LONGEST_KEY


def _sorts_as_it_groups(column: ColumnFacts) -> bool:
    # MariaDB pads a sort key with zeros, so that 'a' and 'a\0' tie. An ENUM's '' reads as its invalid value does.
    if "nopad" in (column.collation or "") or "''" in column.type:
        return False
    return column.length <= _LONGEST_VALUE if column.length else bool(_SHORT_TYPES.match(column.type))


def sums_floats(query: t.Select) -> bool:
    """Whether the query adds floats. Sorting would add them in another order, and so round otherwise."""
    return any(
        isinstance(node, t.AsNumber) and node.summed and node.value.kind in (Kind.FLOAT, Kind.DOUBLE)
        for node in query.walk()
    )


def arrives_in_order(table: TableFacts, query: t.Select) -> bool:
    """Whether an index gives the rows group by group, so that there is nothing to sort."""
    first = query.group_by[0]
    return any(
        isinstance(first, t.Column) and index.columns[0] == first.name and (index.name == "PRIMARY" or not query.where)
        for index in table.indexes or ()
    )
