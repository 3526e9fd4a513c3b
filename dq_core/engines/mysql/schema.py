"""Reads a table's columns and indexes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from dq_core.engines.mysql.computed import follows_zone
from dq_core.engines.mysql.connection import Connection
from dq_core.sql.dialect import Dialect
from dq_core.sql.tables import ColumnFacts, Index, Kind, TableFacts, TableName, kind_by_pattern

_KINDS = {
    r"((var)?char|(tiny|medium|long)?text|enum|set|uuid|inet[46])\b.*": Kind.TEXT,
    r"((tiny|small|medium|big)?int|year)\b.*": Kind.INTEGER,
    r"decimal\b.*": Kind.DECIMAL,
    r"float\b.*": Kind.FLOAT,
    r"double\b.*": Kind.DOUBLE,
    r"bit\b.*": Kind.BIT,
    r"date": Kind.DATE,
    r"datetime\b.*": Kind.DATETIME,
    r"timestamp\b.*": Kind.TIMESTAMP,
}
# Behind these, a key may hold only within a shard.
_SHARDING_PROXIES = re.compile("tddl|pxc|drds|polardb-x|vitess|sharding|mycat", re.IGNORECASE)
_TABLES_AT_ONCE = 50

# For each column: its name, type, collation, whether it may be NULL, and the kind of key that it is in.
Definition = frozenset[tuple[str, ...]]


def about(view: str, columns: str, table: TableName, dialect: Dialect) -> str:
    """A query for the table's rows in one of information_schema's views."""
    database = dialect.string(table.parts[-2]) if len(table.parts) > 1 else "DATABASE()"
    name = dialect.string(table.short)
    return f"SELECT {columns} FROM information_schema.{view} WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {name}"


def read_facts(table: TableName, connection: Connection, dialect: Dialect) -> tuple[TableFacts, Definition]:
    fetch = connection.fetch
    described = fetch(f"SHOW FULL COLUMNS FROM {dialect.write(table)}")
    definition = frozenset(_texts(row[:5]) for row in described)
    found = fetch(about("TABLES", "ENGINE, TABLE_ROWS, CREATE_OPTIONS, TABLE_TYPE", table, dialect))
    storage, rows, options, table_type = found[0] if len(found) == 1 else (None, None, None, None)
    # Views, MERGE tables and the like declare constraints that nothing enforces.
    enforced = storage == "InnoDB" and not _SHARDING_PROXIES.search(connection.server_version)
    columns = [_column(*_texts(row[:4]), enforced=enforced) for row in described]
    stored_in_a_zone: set[str] = set()
    if any(re.search("(VIRTUAL|STORED) GENERATED", extra or "") for *_, extra, _, _ in described):
        generated = fetch(about("COLUMNS", "COLUMN_NAME, GENERATION_EXPRESSION, EXTRA", table, dialect))
        columns, stored_in_a_zone = _with_generated(columns, list(map(_texts, generated)))
    facts = TableFacts(table, tuple(columns), is_view=table_type == "VIEW")
    if not enforced:
        return facts, definition
    shown = fetch(f"SHOW INDEX FROM {dialect.write(table)}")
    zoned = dict(_indexes_in_a_zone(shown, facts, stored_in_a_zone, connection.is_mariadb))
    never_used = {name for name, stored_column in zoned.items() if stored_column is None}
    indexes = tuple(index for index in _indexes(shown, connection.is_mariadb) if index.name not in never_used)
    partitioned = "partitioned" in (options or "")
    return replace(facts, indexes=indexes, zoned_indexes=zoned, partitioned=partitioned, rows=rows), definition


def read_definitions(tables: Sequence[TableName], connection: Connection, dialect: Dialect) -> list[Definition]:
    """The tables' definitions as they are now, in few round trips."""
    columns = "COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME, IS_NULLABLE, COLUMN_KEY"
    queries = [about("COLUMNS", f"{number}, {columns}", table, dialect) for number, table in enumerate(tables)]
    found: dict[int, set[tuple[str, ...]]] = defaultdict(set)
    for start in range(0, len(queries), _TABLES_AT_ONCE):
        for number, *column in connection.fetch(" UNION ALL ".join(queries[start : start + _TABLES_AT_ONCE])):
            found[number].add(_texts(column))
    return [frozenset(found[number]) for number in range(len(tables))]


def _texts(cells: Sequence[Any]) -> tuple[str, ...]:
    return tuple(cell.decode() if isinstance(cell, bytes) else cell or "" for cell in cells)


def _column(name: str, type_name: str, collation: str, nullable: str, *, enforced: bool) -> ColumnFacts:
    not_null = nullable == "NO"
    kind = kind_by_pattern(type_name, _KINDS)
    return ColumnFacts(name, type_name, kind, not (not_null and enforced), collation or None, not_null)


def _with_generated(columns: list[ColumnFacts], generated: list[tuple[str, ...]]) -> tuple[list[ColumnFacts], set[str]]:
    """Marks the virtual columns that follow the session's zone, and names the stored ones that followed a writer's."""
    expressions = {name: (expression, extra) for name, expression, extra in generated}
    zoned = {column.name.lower() for column in columns if column.kind == Kind.TIMESTAMP}
    marked, stored = [], set()
    for column in columns:
        expression, extra = expressions.get(column.name, ("", ""))
        is_zoned = follows_zone(expression, zoned)
        if is_zoned and "VIRTUAL" in extra:
            zoned.add(column.name.lower())
        elif is_zoned:
            stored.add(column.name)
        marked.append(replace(column, follows_zone=is_zoned and "VIRTUAL" in extra))
    return marked, stored


def _indexes_in_a_zone(
    shown: Sequence[Sequence[Any]], table: TableFacts, stored: set[str], is_mariadb: bool
) -> Iterator[tuple[str, str | None]]:
    """See TableFacts.zoned_indexes."""
    instants = {each.name.lower() for each in table.columns or () if each.kind == Kind.TIMESTAMP or each.follows_zone}
    virtual = {column.name for column in table.columns or () if column.follows_zone}
    usable = [row for row in shown if not _is_hidden(row, is_mariadb)]
    for _, _, name, _, column, *_ in usable:
        if column in stored and name != "PRIMARY":
            yield name, column
    for _, _, name, _, column, *_, expression in usable:
        # A member without a name is an expression, which MySQL 8 gives last.
        if column in virtual or (not column and follows_zone(_texts([expression])[0], instants)):
            yield name, None


def _is_hidden(index_row: Sequence[Any], is_mariadb: bool) -> bool:
    """MariaDB tells whether an index is ignored, and MySQL whether it is visible."""
    return list(index_row[13:14]) == ["YES" if is_mariadb else "NO"]


def _indexes(shown: Sequence[Sequence[Any]], is_mariadb: bool) -> tuple[Index, ...]:
    members: dict[tuple[str, bool], list[tuple[str | None, bool]]] = defaultdict(list)
    for row in shown:
        _, non_unique, name, _, column, _, _, prefix, _, _, structure, *_ = row
        hidden = _is_hidden(row, is_mariadb)
        if structure in ("BTREE", "HASH"):
            members[name, not int(non_unique)].append((column, not (prefix or hidden) and structure == "BTREE"))
    return tuple(
        Index(name, tuple(column or "" for column, _ in parts), unique, all(whole for _, whole in parts))
        for (name, unique), parts in members.items()
        # A member without a name is an expression.
        if all(column for column, _ in parts)
    )
