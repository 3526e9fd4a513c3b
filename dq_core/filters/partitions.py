"""Which conditions let an engine skip partitions, or use an index."""

from collections.abc import Callable, Iterable

from dq_core.sql import tree as t
from dq_core.sql.inspection import columns_in
from dq_core.sql.node import Node
from dq_core.sql.tables import TableFacts

Partition = tuple[tuple[str, str], ...]


def prunes(condition: Node, table: TableFacts, alias: str | None = None) -> bool:
    """Whether a condition limits a query to some of the table's partitions.

    This is stricter than MaxCompute's own guard, which `dt IS NOT NULL` satisfies.
    """

    def of_keys(value: Node) -> bool:
        if isinstance(value, t.Column) and (value.name, value.table) == (table.partition_source, alias):
            return True
        columns = columns_in(value)
        return bool(columns) and all(each.name in table.partition_keys and each.table == alias for each in columns)

    return _restricts(condition, of_keys, table)


def searches(condition: Node, column: str, table: TableFacts) -> bool:
    """Whether an index that starts with `column` can find the rows."""
    return _restricts(condition, lambda value: isinstance(value, t.Column) and value.name == column, table)


def _restricts(condition: Node, is_key: Callable[[Node], bool], table: TableFacts) -> bool:
    """Whether a condition compares a key with constants, in each branch of every OR."""

    def against(value: Node, *others: Node) -> bool:
        return is_key(value) and all(_is_constant(other, table) for other in others)

    match condition:
        case t.And(parts):
            return any(_restricts(part, is_key, table) for part in parts)
        case t.Or(parts):
            return all(_restricts(part, is_key, table) for part in parts)
        case t.Compare(operator, left, right) if operator != "<>" and t.Text("") not in (left, right):
            return against(left, right) or against(right, left)
        case t.Between(value, low, high):
            return against(value, low, high)
        case t.InList(value, options):
            return against(value, *options)
        case t.InQuery(value, query):
            return against(value, query)
        case t.Like(value, t.Text(pattern)) if pattern[:1] not in "%_":
            return against(value)
    return False


def _is_constant(value: Node, table: TableFacts) -> bool:
    """Whether a value is the same for every row of the table."""
    if isinstance(value, t.Select | t.Union):
        return all(column.table != table.name.short for column in columns_in(value))
    return not isinstance(value, t.Column) and all(_is_constant(child, table) for child in value.children())


def pinned_partition(where: Iterable[Node], table: TableFacts) -> Partition:
    """The partition keys that `where` sets equal to one value each."""
    pinned = {}
    for part in where:
        match part:
            case (
                t.Compare("=", t.Column(name), value)
                | t.Compare("=", value, t.Column(name))
                | t.InList(t.Column(name), (value,))
            ):
                pinned[name] = value.value if isinstance(value, t.Text) else getattr(value, "spelling", None)
    return tuple((key, text) for key in table.partition_keys if (text := pinned.get(key)) is not None)
