"""Which conditions let an engine skip partitions."""

from collections.abc import Iterable

from dq_core.sql import tree as t
from dq_core.sql.node import Node
from dq_core.sql.tables import TableFacts

Partition = tuple[tuple[str, str], ...]


def prunes(condition: Node, table: TableFacts) -> bool:
    """Stricter than MaxCompute's own guard, which `dt IS NOT NULL` satisfies."""
    match condition:
        case t.And(parts):
            return any(prunes(part, table) for part in parts)
        case t.Or(parts):
            return all(prunes(part, table) for part in parts)
        case t.Compare(operator, left, right) if operator != "<>" and t.Text("") not in (left, right):
            return _restricts(left, [right], table) or _restricts(right, [left], table)
        case t.Between(value, low, high):
            return _restricts(value, [low, high], table)
        case t.InList(value, options):
            return _restricts(value, options, table)
        case t.InQuery(value, query):
            return _restricts(value, [query], table)
        case t.Like(value, t.Text(pattern)) if pattern[:1] not in "%_":
            return _restricts(value, [], table)
    return False


def _restricts(value: Node, others: Iterable[Node], table: TableFacts) -> bool:
    names = {column.name for column in t.columns_in(value)}
    own = (None, table.name.short)
    constant = not any(column.table in own for other in others for column in t.columns_in(other))
    return bool(names) and names <= set(table.partition_keys) and constant


def pinned_partition(where: Iterable[Node], table: TableFacts) -> Partition:
    """The partition keys that `where` sets equal to one value each."""
    pinned = {
        part.left.name: part.right.value if isinstance(part.right, t.Text) else part.right.spelling
        for part in where
        if isinstance(part, t.Compare) and part.operator == "="
        if isinstance(part.left, t.Column) and isinstance(part.right, t.Text | t.Number)
    }
    return tuple((key, pinned[key]) for key in table.partition_keys if key in pinned)
