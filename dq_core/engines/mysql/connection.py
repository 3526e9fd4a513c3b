"""One read-only connection, with a time-out on the server's side and a way to kill its query."""

import logging
import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import pymysql
from pymysql.cursors import SSCursor

from dq_core.engines.base import Session, Statement, without_row_values
from dq_core.engines.checkpoint import Reply
from dq_core.engines.mysql.dialect import MySqlDialect
from dq_core.engines.mysql.faults import HARMLESS_WARNINGS, reason_for
from dq_core.engines.rows import Rows, batches
from dq_core.errors import RuleError, or_error
from dq_core.timevars.base import zone_name

log = logging.getLogger(__name__)

# Modes that change how a user's own SQL reads stay as the server has them. The others would change ours.
_KEPT_MODES = ("ANSI_QUOTES", "PIPES_AS_CONCAT", "IGNORE_SPACE", "REAL_AS_FLOAT")
_LONGEST_LOCK_WAIT = 60
_BEGIN = "START TRANSACTION WITH CONSISTENT SNAPSHOT"
_UNKNOWN_ZONE = 1298
_EXPLAIN_COLUMNS = {"rows", "ref", "Extra"}
NO_LIMIT = 2**64 - 1


class Connection:
    def __init__(self, connect: Callable[[], Any], session: Session) -> None:
        self._connect, self._session = connect, session
        self._driver: Any = None
        self._failure: RuleError | None = None
        self._running: str | None = None
        self._row_limit: int | None = None
        self._snapshot: dict[object, Any] | None = None
        self.server_version = ""

    @property
    def is_mariadb(self) -> bool:
        return "mariadb" in self.server_version.lower()

    def open(self) -> None:
        if self._failure:
            raise self._failure.with_traceback(None)
        if self._driver:
            return
        with self._translated(connecting=True):
            self._driver = self._connect()
            self.server_version = self._driver.get_server_info()
            self._row_limit = None
            # START TRANSACTION READ ONLY alone would let DROP through.
            self._driver.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            self._driver.query(f"SET SESSION {', '.join(self._settings())}")

    def _settings(self) -> Iterator[str]:
        settings = self._session.settings
        string = MySqlDialect().string
        zone, offset = string(zone_name(settings.base)), string(settings.base.isoformat()[19:25])
        yield f"time_zone = IF(CONVERT_TZ('2020-01-01', '+00:00', {zone}) IS NULL, {offset}, {zone})"
        modes = ", ".join(f"IF(FIND_IN_SET('{mode}', @@sql_mode), '{mode}', NULL)" for mode in _KEPT_MODES)
        yield f"sql_mode = CONCAT_WS(',', {modes})"
        yield f"sql_select_limit = {NO_LIMIT}, sql_auto_is_null = 0, sql_notes = 0, div_precision_increment = 20"
        # Groups are found by sorting, which by default reads only the first 1,024 bytes of a key.
        yield "max_sort_length = 32768, sort_buffer_size = 2097152"
        # Shorter than the time-out, so that a lock is reported as one, and retried.
        yield f"lock_wait_timeout = {max(1, min(_LONGEST_LOCK_WAIT, int(settings.query_timeout / 2)))}"
        if self.is_mariadb:
            yield f"max_statement_time = {settings.query_timeout:.3f}, default_regex_flags = ''"
            # So that warnings can be read. MySQL lets only an administrator set this.
            yield "max_error_count = 1024"
            # The cache answers for 'AB' what it found for 'ab', even where the subquery tells them apart.
            yield "optimizer_switch = 'subquery_cache=off'"
        else:
            # Or a table's size and row estimate may be a day old.
            fresh = "/*!80003 , information_schema_stats_expiry = 0 */"
            yield f"max_execution_time = {math.ceil(settings.query_timeout * 1000)} {fresh}"

    def fetch(self, sql: str) -> Sequence[Sequence[Any]]:
        """Runs a small statement of our own, whose warnings do not matter."""
        return list(self._fetch(sql).rows)

    def fetch_once(self, sql: str) -> Sequence[Sequence[Any]]:
        """As `fetch`, but a resumed run takes the reply from its checkpoint."""
        return list(self._fetch_once(sql).rows)

    def fetch_named_once(self, sql: str) -> list[dict[str, Any]]:
        """As `fetch_once`, with each row's cells by their columns' names."""
        result = self._fetch_once(sql)
        return [dict(zip(result.columns, row, strict=True)) for row in result.rows]

    def _fetch_once(self, sql: str) -> Rows:
        results = self._session.settings.checkpoint.results
        _, result = results.once((self._session.key, sql), lambda: Reply(sql, or_error(self._fetch, sql)))
        if isinstance(result, RuleError):
            raise result
        return result

    def _fetch(self, sql: str) -> Rows:
        self.open()
        self._limit_rows(None)
        with self._translated(sql), self._driver.cursor() as cursor:
            cursor.execute(sql)
            result = Rows([column[0] for column in cursor.description or ()], cursor.fetchall())
        self._running = None
        return result

    def rows(self, statement: Statement) -> Rows:
        self.begin_snapshot()
        self._limit_rows(statement.most_rows)
        started = time.monotonic()
        with self._translated(statement.sql):
            cursor = self._driver.cursor(SSCursor)
            cursor.execute(statement.sql)
        return Rows([column[0] for column in cursor.description or ()], self._read(cursor, statement, started))

    def _read(self, cursor: Any, statement: Statement, started: float) -> Iterator[Sequence[Any]]:
        with self._translated(statement.sql):
            rows = batches(cursor.fetchmany)
            yield from islice(rows, statement.most_rows)
            for _ in rows:
                self._session.check_cancelled()
            warning_count = cursor.warning_count
            warnings = self._driver.show_warnings() if warning_count else ()
        self._running = None
        # An interrupted SLEEP or BENCHMARK gives a value instead of an error.
        self._session.check_cancelled()
        if time.monotonic() - started >= self._session.settings.query_timeout:
            raise self._session.timed_out()
        for _, code, message in warnings:
            if code not in HARMLESS_WARNINGS:
                # MariaDB only warns about a bad date, then matches every row.
                told = without_row_values(message, statement.sql)
                raise self._session.error(f"the server had to guess at a value ({code}: {told}).", "bad_sql")
        if len(warnings) < warning_count:
            raise self._session.error(
                "the server gave warnings that it does not keep, so it may have had to guess at a value. "
                "Raise its max_error_count to see them.",
                "bad_sql",
            )

    def explain(self, sql: str) -> list[dict[str, Any]]:
        """The steps of the server's plan. Raises RuleError if the server tells them in a form that we do not know."""
        steps = self.fetch_named_once(f"EXPLAIN {sql}")
        unknown = RuleError("the server's EXPLAIN has an unknown form.", "unsupported")
        if not (steps and steps[0].keys() >= _EXPLAIN_COLUMNS):
            raise unknown
        for step in steps:
            # MariaDB writes "120 (4%)" where a second index filters the rows.
            number = re.match(r"\d+", str(step["rows"] or 0))
            if not number:
                raise unknown
            step["rows"] = int(number[0])
        return steps

    def expected_rows(self, sql: str) -> float:
        return float(self.explain(sql)[0]["rows"])

    def begin_snapshot(self, *, anew: bool = False) -> dict[object, Any]:
        """Gives a place for what is learnt in this snapshot, and true only in it."""
        if anew:
            self._snapshot = None
        if self._snapshot is None and self._driver:
            try:
                self._driver.query(_BEGIN)
                self._snapshot = {}
            except pymysql.MySQLError:
                # The server closes an idle connection while another source's jobs run.
                self.close()
        if self._snapshot is None:
            self.fetch(_BEGIN)
            self._snapshot = {}
        return self._snapshot

    def end_snapshot(self) -> None:
        """An open transaction holds metadata locks, and keeps the server from purging old rows."""
        was_open, self._snapshot = self._snapshot is not None, None
        with suppress(pymysql.MySQLError):
            if was_open and not self._running:
                self._driver.rollback()

    def _limit_rows(self, most: int | None) -> None:
        if most != self._row_limit:
            with self._translated():
                self._driver.query(f"SET SESSION sql_select_limit = {most or NO_LIMIT}")
            self._row_limit = most

    def kill(self) -> None:
        sql, driver = self._running, self._driver
        if not (sql and driver):
            return
        thread = int(driver.thread_id())
        try:
            with self._connect() as other, other.cursor() as cursor:
                cursor.execute(f"SELECT INFO FROM information_schema.PROCESSLIST WHERE ID = {thread}")
                # After a restart, the id may be another client's.
                if any(_opening(running or "") == _opening(sql) for (running,) in cursor.fetchall()):
                    cursor.execute(f"KILL QUERY {thread}")
        except (pymysql.MySQLError, OSError):
            log.warning("Could not connect to kill MySQL thread %s. Its query ends at query_timeout.", thread)

    def close(self) -> None:
        driver, self._driver, self._running, self._snapshot = self._driver, None, None, None
        if driver:
            with suppress(pymysql.MySQLError):
                driver.close()

    @contextmanager
    def _translated(self, sql: str | None = None, *, connecting: bool = False) -> Iterator[None]:
        self._session.check_cancelled()
        self._running = sql
        try:
            yield
        except UnicodeError:
            self._running = None
            raise self._session.error(
                "the connection's charset cannot hold this text. Use utf8mb4.", "bad_sql"
            ) from None
        except (pymysql.MySQLError, OSError) as error:
            numbered = isinstance(error, pymysql.MySQLError) and len(error.args) == 2
            code, message = error.args if numbered else (0, str(error))
            raise self._fault(code, message or "the connection is closed", connecting) from None

    def _fault(self, code: int, message: str, connecting: bool) -> RuleError:
        reason = reason_for(code, message)
        if connecting and reason not in RuleError.RETRYABLE:
            reason = "bad_source"
        if code == _UNKNOWN_ZONE:
            message += ". For a zone this far from UTC, load the server's time-zone tables"
        message = without_row_values(message, self._running or "") if reason == "bad_sql" and code != 1064 else message
        if reason == "connection":
            # The server may not have noticed, and would finish the query for nobody.
            self.kill()
        self._running = None
        if reason == "timeout":
            return self._session.timed_out()
        where = f"cannot connect to {self._session.identity}" if connecting else "MySQL"
        error = self._session.error(f"{where}: {message} (error {code})" if code else f"{where}: {message}", reason)
        if connecting or reason == "connection":
            self._failure = error
            self.close()
        return error


def _opening(sql: str) -> str:
    """Enough of a statement to know it by, in characters that every charset keeps."""
    return re.sub(r"[^A-Za-z0-9]", "", sql[:400])[:40]
