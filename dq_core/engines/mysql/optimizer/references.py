"""Has the server copy a reference's keys, where that beats searching the table itself.

With no index that serves, it would read the whole referenced table again for each checked row. A derived table that
it cannot merge is read once instead, and indexed by the server itself.
"""

from dataclasses import dataclass, replace
from typing import Any

from dq_core.engines.mysql.connection import Connection
from dq_core.engines.mysql.optimizer.correlations import as_reference
from dq_core.engines.mysql.set_up import NO_LIMIT
from dq_core.sql import tree as t
from dq_core.sql.catalog import Catalog
from dq_core.sql.inspection import columns_in, has_subquery
from dq_core.sql.node import Node
from dq_core.sql.tables import ColumnFacts, Kind, TableName

# Copying a row into an indexed table on disk takes about as long as reading this many.
COPY_COST = 40
# This many numbers fit the server's default 16 MB for a table in memory, where a search takes half the time.
_FIT_IN_MEMORY = 350_000


@dataclass(frozen=True)
class ReferenceCopies:
    # One that reads the checked table.
    query: t.Select
    connection: Connection
    catalog: Catalog

    def copied(self) -> t.Select:
        has_search = any(isinstance(node, t.Exists) for node in self.query.walk())
        return self.query.map(self._rewritten) if has_search else self.query

    def _rewritten(self, node: Node) -> Node:
        if isinstance(node, t.Exists):
            checked = self.query.sources[0].table
            assert isinstance(checked, TableName)
            reference = node if node.reference else as_reference(node, checked)
            return (reference and self._with_copy(reference)) or node
        # A search inside another subquery may be tied to that one's rows.
        return node if isinstance(node, t.Select) else node.map(self._rewritten)

    def _with_copy(self, node: t.Exists) -> t.Exists | None:
        search = node.query
        assert isinstance(search, t.Select)
        [source] = search.sources
        assert isinstance(source.table, t.Select)
        if not self._copying_pays(search, source.table):
            return None
        if any(isinstance(part, t.Expression) for part in search.walk()):
            # An expression has no declared length or collation to fit the copy to. The server fits it if it can.
            return t.Exists(replace(search, sources=(replace(source, table=replace(source.table, limit=NO_LIMIT)),)))
        items, matches = [], []
        for item, match in zip(source.table.items, search.where, strict=True):
            assert isinstance(match, t.Compare)
            [key] = columns_in(match.right)
            own, theirs = self._column(self.query, match.left), self._column(source.table, item.value)
            if own.type.endswith("text") and theirs.length:
                # No copy is wide enough for every TEXT value that may equal one of its keys.
                return None
            items.append(replace(item, value=self._as_compared(item.value, match.left, key, source)))
            matches.append(replace(match, right=key))
        # Unlike DISTINCT, a LIMIT stops the merging and leaves every row as it is.
        keys = replace(source.table, items=tuple(items), limit=NO_LIMIT)
        return t.Exists(replace(search, sources=(replace(source, table=keys),), where=tuple(matches)))

    def _copying_pays(self, search: t.Select, keys: t.Select) -> bool:
        plain = tuple(part for part in self.query.where if not has_subquery(part))
        checked = self.connection.expected_rows(self._write(t.Select((t.Item(t.ONE),), self.query.sources, plain)))
        copied = _rows_read(self.connection.explain(self._write(keys)))
        _, *steps = self.connection.explain(self._write(t.Select((t.Item(t.Exists(search)),), self.query.sources)))
        if not any(_searched_keys(step) >= len(search.where) for step in steps):
            return checked * _rows_read(steps) > COPY_COST * copied
        one_integer = [column.kind for match in search.where for column in columns_in(match)] == [Kind.INTEGER] * 2
        return one_integer and copied <= min(checked, _FIT_IN_MEMORY)

    def _as_compared(self, value: Node, mine: Node, key: t.Column, source: t.From) -> Node:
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
        own, theirs = (column.length for column in columns)
        if own and theirs and own > theirs:
            # A search cuts its value to the copy's length, and a longer text may be equal: ss is ß.
            converted = t.Call("CAST", (t.Phrase((value, t.Word(f"AS CHAR({own}) CHARSET"), t.Column(charset))),))
        return t.Phrase((converted, t.Word("COLLATE"), t.Column(collation)))

    def _column(self, query: t.Select, value: Node) -> ColumnFacts:
        table, [column] = query.sources[0].table, columns_in(value)
        assert isinstance(table, TableName)
        return self.catalog.describe(table).column(column.name)

    def _write(self, node: Node) -> str:
        return self.catalog.dialect.write(node)


def _rows_read(steps: list[dict[str, Any]]) -> float:
    return sum(float(step["rows"]) for step in steps)


def _searched_keys(step: dict[str, Any]) -> int:
    return sum(value != "const" for value in (step["ref"] or "const").split(","))
