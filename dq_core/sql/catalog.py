"""What is known of a source, as plain data. Compiling and planning read this, and never a connection."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from dq_core.errors import RuleError
from dq_core.sql.dialect import Dialect
from dq_core.sql.tables import TableFacts, TableName


@dataclass(eq=False)
class Catalog:
    dialect: Dialect
    # The host and database. None for a source that is not connected.
    identity: str | None
    # Gives the same key for two names of one table, also under two accounts.
    locate: Callable[[TableName], Hashable]
    # The tables that have been described so far, or the reason why one could not be.
    tables: dict[TableName, TableFacts | RuleError] = field(default_factory=dict)

    def describe(self, table: TableName) -> TableFacts:
        """Gives a table's facts. Raises RuleError if it cannot be read, and NotDescribed if nobody has tried yet."""
        if table not in self.tables:
            raise NotDescribed(self, table)
        facts = self.tables[table]
        if isinstance(facts, RuleError):
            raise facts.with_traceback(None)
        return facts


class NoSchema(Catalog):
    """A source that is not connected. It takes every name on trust, and lists the tables that were asked for."""

    def __init__(self, dialect: Dialect) -> None:
        super().__init__(dialect, None, lambda table: (self, table))

    def describe(self, table: TableName) -> TableFacts:
        self.tables.setdefault(table, TableFacts(table))
        return super().describe(table)


class NotDescribed(Exception):
    """A rule names a table that its catalog lacks. The caller describes the table, and compiles the rule again."""

    def __init__(self, catalog: Catalog, table: TableName) -> None:
        super().__init__(f"{table} has not been described")
        self.catalog = catalog
        self.table = table
