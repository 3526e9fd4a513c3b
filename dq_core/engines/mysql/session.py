"""A run's dealings with one MySQL server."""

from dq_core.engines.base import Rows, Session, Settings, Statement
from dq_core.engines.mysql import schema
from dq_core.engines.mysql.connection import Connection
from dq_core.engines.mysql.offsets import FixedOffsetDialect, offset_changes
from dq_core.engines.mysql.source import MySqlSource
from dq_core.filters.partitions import Partition
from dq_core.sql.tables import Kind, TableFacts, TableName

# How long past the server's own time-out to wait for a server that has gone silent.
_GRACE_SECONDS = 15


class MySqlSession(Session):
    def __init__(self, source: MySqlSource, settings: Settings) -> None:
        super().__init__(source, settings)
        patience = settings.query_timeout + _GRACE_SECONDS
        self._connection = Connection(
            source.engine(read_timeout=patience, write_timeout=patience, autocommit=True), self
        )
        self._timestamp_columns: set[str] = set()

    def read_facts(self, table: TableName) -> TableFacts:
        self._connection.open()
        facts = schema.read_facts(table, self._connection.fetch, self.dialect, self._connection.server_version)
        timestamps = {column.name.lower() for column in facts.columns or () if column.kind == Kind.TIMESTAMP}
        if timestamps and not self._timestamp_columns and (changes := offset_changes(self.settings.base)):
            [(zone,)] = self._connection.fetch("SELECT @@time_zone")
            if zone[0] in "+-":
                self.dialect = FixedOffsetDialect(self.settings.base, changes, self._timestamp_columns)
        self._timestamp_columns |= timestamps
        return facts

    def rows(self, statement: Statement) -> Rows:
        return self._connection.rows(statement)

    def size(self, table: TableName, partition: Partition) -> int | None:
        if not self._connection.is_mariadb:
            # Or the figure may be a day old.
            self._connection.fetch("/*!80003 SET SESSION information_schema_stats_expiry = 0 */")
        sizes = self._connection.fetch(schema.about_table("DATA_LENGTH + INDEX_LENGTH", table, self.dialect))
        return next((int(size) for (size,) in sizes if size is not None), None)

    def end_round(self) -> None:
        self._connection.end_snapshot()

    def stop(self) -> None:
        self._connection.kill()

    def close(self) -> None:
        self._connection.close()
