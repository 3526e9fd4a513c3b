"""Reads no whole slice where one row tells: that a slice has rows, or an indexed column's least or greatest value."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from dq_core.engines.mysql.optimizer.access import facts_of
from dq_core.metrics.measures import Aggregate, Measure
from dq_core.plan.scans import Scan
from dq_core.sql import tree as t
from dq_core.sql.node import Node
from dq_core.sql.tables import NUMBERS, TIMES


@dataclass(frozen=True, eq=False)
class LookUps(Scan):
    """A count comes back as 1 or 0."""

    @cached_property
    def query(self) -> t.Select:
        return t.Select(tuple(t.Item(_look_up(measure)) for measure in self.measures))


def looked_up(scan: Scan, valued: Collection[Measure]) -> Scan:
    """`valued` has the measures whose number a rule needs. Of any other count, only that it is above 0 matters."""
    one_row_tells = facts_of(scan.measures[0].rows).is_big and all(
        measure not in valued or _is_at_an_index_end(measure) for measure in scan.measures
    )
    return LookUps(scan.measures) if one_row_tells else scan


def _is_at_an_index_end(measure: Aggregate) -> bool:
    if measure.function not in ("MIN", "MAX"):
        return False
    [column] = t.columns_in(measure.of[0])
    conditions = t.all_of(measure.rows.where + measure.when)
    return (
        # An ENUM's index is not in the order of its text.
        column.kind in NUMBERS | TIMES
        and any(index.whole and index.columns[0] == column.name for index in facts_of(measure.rows).indexes or ())
        and set(t.columns_in(conditions)) <= {column}
        and not any(isinstance(part, t.Native | t.Select) for part in conditions.walk())
    )


def _look_up(measure: Aggregate) -> Node:
    rows = t.select(t.ONE, source=measure.rows.table, where=measure.rows.where + measure.when)
    if measure.function == "COUNT":
        return t.Exists(rows)
    [column] = t.columns_in(measure.of[0])
    # Without its kind, so that an instant is ordered as it is stored, and not by the wall clock.
    order = t.Phrase((t.Column(column.name), t.Word("ASC" if measure.function == "MIN" else "DESC")))
    where = (*rows.where, t.Not(t.IsNull(column)))
    return t.Scalar(replace(rows, items=(t.Item(measure.of[0]),), where=where, order_by=(order,), limit=1))
