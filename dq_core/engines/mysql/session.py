"""A run's dealings with one MySQL server."""

from dataclasses import replace

from dq_core.engines.base import Rows, Session, Settings, Statement
from dq_core.engines.mysql import schema
from dq_core.engines.mysql.connection import Connection
from dq_core.engines.mysql.driver import connector
from dq_core.engines.mysql.grouping import Samples
from dq_core.engines.mysql.offsets import FixedOffsetDialect, offset_changes
from dq_core.engines.mysql.source import MySqlSource
from dq_core.engines.mysql.tuning import Tuning, may_be_refused
from dq_core.errors import RuleError, or_error
from dq_core.filters.partitions import Partition
from dq_core.sql.tables import Kind, TableFacts, TableName
from dq_core.sql.tree import Column, Query, Select

# How long past the server's own time-out to wait for a server that has gone silent.
_GRACE_SECONDS = 15


class MySqlSession(Session):
    def __init__(self, source: MySqlSource, settings: Settings) -> None:
        super().__init__(source, settings)
        self.connections = source.max_connections
        patience = settings.query_timeout + _GRACE_SECONDS
        self._connect = connector(source, read_timeout=patience, write_timeout=patience, autocommit=True)
        self._first = Connection(self._connect, self)
        self._lanes = {0: self._first}
        self._zone_known = False
        self._timestamp_columns: set[str] = set()
        self._samples = Samples()

    def read_facts(self, table: TableName) -> TableFacts:
        self._first.open()
        facts = schema.read_facts(table, self._first, self.dialect)
        if not self._zone_known and (changes := offset_changes(self.settings.base)):
            [(zone,)] = self._first.fetch("SELECT @@time_zone")
            if zone[0] in "+-":
                self.dialect = FixedOffsetDialect(self.settings.base, changes, self._timestamp_columns)
        self._zone_known = True
        self._timestamp_columns |= {each.name.lower() for each in facts.columns or () if each.kind == Kind.TIMESTAMP}
        return facts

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
        sizes = self._first.fetch(schema.about_table("DATA_LENGTH + INDEX_LENGTH", table, self.dialect))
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
