"""Tables and partitions, from metadata: no job is run and nothing is billed."""

from bisect import bisect
from itertools import islice
from typing import Any

from dq_core.filters.partitions import Partition
from dq_core.sql.tables import ColumnFacts, Kind, TableFacts, TableName, kind_by_pattern

_KINDS = {
    r"string|(var)?char\(.*\)": Kind.TEXT,
    r"(tiny|small|big)?int": Kind.INTEGER,
    r"decimal(\(.*\))?": Kind.DECIMAL,
    r"float": Kind.FLOAT,
    r"double": Kind.DOUBLE,
    r"boolean": Kind.BOOLEAN,
    r"date": Kind.DATE,
    r"datetime|timestamp_ntz": Kind.DATETIME,
    r"timestamp": Kind.TIMESTAMP,
}
# MaxCompute's own limit for a table.
_MOST_PARTITIONS = 60_000


def read_facts(client: Any, name: TableName) -> TableFacts:
    table = client.get_table(str(name))
    schema = table.table_schema
    keys = tuple(key.name for key in schema.partitions or ())
    return TableFacts(name, tuple(map(_column, schema.columns)), keys, is_view=bool(table.is_virtual_view))


def _column(column: Any) -> ColumnFacts:
    type_name = column.type.name.lower()
    return ColumnFacts(
        column.name, type_name, kind_by_pattern(type_name, _KINDS), declared_not_null=not column.nullable
    )


def size(client: Any, name: TableName, wanted: Partition) -> int | None:
    table = client.get_table(str(name))
    if not wanted:
        table.reload()
        return None if table.size is None or table.size < 0 else int(table.size)
    sizes = [partition.size for partition in _partitions(table) if _values(partition, wanted) == wanted]
    return int(sum(sizes)) if sizes and all(size is not None and size >= 0 for size in sizes) else None


def explain_empty(client: Any, name: TableName, wanted: Partition) -> str:
    existing = sorted({_values(partition, wanted) for partition in _partitions(client.get_table(str(name)))})
    if wanted in existing:
        return f"the partition {_path(wanted)} exists"
    place = bisect(existing, wanted)
    nearest = ", ".join(map(_path, existing[max(place - 2, 0) : place + 2]))
    return f"the partition {_path(wanted)} does not exist; " + (
        f"the nearest: {nearest}" if nearest else "nor does any"
    )


def _partitions(table: Any) -> Any:
    return islice(table.iterate_partitions(), _MOST_PARTITIONS)


def _values(partition: Any, wanted: Partition) -> Partition:
    return tuple((key, str(partition.partition_spec[key])) for key, _ in wanted)


def _path(partition: Partition) -> str:
    return "/".join(f"{key}={value}" for key, value in partition)
