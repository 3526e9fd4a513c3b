"""Reads a table's columns and indexes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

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
# Behind these, a unique key may hold only within a shard.
_SHARDING_PROXIES = re.compile("tddl|pxc|drds|polardb-x|vitess|sharding|mycat", re.IGNORECASE)


def about_table(columns: str, table: TableName, dialect: Dialect) -> str:
    database = dialect.string(table.parts[-2]) if len(table.parts) > 1 else "DATABASE()"
    name = dialect.string(table.short)
    return f"SELECT {columns} FROM information_schema.TABLES WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {name}"


def read_facts(table: TableName, connection: Connection, dialect: Dialect) -> TableFacts:
    fetch = connection.fetch
    described = fetch(f"SHOW FULL COLUMNS FROM {dialect.write(table)}")
    found = fetch(about_table("ENGINE, TABLE_ROWS, CREATE_OPTIONS", table, dialect))
    storage, rows, options = found[0] if len(found) == 1 else (None, None, None)
    # Views, MERGE tables and the like declare constraints that nothing enforces.
    enforced = storage == "InnoDB" and not _SHARDING_PROXIES.search(connection.server_version)
    columns = []
    for name, declared, collation, nullable, *_ in described:
        type_name = declared.decode() if isinstance(declared, bytes) else declared
        kind = kind_by_pattern(type_name, _KINDS)
        columns.append(ColumnFacts(name, type_name, kind, nullable != "NO" or not enforced, collation))
    if not enforced:
        return TableFacts(table, tuple(columns))
    indexes = _indexes(fetch(f"SHOW INDEX FROM {dialect.write(table)}"), connection.is_mariadb)
    return TableFacts(table, tuple(columns), indexes=indexes, partitioned="partitioned" in (options or ""), rows=rows)


def _indexes(shown: Sequence[Sequence[Any]], is_mariadb: bool) -> tuple[Index, ...]:
    members: dict[tuple[str, bool], list[tuple[str | None, bool]]] = defaultdict(list)
    for _, non_unique, name, _, column, _, _, prefix, _, _, structure, *rest in shown:
        # MariaDB tells whether an index is ignored, and MySQL whether it is visible.
        hidden = rest[2:3] == ["YES" if is_mariadb else "NO"]
        if structure in ("BTREE", "HASH"):
            members[name, not int(non_unique)].append((column, not (prefix or hidden) and structure == "BTREE"))
    return tuple(
        Index(name, tuple(column or "" for column, _ in parts), unique, all(whole for _, whole in parts))
        for (name, unique), parts in members.items()
        # A member without a name is an expression.
        if all(column for column, _ in parts)
    )
