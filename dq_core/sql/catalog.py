"""What planning may ask of a source."""

from collections.abc import Hashable
from typing import Protocol

from dq_core.sql.dialect import Dialect
from dq_core.sql.tables import TableFacts, TableName
from dq_core.sql.tree import Column, Select


class Catalog(Protocol):
    @property
    def dialect(self) -> Dialect: ...

    @property
    def connections(self) -> int:
        """How many statements may run at once."""
        ...

    def describe(self, table: TableName) -> TableFacts:
        """Raises RuleError where the table cannot be read."""
        ...

    def locate(self, table: TableName) -> Hashable:
        """The same for two names of one table, also under two accounts."""
        ...

    def has_many_groups(self, table: TableName, by: tuple[Column, ...]) -> bool:
        """A guess, good only for choosing a plan."""
        ...

    def expected_rows(self, query: Select) -> float:
        """A guess at how many rows it reads, good only for choosing a plan."""
        ...


class NoSchema:
    """A source that is not connected: it takes every name on trust."""

    connections = 1

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect

    def describe(self, table: TableName) -> TableFacts:
        return TableFacts(table)

    def locate(self, table: TableName) -> Hashable:
        return self, table

    def has_many_groups(self, table: TableName, by: tuple[Column, ...]) -> bool:
        return False

    def expected_rows(self, query: Select) -> float:
        return 0
