"""Rewrites a statement by what the server tells of its tables, just before it runs. The answer stays the same."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dq_core.engines.mysql.connection import Connection
from dq_core.engines.mysql.optimizer import grouping, narrowing
from dq_core.engines.mysql.optimizer.percentiles import by_offset
from dq_core.engines.mysql.optimizer.references import ReferenceCopies
from dq_core.engines.mysql.optimizer.server import Server
from dq_core.sql import tree as t
from dq_core.sql.catalog import Catalog
from dq_core.sql.inspection import columns_in
from dq_core.sql.node import Node
from dq_core.sql.tables import TableName


@dataclass(frozen=True)
class Tuning:
    server: Server
    connection: Connection
    understood: tuple[Node, ...]

    @property
    def catalog(self) -> Catalog:
        return self.server.catalog

    def tuned(self, query: "t.Query | t.UnionAll") -> "t.Query | t.UnionAll":
        """Tunes the query and the queries in its FROM. A subquery anywhere else may be the user's, and correlated."""
        return self._tuned_select(query) if isinstance(query, t.Select) else query.map(self.tuned)

    def _tuned_select(self, query: t.Select) -> t.Select:
        if not query.sources:
            return query
        # A table that is joined on is searched by its key.
        source, *joined = query.sources
        if not isinstance(source.table, TableName):
            inner = replace(source, table=self.tuned(source.table))
            return replace(query, sources=(inner, *joined), sorts=bool(query.group_by) and self._sorts_derived(query))
        if source.alias:
            # A shard whose subquery names it by that alias, which a rewrite would drop.
            return query
        table, write = self.catalog.describe(source.table), self.catalog.dialect.write
        understood = (*self.understood, *query.where)
        query = narrowing.Narrowing(query, understood, table, write).narrowed(self.connection) or query
        query = ReferenceCopies(query, self.connection, self.catalog).copied()
        if skipping := by_offset(query, table, self.connection, self.catalog.dialect):
            return skipping
        if any(isinstance(node, t.Expression | t.Neighbour) for node in query.walk()):
            return query
        if not query.group_by or grouping.arrives_in_order(table, query) or grouping.sums_floats(query):
            return query
        if any(not table.has(column.name) for key in query.group_by for column in columns_in(key)):
            # Grouped by one of its own items, as the windows of a backfill are.
            return query
        keys = tuple(column for key in query.group_by for column in columns_in(key))
        return replace(query, sorts=self.server.has_many_groups(table, keys, self.connection))

    def _sorts_derived(self, query: t.Select) -> bool:
        """Whether a derived table should be grouped by sorting.

        We group one only by a key, so it has about as many groups as rows.
        """
        if isinstance(query.sources[0].table, t.UnionAll):
            return False
        reads = [(self.catalog.describe(name), each) for name, each in _table_reads(query)]
        return any(table.is_big for table, _ in reads) and all(
            grouping.can_sort_by(table, (column for key in each.group_by or each.items for column in columns_in(key)))
            for table, each in reads
        )


def _table_reads(query: t.Query | t.UnionAll) -> Iterator[tuple[TableName, t.Select]]:
    if isinstance(query, t.Union):
        yield from (*_table_reads(query.left), *_table_reads(query.right))
    elif isinstance(query, t.UnionAll):
        yield from (read for part in query.parts for read in _table_reads(part))
    elif isinstance(table := query.sources[0].table, TableName):
        yield table, query
    else:
        yield from _table_reads(table)
