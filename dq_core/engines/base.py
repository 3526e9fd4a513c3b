"""What every engine offers the runner."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, ClassVar

from dq_core.engines.jobs import Checkpoint, Job
from dq_core.errors import Cancelled, RuleError, UsageError, or_error
from dq_core.filters.partitions import Partition
from dq_core.sql.dialect import Dialect
from dq_core.sql.node import Node
from dq_core.sql.tables import TableFacts, TableName
from dq_core.sql.tree import Column, Select
from dq_core.timevars.base import zone_name

DEFAULT_QUERY_TIMEOUT = 3600.0


@dataclass(frozen=True)
class Statement:
    sql: str
    full_scan: bool = False
    # No more rows than this are wanted.
    most_rows: int | None = None
    # Whether each row ends with the number of rows, which the engine checks and takes off.
    counted: bool = False
    # Which of the source's connections runs it.
    lane: int = field(default=0, compare=False)
    # For an engine that tunes it: its tree, and what is known to hold for its rows beyond what the tree says.
    query: Node | None = field(default=None, compare=False)
    understood: tuple[Node, ...] = field(default=(), compare=False)
    # On a tuned statement: whether the server might refuse it and yet take the plain one.
    has_fallback: bool = False


@dataclass(frozen=True)
class Rows:
    """A result. An engine may raise while it is read, even after the last row."""

    columns: Sequence[str]
    rows: Iterable[Sequence[Any]]


@dataclass(frozen=True)
class Settings:
    # A base time, in the business zone.
    base: datetime
    query_timeout: float = DEFAULT_QUERY_TIMEOUT
    max_bytes: int | None = None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)


class Source(ABC):
    """Where tables are, and how to sign in. Making one opens no connection."""

    dialect: ClassVar[Dialect]

    @property
    @abstractmethod
    def identity(self) -> str:
        """The host and database, with no secret. History is kept under it."""

    @property
    def secrets(self) -> tuple[str, ...]:
        return ()

    @abstractmethod
    def open(self, settings: Settings) -> "Session":
        """A session that connects when it is first used."""


class Session(ABC):
    def __init__(self, source: Source, settings: Settings) -> None:
        self.identity = source.identity
        self.settings = settings
        self.dialect = source.dialect
        self.connections = 1
        self.cancelled = False
        self._secrets = source.secrets
        self._tables: dict[TableName, TableFacts | RuleError] = {}

    def describe(self, table: TableName) -> TableFacts:
        if table not in self._tables:
            self._tables[table] = or_error(self.read_facts, table)
        facts = self._tables[table]
        if isinstance(facts, RuleError):
            raise facts.with_traceback(None)
        return facts

    def forget_changed_tables(self) -> list[TableName]:
        """Gives the tables that are no longer as they were described, and has all described anew if there are any."""
        return []

    def locate(self, table: TableName) -> Hashable:
        return self.identity, str(table).lower()

    def collation_keys(self, table: TableName, column: str, texts: Sequence[str]) -> Sequence[Hashable]:
        """For each text, a key that is equal just where the column's collation takes the texts as equal."""
        return texts

    @abstractmethod
    def read_facts(self, table: TableName) -> TableFacts: ...

    @abstractmethod
    def rows(self, statement: Statement) -> Rows: ...

    @abstractmethod
    def size(self, table: TableName, partition: Partition) -> int | None: ...

    @abstractmethod
    def stop(self) -> None:
        """Stops whatever is running. Called from signal handlers and other threads, and never raises."""

    def close(self) -> None:  # noqa: B027
        """Lets go of connections."""

    def submit(self, statements: Sequence[Statement]) -> None:  # noqa: B027
        """Starts statements, where the engine runs them as jobs."""

    def running(self) -> list[Job]:
        return []

    def open_lane(self, lane: int) -> int:
        """The lane in which this one's statements will really run. Those of one lane run in turn."""
        return 0

    def has_many_groups(self, table: TableName, by: tuple[Column, ...]) -> bool:
        return False

    def expected_rows(self, query: Select) -> float:
        return 0

    def tuned(self, statement: Statement) -> Statement:
        """A cheaper statement with the same answer, to be run at once."""
        return statement

    def end_snapshot(self) -> None:  # noqa: B027
        """Lets go of the snapshot that the statements so far have shared."""

    def estimate(self, statements: Sequence[Statement]) -> list[int | RuleError | None]:
        """The bytes that each statement would be billed for."""
        return [None] * len(statements)

    def explain_empty(self, table: TableName, partition: Partition) -> str | None:
        return None

    def check_cancelled(self) -> None:
        if self.cancelled:
            raise Cancelled

    def error(self, message: str, reason: str) -> RuleError:
        """Servers echo what they were sent, credentials included."""
        self.check_cancelled()
        return RuleError(without_secrets(message, self._secrets), reason)

    def timed_out(self) -> RuleError:
        seconds = self.settings.query_timeout
        return self.error(f"the query was stopped at its time-out of {seconds:g} s (query_timeout).", "timeout")


def without_secrets(message: str, secrets: Iterable[str]) -> str:
    # A very short secret would blot out ordinary words, and so give itself away.
    for secret in sorted((secret for secret in secrets if len(secret) > 3), key=len, reverse=True):
        message = message.replace(secret, "***")
    return message


def without_row_values(message: str, sql: str) -> str:
    """An engine quotes the value that it could not convert, which may come from a sensitive column."""
    if not re.search("value|conver|cast", message, re.IGNORECASE):
        return message

    def kept(quoted: re.Match[str]) -> str:
        return quoted[0] if quoted[2] in sql else "(a row's value)"

    return re.sub(r"(['\"])(.*)\1", kept, message, flags=re.DOTALL)


def named_zone(base: datetime) -> str:
    """The business zone, for engines that take a name but no offset."""
    name = zone_name(base)
    if name[0] not in "+-":
        return name
    hours, rest = divmod(base.utcoffset() or timedelta(), timedelta(hours=1))
    if rest:
        raise UsageError(f"this engine needs the zone's name, such as Asia/Kolkata, rather than {name}.")
    return f"Etc/GMT{-hours:+}"


def batches(fetch: Any) -> Iterator[Sequence[Any]]:
    """The rows of a DB-API `fetchmany`, without holding them all."""
    while batch := fetch(5000):
        yield from batch


def no_size(view: TableName) -> RuleError:
    return RuleError(f"{view} is a view, which has no table_size. Check the table under it.", "unsupported")
