"""Reads only what an index gives, where no rule needs the whole slice.

One row tells that a slice has rows, and one tells an indexed column's least or greatest value. A rule whose own
filter finds few rows by an index gets a statement of its own, with that filter in WHERE.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dq_core.engines.mysql.optimizer.access import facts_of, is_indexed, is_searched_exactly, searches_an_index
from dq_core.engines.mysql.optimizer.server import Server
from dq_core.metrics.measures import Aggregate, Measure
from dq_core.plan.plan import Rewrite, ScanRows, Work
from dq_core.plan.scans import Scan
from dq_core.sql import tree as t
from dq_core.sql.inspection import columns_in
from dq_core.sql.node import Node
from dq_core.sql.tables import NUMBERS, TIMES, TableFacts

# Reading a row through an index costs about as much as this many rows in order.
_LOOK_UP_COST = 5
# Each costs an EXPLAIN and a statement.
_MAX_FILTERS = 16


@dataclass(frozen=True, eq=False)
class LookUps(Rewrite):
    """A count comes back as 1 or 0."""

    scans: tuple[Scan]

    @cached_property
    def query(self) -> t.Select:
        return t.Select(tuple(t.Item(_look_up(measure)) for measure in self.scans[0].measures))

    def split(self, rows: Iterable[Sequence[Any]]) -> list[ScanRows]:
        return [ScanRows(list(rows))]


def looked_up(scan: Scan, valued: Collection[Measure], server: Server) -> list[Work]:
    """Replaces a scan with index look-ups, where that pays.

    `valued` has the measures whose number a rule needs. Of any other count, only that it is above 0 matters.
    """
    rows = scan.measures[0].rows
    table = facts_of(rows)
    if not (table.is_big or table.is_view):
        return [scan]
    one_row: list[Aggregate] = []
    by_filter: dict[tuple[Node, ...], list[Aggregate]] = defaultdict(list)
    for measure in scan.measures:
        if measure not in valued or _is_at_an_end(measure):
            one_row.append(measure)
        else:
            by_filter[_searchable(measure.when, table)].append(measure)
    if by_filter and (is_indexed(rows) or not _find_few_rows(by_filter, server)):
        return [scan]
    if table.is_view and not _view_has_indexes_for([each for each in one_row if each in valued], server):
        return [scan]
    own_scans = [Scan(tuple(measures)) for measures in by_filter.values()]
    return [*own_scans, LookUps((Scan(tuple(one_row)),))] if one_row else [*own_scans]


def _searchable(conditions: tuple[Node, ...], table: TableFacts) -> tuple[Node, ...]:
    """The conditions by which an index can find rows. None of them, if any index might find other rows."""
    # Custom SQL in WHERE might be searched in a way that we cannot see.
    if any(isinstance(node, t.Native) for part in conditions for node in part.walk()):
        return ()
    indexed = {name for index in table.indexes or () for name in index.columns}
    for part in conditions:
        could_be_searched = any(column.name in indexed for column in columns_in(part))
        if could_be_searched and not is_searched_exactly(part, table):
            return ()
    return tuple(part for part in conditions if searches_an_index(part, table))


def _find_few_rows(by_filter: dict[tuple[Node, ...], list[Aggregate]], server: Server) -> bool:
    """Whether searching for each filter's rows costs less than one scan."""
    if () in by_filter or len(by_filter) > _MAX_FILTERS:
        return False
    total = 0.0
    for conditions, (measure, *_) in by_filter.items():
        expected = server.expected_rows(t.select(t.ONE, source=measure.rows.table, where=conditions))
        if expected is None:
            return False
        total += expected
    return total * _LOOK_UP_COST < (facts_of(measure.rows).rows or 0)


def _is_at_an_end(measure: Aggregate) -> bool:
    """Whether it is the least or greatest value of a column that has an index, or in a view may have one."""
    if measure.function not in ("MIN", "MAX"):
        return False
    value = measure.of[0]
    column = value.value if isinstance(value, t.AsNumber | t.Epoch) else value
    if not isinstance(column, t.Column) or column.shift:
        return False
    table = facts_of(measure.rows)
    conditions = t.all_of(measure.rows.where + measure.when)
    return (
        # An ENUM's index is not in the order of its text.
        column.kind in NUMBERS | TIMES
        and (table.is_view or any(index.whole and index.columns[0] == column.name for index in table.indexes or ()))
        and set(columns_in(conditions)) <= {column}
        and not any(isinstance(part, t.Native | t.Select) for part in conditions.walk())
    )


def _view_has_indexes_for(measures: list[Aggregate], server: Server) -> bool:
    """Asks the server whether it can find each value without sorting. A view has no indexes of its own to describe."""

    def needs_no_sort(measure: Aggregate) -> bool:
        steps = server.steps(_first_in_order(measure))
        return len(steps) == 1 and bool(steps[0].get("key")) and "filesort" not in (steps[0]["Extra"] or "")

    return bool(measures) and all(map(needs_no_sort, measures))


def _look_up(measure: Aggregate) -> Node:
    if measure.function == "COUNT":
        return t.Exists(t.select(t.ONE, source=measure.rows.table, where=measure.rows.where + measure.when))
    return t.Scalar(_first_in_order(measure))


def _first_in_order(measure: Aggregate) -> t.Select:
    [column] = columns_in(measure.of[0])
    where = (*measure.rows.where, *measure.when, t.Not(t.IsNull(column)))
    # Without its kind, so that an instant is ordered as it is stored, and not by the wall clock.
    order = t.Phrase((t.Column(column.name), t.Word("ASC" if measure.function == "MIN" else "DESC")))
    return replace(t.select(measure.of[0], source=measure.rows.table, where=where), order_by=(order,), limit=1)
