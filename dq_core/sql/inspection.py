"""Tells what a tree holds: its columns, its subqueries, and its calls of random functions."""

from dq_core.sql import tree as t
from dq_core.sql.node import Node, kept

# SAMPLE is MaxCompute's.
_RANDOM_FUNCTIONS = frozenset({"rand", "random", "sample"})


@kept
def has_subquery(node: Node) -> bool:
    return any(
        isinstance(part, t.Select) or (isinstance(part, t.Native) and "select" in part.words) for part in node.walk()
    )


@kept
def is_random(node: Node) -> bool:
    """Whether it calls a function that draws at random, as a filter does to take a sample."""
    return any(
        (isinstance(part, t.Call) and part.name.lower() in _RANDOM_FUNCTIONS)
        or (isinstance(part, t.Native) and not part.calls.isdisjoint(_RANDOM_FUNCTIONS))
        for part in node.walk()
    )


@kept
def native_words(node: Node) -> frozenset[str]:
    return frozenset(word for part in node.walk() if isinstance(part, t.Native) for word in part.words)


def columns_in(node: Node) -> list[t.Column]:
    return [part for part in node.walk() if isinstance(part, t.Column)]


def column_names_in(node: Node) -> set[str]:
    """The names of the columns that a node may read, in lower case. Any word of native SQL may be one."""
    return {column.name.lower() for column in columns_in(node)} | native_words(node)


def names_read(query: t.Select, table: str) -> list[str] | None:
    """The columns that a query reads of its own table, which its subqueries call `table`. None for all of them."""
    if any(item.value == t.STAR for item in query.items):
        return None
    names: dict[str, None] = {}
    waiting = [(child, False) for child in query.children()]
    while waiting:
        node, is_in_subquery = waiting.pop()
        if isinstance(node, t.Column) and (node.table == table or not (node.table or is_in_subquery)):
            names[node.name] = None
        elif isinstance(node, t.Native) and not is_in_subquery:
            if node.columns is None:
                return None
            names |= dict.fromkeys(node.columns)
        waiting += [(child, is_in_subquery or isinstance(node, t.Select)) for child in node.children()]
    return sorted(names)
