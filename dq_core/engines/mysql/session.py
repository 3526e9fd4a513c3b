"""A run's dealings with one MySQL server."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from dq_core.engines.base import Rows, Session, Settings, Statement, no_size
from dq_core.engines.mysql import schema
from dq_core.engines.mysql.computed import view_follows_zone
from dq_core.engines.mysql.connection import Connection
from dq_core.engines.mysql.dialect import MySqlDialect
from dq_core.engines.mysql.driver import connector
from dq_core.engines.mysql.offsets import FixedOffsetDialect, offset_changes
from dq_core.engines.mysql.optimizer.grouping import Samples
from dq_core.engines.mysql.optimizer.tuning import Tuning, may_be_refused
from dq_core.engines.mysql.source import MySqlSource
from dq_core.errors import RuleError, or_error
from dq_core.filters.partitions import Partition
from dq_core.sql.tables import TableFacts, TableName
from dq_core.sql.tree import Column, Query, Select

# How long past the server's own time-out to wait for a server that has gone silent.
_GRACE_SECONDS = 15
_TEXTS_AT_ONCE = 1000


class MySqlSession(Session):
    def __init__(self, source: MySqlSource, settings: Settings) -> None:
        super().__init__(source, settings)
        self.connections = source.max_connections
        patience = settings.query_timeout + _GRACE_SECONDS
        self._connect = connector(source, read_timeout=patience, write_timeout=patience, autocommit=True)
        self._first = Connection(self._connect, self)
        self._lanes = {0: self._first}
        self._zone_known = False
        self._samples = Samples()
        self._host, self._database = source.server, source.database
        self._described: dict[TableName, TableFacts] = {}
        self._definitions: dict[TableName, schema.Definition] = {}
        self.dialect = MySqlDialect(self._described)

    def read_facts(self, table: TableName) -> TableFacts:
        self._first.open()
        facts, self._definitions[table] = schema.read_facts(table, self._first, self.dialect)
        if not self._zone_known and (changes := offset_changes(self.settings.base)):
            [(zone,)] = self._first.fetch("SELECT @@time_zone")
            if zone[0] in "+-":
                self.dialect = FixedOffsetDialect(self.settings.base, changes, self._described)
        self._zone_known = True
        if facts.is_view and isinstance(self.dialect, FixedOffsetDialect):
            found = self._first.fetch(schema.about("VIEWS", "VIEW_DEFINITION", table, self.dialect))
            facts = replace(facts, follows_zone=view_follows_zone(found[0][0] if found else "", self.describe))
        self._described[table] = facts
        return facts

    def forget_changed_tables(self) -> list[TableName]:
        """A RENAME TABLE may put another table in the place of one whose keys and NOT NULLs a plan relied on."""
        tables = list(self._definitions)
        if not tables:
            return []
        # In the snapshot that measured, MySQL 8 would describe the old table although it read the new one.
        self._first.begin_snapshot(anew=True)
        now = schema.read_definitions(tables, self._first, self.dialect)
        # One that is not found was dropped after it was measured, or is one of the server's own.
        changed = [
            table for table, found in zip(tables, now, strict=True) if found and found != self._definitions[table]
        ]
        if changed:
            self.end_snapshot()
            for known in (self._tables, self._described, self._definitions):
                known.clear()
        return changed

    def locate(self, table: TableName) -> Hashable:
        return self._host, table.parts[-2] if len(table.parts) > 1 else self._database, table.short

    def collation_keys(self, table: TableName, column: str, texts: Sequence[str]) -> Sequence[Hashable]:
        facts = self.describe(table).column(column)
        if not facts.collation:
            return texts
        charset, collation = facts.collation.partition("_")[0], facts.collation

        def weight(text: str) -> str:
            value = f"CONVERT({self.dialect.string(text)} USING {charset}) COLLATE {collation}"
            if text.endswith(" "):
                # Most collations ignore trailing spaces, but a weight does not.
                value = f"IF({value} = RTRIM({value}), RTRIM({value}), {value})"
            return f"WEIGHT_STRING({value})"

        batches = (texts[start : start + _TEXTS_AT_ONCE] for start in range(0, len(texts), _TEXTS_AT_ONCE))
        return [key for batch in batches for key in self._first.fetch(f"SELECT {', '.join(map(weight, batch))}")[0]]

    def open_lane(self, lane: int) -> int:
        if lane not in self._lanes:
            self._lanes[lane] = Connection(self._connect, self)
            # An account may be allowed only one connection.
            if or_error(self._lanes[lane].open):
                self._lanes[lane] = self._first
        return 0 if self._lanes[lane] is self._first else lane

    def has_many_groups(self, table: TableName, by: tuple[Column, ...]) -> bool:
        return or_error(self._samples.has_many_groups, self.describe(table), by, self._first) is True

    def expected_rows(self, query: Select) -> float:
        rows = or_error(lambda: self._first.expected_rows(self.dialect.write(query)))
        return 0 if isinstance(rows, RuleError) else rows

    def tuned(self, statement: Statement) -> Statement:
        connection = self._lanes[statement.lane]
        # First, since this is what opens a connection again that the server has dropped.
        connection.begin_snapshot()
        if not isinstance(statement.query, Query):
            return statement
        query = or_error(Tuning(self, self._samples, connection, statement.understood).tuned, statement.query)
        if isinstance(query, RuleError):
            # The plain statement will meet any other fault again, and report it.
            if query.reason in ("timeout", "killed"):
                raise query
            return statement
        if query == statement.query:
            return statement
        return replace(statement, sql=self.dialect.statement(query), has_fallback=may_be_refused(query))

    def rows(self, statement: Statement) -> Rows:
        return self._lanes[statement.lane].rows(statement)

    def size(self, table: TableName, partition: Partition) -> int | None:
        if self.describe(table).is_view:
            raise no_size(table)
        sizes = self._first.fetch(schema.about("TABLES", "DATA_LENGTH + INDEX_LENGTH", table, self.dialect))
        return next((int(size) for (size,) in sizes if size is not None), None)

    def end_snapshot(self) -> None:
        for connection in set(self._lanes.values()):
            connection.end_snapshot()

    def stop(self) -> None:
        for connection in set(self._lanes.values()):
            connection.kill()

    def close(self) -> None:
        for connection in self._lanes.values():
            connection.close()
