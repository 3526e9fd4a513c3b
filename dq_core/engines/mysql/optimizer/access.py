"""Whether an index can find a slice's rows, and which index would."""

from dq_core.filters.partitions import searches
from dq_core.metrics.measures import Slice
from dq_core.sql import tree as t
from dq_core.sql.node import Node
from dq_core.sql.tables import TableFacts


def facts_of(rows: Slice) -> TableFacts:
    return rows.source.describe(rows.table)


def is_indexed(rows: Slice) -> bool:
    table = facts_of(rows)
    return table.partitioned or any(searches_an_index(part, table) for part in rows.understood)


def searches_an_index(condition: Node, table: TableFacts) -> bool:
    return any(searches(condition, index.columns[0], table) for index in table.indexes or ())


def index_advice(rows: Slice) -> str | None:
    table = facts_of(rows)
    if table.indexes is None or not rows.where or is_indexed(rows):
        return None
    told = f"the filter reads all of {table.name}" + (f", about {table.rows:,} rows" if table.rows else "")
    names = dict.fromkeys(column.name for part in rows.understood for column in t.columns_in(part) if not column.table)
    # An index on such a column would not be used.
    names = {name: None for name in names if not (table.has(name) and table.column(name).follows_zone)}
    searched = {name: [part for part in rows.understood if searches(part, name, table)] for name in names}
    equal = [name for name, parts in searched.items() if any(getattr(part, "operator", "") == "=" for part in parts)]
    # An index serves equalities, and then one range.
    columns = [*equal, *[name for name, parts in searched.items() if parts and name not in equal][:1]]
    if not columns:
        return f"{told}, and no index could serve it. Compare an indexed column, by itself, with a constant."
    write = rows.source.dialect.write
    listed = ", ".join(write(t.Column(name)) for name in columns)
    return f"{told}. This index would help: ALTER TABLE {write(table.name)} ADD INDEX ({listed})"
