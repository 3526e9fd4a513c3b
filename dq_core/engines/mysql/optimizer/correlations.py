"""Writes a user's correlated EXISTS as a search in a derived table of keys, which references.py can have copied."""

from dataclasses import replace

from dq_core.engines.mysql.optimizer.varying import may_vary
from dq_core.sql import tree as t
from dq_core.sql.inspection import columns_in
from dq_core.sql.node import Node
from dq_core.sql.tables import Kind, TableName

# Kinds that a copy holds exactly, and compares as the table does.
_KEY_KINDS = frozenset({Kind.TEXT, Kind.INTEGER, Kind.DECIMAL, Kind.DATE, Kind.DATETIME})


def as_reference(exists: t.Exists, checked: TableName) -> t.Exists | None:
    """Rewrites an EXISTS as a search for keys.

    It gives None unless the subquery reads one table, and is tied to the checked row by equalities of columns alone.
    """
    query = exists.query
    if not (isinstance(query, t.Select) and _is_a_plain_search(query)):
        return None
    [source] = query.sources
    pairs: list[tuple[t.Column, t.Column]] = []
    own_conditions = []
    for part in t.conjuncts(t.all_of(query.where)):
        if pair := _equal_columns(part, checked.short, source.alias):
            pairs.append(pair)
        elif _reads_only(part, source.alias):
            own_conditions.append(part)
        else:
            return None
    if not pairs:
        return None
    items = tuple(t.Item(theirs, f"key_{number}") for number, (_, theirs) in enumerate(pairs))
    keys = t.Select(items, (source,), tuple(own_conditions))
    matches = [
        t.Compare("=", mine, t.Column(f"key_{number}", theirs.kind, "dq_rows"))
        for number, (mine, theirs) in enumerate(pairs)
    ]
    return t.Exists(t.select(t.ONE, source=keys, where=matches), reference=True)


def _is_a_plain_search(query: t.Select) -> bool:
    # An aggregate among the items would give a row even where none matches.
    lists_rows = all(isinstance(item.value, t.Number | t.Text | t.Word | t.Column) for item in query.items)
    reads_one_table = len(query.sources) == 1 and isinstance(query.sources[0].table, TableName)
    bare = t.Select(query.items, query.sources, query.where)
    return lists_rows and reads_one_table and replace(query, distinct=False) == bare


def _equal_columns(condition: Node, outer: str, inner: str | None) -> tuple[t.Column, t.Column] | None:
    """The checked table's column and the subquery's, if the condition says that they are equal."""
    match condition:
        case t.Compare("=", t.Column() as left, t.Column() as right) if left.kind == right.kind:
            for mine, theirs in ((left, right), (right, left)):
                if (mine.table, theirs.table) == (outer, inner) and mine.kind in _KEY_KINDS:
                    return mine, theirs
    return None


def _reads_only(condition: Node, alias: str | None) -> bool:
    """Whether it depends on nothing but a row of the table with this alias."""
    if may_vary(condition) or any(isinstance(node, t.Select | t.Native) for node in condition.walk()):
        return False
    return all(column.table == alias for column in columns_in(condition))
