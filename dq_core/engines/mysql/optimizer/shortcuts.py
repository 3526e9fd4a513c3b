"""Leaves out what a table's schema already proves."""

from dataclasses import replace

from dq_core.metrics.measures import Aggregate
from dq_core.sql import tree as t
from dq_core.sql.node import Node


def with_schema_shortcuts(measure: Aggregate) -> Aggregate:
    table = measure.rows.source.describe(measure.rows.table)

    def never_null(value: Node) -> bool:
        return isinstance(value, t.Column) and not table.column(value.name).nullable

    def always_true(condition: Node) -> bool:
        match condition:
            case t.Not(t.IsNull(value)):
                return never_null(value)
            case t.Or(parts):
                return any(map(always_true, parts))
        return False

    measure = replace(measure, when=tuple(part for part in measure.when if not always_true(part)))
    if measure.function == "DISTINCT":
        names = {column.name for column in measure.of if isinstance(column, t.Column)}
        keys = [index.columns for index in table.indexes or () if index.proves_uniqueness]
        if any(set(key) <= names for key in keys):
            measure = replace(measure, function="COUNT", of=())
    if measure.function == "COUNT" and measure.of and never_null(measure.of[0]):
        return replace(measure, of=())
    return measure
