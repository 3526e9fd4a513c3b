"""A run's dealings with one PostgreSQL server."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from dq_core.engines.base import Session, Settings, Statement, no_size
from dq_core.engines.findings import Finding, attempt
from dq_core.engines.postgresql.connection import PostgresConnection
from dq_core.engines.postgresql.dialect import PostgresDialect
from dq_core.engines.postgresql.source import PostgresSource
from dq_core.engines.rows import Rows
from dq_core.errors import RuleError
from dq_core.filters.partitions import Partition
from dq_core.sql.tables import ColumnFacts, ForeignKey, Kind, TableFacts, TableName, kind_by_pattern

_KINDS = {
    r"character( varying)?(\(\d+\))?|bpchar|text|(\w+\.)?citext|name|uuid|enum": Kind.TEXT,
    r"smallint|integer|bigint": Kind.INTEGER,
    r"numeric(\(.*\))?": Kind.DECIMAL,
    r"real": Kind.FLOAT,
    r"double precision": Kind.DOUBLE,
    r"boolean": Kind.BOOLEAN,
    r"date": Kind.DATE,
    r"timestamp(\(\d\))? without time zone": Kind.DATETIME,
    r"timestamp(\(\d\))? with time zone": Kind.TIMESTAMP,
}
# A domain is given as the type under it.
_COLUMNS = """
SELECT a.attname,
    (
        WITH RECURSIVE under(id, size) AS (
            SELECT a.atttypid, a.atttypmod
            UNION ALL SELECT typbasetype, typtypmod FROM under JOIN pg_catalog.pg_type ON oid = id AND typtype = 'd'
        )
        SELECT CASE typtype WHEN 'e' THEN 'enum' ELSE format_type(id, size) END
        FROM under JOIN pg_catalog.pg_type ON oid = id AND typtype <> 'd'
    ),
    a.attnotnull, quote_ident(n.nspname) || '.' || quote_ident(NULLIF(l.collname, 'default')), c.relkind = 'v'
FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_class c ON c.oid = a.attrelid
    LEFT JOIN pg_catalog.pg_collation l ON l.oid = a.attcollation
    LEFT JOIN pg_catalog.pg_namespace n ON n.oid = l.collnamespace
WHERE a.attrelid = {table} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum
"""
_TABLES = """
SELECT c.relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND {place}
"""
_SIZE = """
WITH RECURSIVE parts(id) AS (
    SELECT CAST({table} AS oid) UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN parts ON inhparent = id
) SELECT SUM(pg_total_relation_size(id)) FROM parts
"""
_NAMES_IN_KEY = """ARRAY(SELECT CAST(attname AS TEXT) FROM unnest(k.{columns}) WITH ORDINALITY AS listed(number, place)
    JOIN pg_catalog.pg_attribute ON attrelid = k.{table} AND attnum = number ORDER BY place)"""
_FOREIGN_KEYS = f"""
SELECT {_NAMES_IN_KEY.format(columns="conkey", table="conrelid")},
    CASE WHEN NOT pg_table_is_visible(c.oid) THEN n.nspname END, c.relname,
    {_NAMES_IN_KEY.format(columns="confkey", table="confrelid")}
FROM pg_catalog.pg_constraint k JOIN pg_catalog.pg_class c ON c.oid = k.confrelid
    JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE k.contype = 'f' AND k.conparentid = 0 AND k.conrelid = {{table}} ORDER BY k.conname
"""


class PostgresSession(Session):
    def __init__(self, source: PostgresSource, settings: Settings) -> None:
        super().__init__(source, settings)
        self._folded: dict[TableName, TableName] = {}
        self.catalog.dialect = PostgresDialect(self._folded)
        self._connection = PostgresConnection(source, self)

    def table_names(self, like: TableName) -> Iterable[str]:
        place = "pg_table_is_visible(c.oid) AND n.nspname <> 'pg_catalog'"
        if len(like.parts) > 1:
            place = (
                f"n.nspname IN ({self.dialect.string(like.parts[-2])}, {self.dialect.string(like.parts[-2].lower())})"
            )
        return [name for (name,) in self.fetch(_TABLES.format(place=place))]

    def read_facts(self, table: TableName) -> TableFacts:
        # Each part as typed, or else in lower case, as the server reads a name with no quotes.
        for parts in product(*(dict.fromkeys([part, part.lower()]) for part in table.parts)):
            if listed := self._about(_COLUMNS, TableName(parts)):
                break
        else:
            raise RuleError(f"PostgreSQL: there is no table {table} in {self.identity}.", "no_table")
        if parts != table.parts:
            self._folded[table] = TableName(parts)
        columns = (
            ColumnFacts(
                name, type_name, kind_by_pattern(type_name, _KINDS), collation=collation, declared_not_null=not_null
            )
            for name, type_name, not_null, collation, _ in listed
        )
        return TableFacts(table, tuple(columns), is_view=listed[0][-1])

    def foreign_keys(self, table: TableName) -> Sequence[ForeignKey]:
        return [
            ForeignKey(tuple(own), TableName((schema, name) if schema else (name,)), tuple(its))
            for own, schema, name, its in self._about(_FOREIGN_KEYS, table)
        ]

    def size(self, table: TableName, partition: Partition) -> int | None:
        if self.describe(table).is_view:
            raise no_size(table)
        [(size,)] = self._about(_SIZE, table)
        return None if size is None else int(size)

    def _about(self, query: str, table: TableName) -> list[Sequence[Any]]:
        return self.fetch(query.format(table=f"to_regclass({self.dialect.string(self.dialect.write(table))})"))

    def fetch(self, sql: str) -> list[Sequence[Any]]:
        return list(self.rows(Statement(sql)).rows)

    def rows(self, statement: Statement) -> Rows:
        return self._connection.rows(statement)

    def end_snapshot(self) -> None:
        self._connection.end_snapshot()

    def stop(self) -> None:
        self._connection.cancel()

    def close(self) -> None:
        self._connection.close()


def findings(session: PostgresSession, table: TableName | None) -> Iterator[Finding]:
    """Yields what `dq doctor` reports for this source."""

    def signed_in() -> str:
        [(version,)] = session.fetch("SELECT current_setting('server_version')")
        return f"{session.identity}, read-only, on PostgreSQL {version}"

    def tls() -> str | Finding:
        found = session.fetch("SELECT version FROM pg_catalog.pg_stat_ssl WHERE pid = pg_backend_pid() AND ssl")
        advice = "not in use. Unless the network is private, turn it on and set sslmode=verify-full."
        return found[0][0] if found else Finding("note", "TLS", advice)

    def readable(name: TableName) -> str:
        facts = session.describe(name)
        session.fetch(f"SELECT * FROM {session.dialect.write(name)} LIMIT 0")
        return f"{name} can be read, with its {len(facts.columns or ())} columns"

    yield attempt("sign-in", signed_in, "Check the address, the account, and the connection's options.")
    yield attempt("TLS", tls, "Ask the server's administrator whether it is in use.")
    if table:
        yield attempt("grants", lambda: readable(table), f"Check its name, and GRANT SELECT ON {table} TO the account.")
