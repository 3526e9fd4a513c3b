"""Which conditions let an engine skip partitions, or use an index."""

from collections.abc import Callable, Iterable

from dq_core.sql import tree as t
from dq_core.sql.node import Node
from dq_core.sql.tables import TableFacts

Partition = tuple[tuple[str, str], ...]


def prunes(condition: Node, table: TableFacts) -> bool:
    """Stricter than MaxCompute's own guard, which `dt IS NOT NULL` satisfies."""

    def of_keys(value: Node) -> bool:
        names = {column.name for column in t.columns_in(value)}
        return bool(names) and names <= set(table.partition_keys)

    return _restricts(condition, of_keys, table)


def searches(condition: Node, column: str, table: TableFacts) -> bool:
    """Whether an index that starts with `column` can find the rows."""
    return _restricts(condition, lambda value: isinstance(value, t.Column) and value.name == column, table)


def _restricts(condition: Node, is_key: Callable[[Node], bool], table: TableFacts) -> bool:
    def against(value: Node, *others: Node) -> bool:
        own = (None, table.name.short)
        return is_key(value) and not any(column.table in own for other in others for column in t.columns_in(other))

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


def pinned_partition(where: Iterable[Node], table: TableFacts) -> Partition:
    """The partition keys that `where` sets equal to one value each."""
    pinned = {
        part.left.name: part.right.value if isinstance(part.right, t.Text) else part.right.spelling
        for part in where
        if isinstance(part, t.Compare) and part.operator == "="
        if isinstance(part.left, t.Column) and isinstance(part.right, t.Text | t.Number)
    }
    return tuple((key, pinned[key]) for key in table.partition_keys if key in pinned)
