"""Has the server copy a reference's keys, where that beats searching the table itself.

With no index that serves, it would read the whole referenced table again for each checked row. A derived table that
it cannot merge is read once instead, and indexed by the server itself.
"""

from dataclasses import dataclass, replace
from typing import Any

from dq_core.engines.mysql.connection import NO_LIMIT, Connection
from dq_core.sql import tree as t
from dq_core.sql.catalog import Catalog
from dq_core.sql.node import Node
from dq_core.sql.tables import ColumnFacts, Kind, TableName

# A search that reads no more rows than this for each checked row is as good as one by an index.
_FEW_ROWS = 20
# So many numbers fit the server's default 16 MB for a table in memory, where a search takes half the time.
_FIT_IN_MEMORY = 350_000


@dataclass(frozen=True)
class References:
    # One that reads the checked table.
    query: t.Select
    connection: Connection
    catalog: Catalog

    def copied(self) -> t.Select:
        refers = any(isinstance(node, t.Exists) and node.reference for node in self.query.walk())
        return self.query.map(self._rewritten) if refers else self.query

    def _rewritten(self, node: Node) -> Node:
        if not (isinstance(node, t.Exists) and node.reference):
            return node.map(self._rewritten)
        search = node.query
        assert isinstance(search, t.Select)
        [source] = search.sources
        assert isinstance(source.table, t.Select)
        if self._has_index(search) and not self._is_small(search, source.table):
            return node
        items, matches = [], []
        for item, match in zip(source.table.items, search.where, strict=True):
            assert isinstance(match, t.Compare)
            [key] = t.columns_in(match.right)
            items.append(replace(item, value=self._as_compared(item.value, match.left, key, source)))
            matches.append(replace(match, right=key))
        # Unlike DISTINCT, a LIMIT stops the merging and leaves every row as it is.
        keys = replace(source.table, items=tuple(items), limit=NO_LIMIT)
        return t.Exists(replace(search, sources=(replace(source, table=keys),), where=tuple(matches)))

    def _has_index(self, search: t.Select) -> bool:
        def searched_keys(step: dict[str, Any]) -> int:
            return sum(value != "const" for value in (step["ref"] or "const").split(","))

        _, *steps = self.connection.explain(self._write(t.Select((t.Item(t.Exists(search)),), self.query.sources)))
        whole_key = any(searched_keys(step) >= len(search.where) for step in steps)
        return whole_key or all(float(step["rows"] or 0) <= _FEW_ROWS for step in steps)

    def _is_small(self, search: t.Select, keys: t.Select) -> bool:
        if len(keys.items) > 1 or any(column.kind != Kind.INTEGER for column in t.columns_in(search.where[0])):
            return False
        plain = tuple(part for part in self.query.where if not t.has_subquery(part))
        checked = self.connection.expected_rows(self._write(t.Select((t.Item(t.ONE),), self.query.sources, plain)))
        rows = sum(float(step["rows"] or 0) for step in self.connection.explain(self._write(keys)))
        return _FEW_ROWS < rows <= min(checked, _FIT_IN_MEMORY)

    def _as_compared(self, value: Node, mine: Node, key: t.Column, source: t.Source) -> Node:
        """An index serves only in the collation that the comparison has."""
        assert isinstance(source.table, t.Select)
        columns = [self._column(self.query, mine), self._column(source.table, value)]
        # MariaDB's UUID and INET6 read as text, but have no collation and compare as themselves.
        if {bool(column.collation) for column in columns if column.kind == Kind.TEXT} != {True}:
            return value
        both = t.Concat((t.Call("MAX", (mine,)), t.Call("MAX", (key,))))
        items = tuple(t.Item(t.Call(name, (both,))) for name in ("CHARSET", "COLLATION"))
        asked = t.Select(items, (*self.query.sources, source), (t.NEVER,))
        [(charset, collation)] = self.connection.fetch(self._write(asked))
        converted = t.Call("CONVERT", (t.Phrase((value, t.Word("USING"), t.Column(charset))),))
        return t.Phrase((converted, t.Word("COLLATE"), t.Column(collation)))

    def _column(self, query: t.Select, value: Node) -> ColumnFacts:
        table, [column] = query.sources[0].table, t.columns_in(value)
        assert isinstance(table, TableName)
        return self.catalog.describe(table).column(column.name)

    def _write(self, node: Node) -> str:
        return self.catalog.dialect.write(node)
