"""Narrows a scan to a range of the primary key, where the selected rows lie together.

For one day of a growing table, the server reads either the whole table, or each row by a look-up through the index.
Reading the ends of the key range from that index, and then the range in order, is several times cheaper. The filter
stays, so the answer is the same, as long as both reads share a snapshot.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from dq_core.engines.mysql.connection import Connection
from dq_core.engines.mysql.optimizer.varying import selects_the_same_rows_twice
from dq_core.filters.partitions import searches
from dq_core.sql import tree as t
from dq_core.sql.inspection import columns_in, native_words
from dq_core.sql.node import Node
from dq_core.sql.tables import Index, TableFacts

MIN_ROWS = 5_000
# A look-up costs about this many rows read in order.
_LOOK_UP_COST = 4
_SAMPLE = 50

_KEY_TYPES = re.compile(r"(tiny|small|medium|big)?int|(var)?(char|binary)")
# Text that is sure to come back to the server as it left. A charset puts ? for what it lacks.
_SAFE_TEXT = re.compile(r"[!->@-~]+")


class Narrowing:
    def __init__(
        self, query: t.Select, understood: tuple[Node, ...], table: TableFacts, write: Callable[[Node], str]
    ) -> None:
        self._query, self._understood, self._table, self._write = query, understood, table, write
        self._indexes = {index.name: index for index in table.indexes or ()}

    def narrowed(self, connection: Connection) -> t.Select | None:
        primary = self._indexes.get("PRIMARY")
        if not primary or (self._table.rows or 0) < 2 * MIN_ROWS or self._searches(primary):
            return None
        column = self._table.column(primary.columns[0])
        candidates = list(self._covering(primary)) if primary.whole and _KEY_TYPES.match(column.type) else []
        if not candidates:
            return None
        known: dict[object, Node | None] = connection.begin_snapshot()
        wanted = (self._table.name, tuple(candidates))
        if wanted not in known:
            known[wanted] = self._key_ranges(t.Column(column.name, column.kind), candidates, connection)
        found = known[wanted]
        return self._from("PRIMARY", self._query, (found, *self._query.where)) if found else None

    def _searches(self, index: Index) -> bool:
        return any(searches(part, index.columns[0], self._table) for part in self._understood)

    def _covering(self, primary: Index) -> Iterator[tuple[Index, tuple[Node, ...]]]:
        """Each index that can find the rows, with the conditions that it can test without reading them."""
        for index in self._indexes.values():
            held = {name.lower() for name in (*index.columns, *primary.columns)}
            if index.whole and self._searches(index):
                if t.Item(t.STAR) not in self._query.items and self._names(self._query) <= held:
                    # The index alone answers the query.
                    return
                where = tuple(
                    part
                    for part in self._query.where
                    if self._names(part) <= held and selects_the_same_rows_twice(part, self._table)
                )
                if where:
                    yield index, where

    def _names(self, node: Node) -> set[str]:
        return {column.name.lower() for column in columns_in(node)} | set(filter(self._table.has, native_words(node)))

    def _key_ranges(
        self, key: t.Column, candidates: list[tuple[Index, tuple[Node, ...]]], connection: Connection
    ) -> Node | None:
        keys = t.select(key, source=self._table.name)
        options = [(index, self._from(index.name, keys, where)) for index, where in candidates]
        expected = [connection.expected_rows(self._write(query)) for _, query in options]
        rows = min(expected)
        # InnoDB never estimates a range at more than half the table.
        under_half = 0.49 * (self._table.rows or 0)
        if not MIN_ROWS <= rows < under_half:
            return None
        index, selected = options[expected.index(rows)]

        def pays(ranges: Node) -> bool:
            in_range = self._from("PRIMARY", keys, (ranges,))
            return connection.expected_rows(self._write(in_range)) <= min(_LOOK_UP_COST * rows, under_half)

        # The index's two ends tell for next to nothing whether the rows are scattered.
        order = [t.Column(name) for name in dict.fromkeys((*index.columns, key.name))]
        ends = (
            replace(selected, order_by=tuple(t.Phrase((column, t.Word(way))) for column in order), limit=_SAMPLE)
            for way in ("ASC", "DESC")
        )
        sample = [value for (value,) in connection.fetch(" UNION ALL ".join(f"({self._write(end)})" for end in ends))]
        guess = _within(key, min(sample), max(sample)) if sample else None
        if not (guess and pays(guess)):
            return None
        # Tested first, the guess spares nearly every row the filter and the aggregates.
        strays = replace(
            selected,
            items=tuple(t.Item(t.Call(name, (key,))) for name in ("MIN", "MAX")),
            where=(t.Not(guess), *selected.where),
        )
        [(low, high)] = connection.fetch(self._write(strays))
        if low is None:
            return guess
        # Two ranges rather than their span, since only the server knows how its collation orders their ends.
        rest = _within(key, low, high)
        return both if rest and pays(both := t.any_of([guess, rest])) else None

    def _from(self, index: str, query: t.Select, where: tuple[Node, ...]) -> t.Select:
        return replace(query, sources=(t.From(self._table.name, index=index),), where=where)


def _within(key: t.Column, low: object, high: object) -> Node | None:
    first, last = _literal(low), _literal(high)
    return t.Between(key, first, last) if first and last else None


def _literal(value: object) -> Node | None:
    if isinstance(value, str):
        return t.Text(value) if _SAFE_TEXT.fullmatch(value) else None
    return t.Word(f"X'{value.hex()}'") if isinstance(value, bytes) else t.Number(str(value))
