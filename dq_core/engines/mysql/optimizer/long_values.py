"""Has the server cut the long values in failed rows, since only their start is ever shown."""

import re
from dataclasses import replace

from dq_core import limits
from dq_core.sql import tree as t
from dq_core.sql.catalog import Catalog
from dq_core.sql.tables import TableFacts, TableName

_LONG_TYPES = re.compile(r"(medium|long)?(text|blob)|json")


def with_long_values_cut(query: t.Select, catalog: Catalog) -> t.Select:
    found = _listed_columns(query, catalog)
    if not found:
        return query
    table, names = found
    long = {name for name in names if table.has(name) and _LONG_TYPES.match(table.column(name).type)}
    if not long:
        return query
    # One more than is shown, so that the value is still marked as cut.
    most = t.Number(str(limits.OFFENDING_CELL_CHARACTERS + 1))
    items = (
        t.Item(t.Call("LEFT", (t.Column(name), most)), name) if name in long else t.Item(t.Column(name))
        for name in names
    )
    return replace(query, items=tuple(items))


def _listed_columns(query: t.Select, catalog: Catalog) -> tuple[TableFacts, list[str]] | None:
    """The table whose rows the query lists, and the names of the query's columns. None for any other query."""
    if len(query.sources) != 1 or query.group_by:
        return None
    source = query.sources[0].table
    if isinstance(source, TableName):
        table = catalog.describe(source)
        everything = [column.name for column in table.columns or () if not column.invisible]
    elif isinstance(source, t.Select) and (inner := _listed_columns(source, catalog)):
        table, everything = inner
    else:
        return None
    names: list[str] = []
    for item in query.items:
        if item.value == t.STAR:
            names += everything
        elif isinstance(item.value, t.Column) and not item.alias:
            names.append(item.value.name)
        elif isinstance(item.value, t.CountOver) and item.alias and query.limit is None:
            names.append(item.alias)
        else:
            return None
    return table, names
