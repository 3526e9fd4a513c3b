"""One connection, whose statements share a read-only snapshot, with a time-out on the server's side."""

import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any

from dq_core.engines.base import Session, Statement, named_zone, without_quoted
from dq_core.engines.postgresql.source import PostgresSource
from dq_core.engines.rows import Rows
from dq_core.errors import RuleError, UsageError

try:
    import psycopg
    from psycopg.types.string import TextLoader
except ImportError:
    raise UsageError("psycopg is not installed. Install dq-core with its `postgresql` extra.") from None

# By the start of a SQLSTATE.
_REASONS = {
    "connection": ("08", "57P", "25P03"),
    "busy": ("53", "40", "55P03"),
    "no_table": ("42P01", "3F000"),
    "no_column": ("42703",),
    "denied": ("42501",),
    "killed": ("57014",),
}
# A failure to connect has no SQLSTATE.
_REFUSED = re.compile("authentication|does not exist|pg_hba|certificate|no password|invalid|permission denied|SSL was")
# Python has no value for infinity, 24:00 or the year 10000.
_READ_AS_TEXT = ("date", "time", "timetz", "timestamp", "timestamptz", "interval", "json", "jsonb")
_LONGEST_LOCK_WAIT = 60
_SETTINGS = {
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    # Floats with all their digits.
    "extra_float_digits": "3",
    # Otherwise a backslash in a variable would escape its closing quote.
    "standard_conforming_strings": "on",
    # Otherwise `x = NULL` would find NULLs.
    "transform_null_equals": "off",
    # Compiling hundreds of aggregates takes longer than running them.
    "jit": "off",
    # A reference's keys are hashed only if they fit. Otherwise its table is searched again for each row.
    "work_mem": "128MB",
}


class PostgresConnection:
    def __init__(self, source: PostgresSource, session: Session) -> None:
        self._source, self._session = source, session
        self._driver: psycopg.Connection[Any] | None = None
        self._failure: RuleError | None = None
        # The time-out of the open transaction. None where there is none.
        self._timeout: float | None = None
        self._has_savepoint = False
        self._unread: Iterator[Sequence[Any]] = iter(())

    def rows(self, statement: Statement) -> Rows:
        self._finish_reading()
        with self._translated(statement.sql):
            driver = self._in_snapshot()
            if statement.max_rows:
                # The server stops at these. Such a cursor gets no parallel workers, so it is not used otherwise.
                with driver.cursor("dq_rows") as limited:
                    rows = limited.execute(statement.sql.encode()).fetchmany(statement.max_rows)
                    return Rows([column.name for column in limited.description or ()], rows)
            cursor = driver.cursor()
            stream = cursor.stream(statement.sql.encode())
            first = list(islice(stream, 1))
            columns = [column.name for column in cursor.description or ()] if first else []
        self._unread = self._read(stream, statement.sql)
        return Rows(columns, chain(first, self._unread))

    def _read(self, stream: Iterator[Sequence[Any]], sql: str) -> Iterator[Sequence[Any]]:
        with self._translated(sql):
            yield from stream

    def _finish_reading(self) -> None:
        """Ends any result that is still open. The driver holds its lock until a result is read to its end."""
        with suppress(RuleError):
            deque(self._unread, maxlen=0)

    def _in_snapshot(self) -> psycopg.Connection[Any]:
        seconds = self._session.settings.query_timeout
        if self._driver and self._timeout is None:
            try:
                self._begin(self._driver)
            except psycopg.OperationalError:
                # The server closes an idle connection while another source's jobs run.
                self.close()
        if not self._driver:
            self._driver = self._connect()
            self._begin(self._driver)
        if self._timeout != seconds:
            self._apply_settings(self._driver)
        return self._driver

    def _connect(self) -> psycopg.Connection[Any]:
        if self._failure:
            raise self._failure.with_traceback(None)
        source = self._source
        options: dict[str, Any] = dict(source.options)
        options |= {"host": source.host, "port": source.port, "user": source.user, "dbname": source.database}
        try:
            # A pooler may not keep prepared statements.
            driver = psycopg.connect(
                password=source.password or None,
                client_encoding="UTF8",
                autocommit=True,
                prepare_threshold=None,
                **options,
            )
        except psycopg.Error as error:
            message = " ".join(str(error).split())
            reason = "bad_source" if _REFUSED.search(message) else "connection"
            self._failure = self._session.error(f"cannot connect to {source.identity}: {message}", reason)
            raise self._failure from None
        for name in _READ_AS_TEXT:
            driver.adapters.register_loader(name, TextLoader)
        return driver

    def _begin(self, driver: psycopg.Connection[Any]) -> None:
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        driver.execute(begin)
        self._has_savepoint = True
        try:
            self._apply_settings(driver)
        except psycopg.NotSupportedError:
            # A server that only speaks the protocol may have no savepoints. An error then ends the snapshot.
            driver.execute(f"ROLLBACK; {begin}".encode())
            self._has_savepoint = False
            self._apply_settings(driver)

    def _apply_settings(self, driver: psycopg.Connection[Any]) -> None:
        """Applies the settings to this transaction only. A pooler may give the next one another server process."""
        settings, dialect = self._session.settings, self._session.dialect
        wanted = _SETTINGS | {
            "TimeZone": named_zone(settings.base),
            "statement_timeout": str(min(math.ceil(settings.query_timeout * 1000), 2**31 - 1)),
            # Shorter than the time-out, so that a lock is reported as one, and retried.
            "lock_timeout": str(math.ceil(min(_LONGEST_LOCK_WAIT, settings.query_timeout / 2) * 1000)),
        }
        statements = [f"SET LOCAL {name} = {dialect.string(value)}" for name, value in wanted.items()]
        if self._source.schema:
            statements.append(f"SET LOCAL search_path = {dialect.quote(self._source.schema)}")
        if self._has_savepoint:
            # After an error, the other rules go on from here, in the same snapshot.
            statements.append("SAVEPOINT dq_sound")
        driver.execute("; ".join(statements).encode())
        self._timeout = settings.query_timeout

    def end_snapshot(self) -> None:
        """An open transaction holds locks, and keeps the server from vacuuming."""
        was_open, self._timeout = self._timeout is not None, None
        if was_open:
            self._finish_reading()
            self._send_or_close("ROLLBACK")

    def _send_or_close(self, sql: str) -> None:
        try:
            if self._driver:
                self._driver.execute(sql.encode())
        except psycopg.Error:
            self.close()

    def cancel(self) -> None:
        with suppress(Exception):
            if self._driver and self._driver.info.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
                self._driver.cancel()

    def close(self) -> None:
        driver, self._driver, self._timeout = self._driver, None, None
        if driver:
            driver.close()

    @contextmanager
    def _translated(self, sql: str) -> Iterator[None]:
        self._session.check_cancelled()
        try:
            yield
        except psycopg.Error as error:
            if self._has_savepoint and self._timeout is not None:
                self._send_or_close("ROLLBACK TO SAVEPOINT dq_sound")
            else:
                self.close()
            raise self._fault(error, sql) from None

    def _fault(self, error: psycopg.Error, sql: str) -> RuleError:
        # Not its details, which quote rows.
        state, message = error.sqlstate or "", error.diag.message_primary or " ".join(str(error).split())
        if state == "57014" and "timeout" in message:
            return self._session.timed_out()
        reason = next((reason for reason, starts in _REASONS.items() if state.startswith(starts)), "bad_sql")
        if not state and isinstance(error, psycopg.OperationalError):
            reason = "connection"
        # Any fault may quote a row's value, in any language.
        message = without_quoted(message, sql) if state else message
        return self._session.error(f"PostgreSQL: {message}" + (f" (SQLSTATE {state})" if state else ""), reason)
