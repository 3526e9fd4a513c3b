"""What the optimizer must know of a condition: whether an index can find its rows, and which index would."""

from dq_core.filters.partitions import searches
from dq_core.metrics.measures import Slice
from dq_core.sql import tree as t
from dq_core.sql.inspection import columns_in, has_subquery
from dq_core.sql.node import Node
from dq_core.sql.tables import ColumnFacts, Kind, TableFacts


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
    names = dict.fromkeys(column.name for part in rows.understood for column in columns_in(part) if not column.table)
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


def is_searched_exactly(condition: Node, table: TableFacts) -> bool:
    """Whether an index finds just the rows that meet the condition.

    A search first makes its value fit the column: it rounds 1.5 to 2, and cuts 'strasse', which equals 'straße'.
    """
    if has_subquery(condition):
        return False
    match condition:
        case t.Compare(_, t.Column() as column, value) | t.Compare(_, value, t.Column() as column):
            values: tuple[Node, ...] = (value,)
        case t.Between(t.Column() as column, low, high):
            values = (low, high)
        case t.InList(t.Column() as column, options):
            values = options
        case t.And(parts) | t.Or(parts):
            return all(is_searched_exactly(part, table) for part in parts)
        case _:
            return False
    is_equality = isinstance(condition, t.InList) or getattr(condition, "operator", "") == "="
    if table.column(column.name).type.startswith("enum(") and not is_equality:
        # An ENUM's index is not in the order of its text.
        return False
    holds_a_prefix = any(column.name in index.columns and not index.whole for index in table.indexes or ())
    return not holds_a_prefix and all(_fits(value, table.column(column.name)) for value in values)


def _fits(value: Node, column: ColumnFacts) -> bool:
    match value:
        case t.Number(spelling):
            return column.kind == Kind.INTEGER and "int" in column.type and spelling.isdecimal()
        case t.Moment(moment, kind):
            return column.kind == kind and kind != Kind.TIMESTAMP and not moment.microsecond
        case t.Text(text) if column.type.startswith("enum("):
            return bool(text) and "'" not in text and f"'{text}'" in column.type
        case t.Text(text):
            return column.kind == Kind.TEXT and len(text) <= (column.length or -1)
    return False
