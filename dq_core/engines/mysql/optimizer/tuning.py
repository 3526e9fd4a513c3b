"""Rewrites a statement by what the server tells of its tables, just before it runs. The answer stays the same."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dq_core.engines.mysql.connection import Connection
from dq_core.engines.mysql.optimizer import grouping, narrowing
from dq_core.engines.mysql.optimizer.references import ReferenceCopies
from dq_core.engines.mysql.optimizer.server import Server
from dq_core.sql import tree as t
from dq_core.sql.catalog import Catalog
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

    def tuned(self, query: t.Query) -> t.Query:
        """It follows FROM alone: a subquery anywhere else may be the user's, and correlated."""
        if isinstance(query, t.Union):
            return query.map(self.tuned)
        if not query.sources:
            return query
        # A table that is joined on is searched by its key.
        source, *joined = query.sources
        if not isinstance(source.table, TableName):
            inner = replace(source, table=self.tuned(source.table))
            return replace(query, sources=(inner, *joined), sorts=bool(query.group_by) and self._sorts_derived(query))
        table, write = self.catalog.describe(source.table), self.catalog.dialect.write
        understood = (*self.understood, *query.where)
        query = narrowing.Narrowing(query, understood, table, write).narrowed(self.connection) or query
        query = ReferenceCopies(query, self.connection, self.catalog).copied()
        if not query.group_by or grouping.arrives_in_order(table, query) or grouping.sums_floats(query):
            return query
        if any(not table.has(column.name) for key in query.group_by for column in t.columns_in(key)):
            # Grouped by one of its own items, as the windows of a backfill are.
            return query
        keys = tuple(column for key in query.group_by for column in t.columns_in(key))
        return replace(query, sorts=self.server.has_many_groups(table, keys, self.connection))

    def _sorts_derived(self, query: t.Select) -> bool:
        """We group a derived table only by a key, so it has about as many groups as rows."""
        reads = [(self.catalog.describe(name), each) for name, each in _table_reads(query)]
        return any(table.is_big for table, _ in reads) and all(
            grouping.can_sort_by(table, (column for key in each.group_by or each.items for column in t.columns_in(key)))
            for table, each in reads
        )


def _table_reads(query: t.Query) -> Iterator[tuple[TableName, t.Select]]:
    if isinstance(query, t.Union):
        yield from (*_table_reads(query.left), *_table_reads(query.right))
    elif isinstance(table := query.sources[0].table, TableName):
        yield table, query
    else:
        yield from _table_reads(table)
