"""One grouped scan for many base times, where each alone would read the whole table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from itertools import combinations
from typing import Any

from dq_core.engines.mysql.optimizer.access import is_indexed
from dq_core.metrics.measures import Aggregate, Cell
from dq_core.plan.scans import Scan, aggregate_sql
from dq_core.sql import tree as t
from dq_core.sql.catalog import Catalog
from dq_core.sql.node import Node

# Up to here WHERE names each window. Past it, testing that would cost more than aggregating the rows between them.
_FEW_WINDOWS = 8


@dataclass(frozen=True)
class _Bound:
    column: t.Column
    literal: Node
    # Bounds of one kind sort as their values do, under any collation.
    kind: object
    value: Any
    included: bool


@dataclass(frozen=True, eq=False)
class Windows:
    """Scans whose slices share no row. It gives a row for each that has any: its number, then the aggregates."""

    scans: tuple[Scan, ...]

    @property
    def source(self) -> Catalog:
        return self.scans[0].source

    @cached_property
    def measures(self) -> tuple[Aggregate, ...]:
        return tuple(measure for scan in self.scans for measure in scan.measures)

    @cached_property
    def _aggregates(self) -> list[Node]:
        return [aggregate_sql(measure, set(measure.rows.where)) for measure in self.measures]

    @cached_property
    def query(self) -> t.Select:
        wheres = [scan.measures[0].rows.where for scan in self.scans]
        shared = [part for part in wheres[0] if all(part in where for where in wheres)]
        own = [t.all_of(part for part in where if part not in shared) for where in wheres]
        window = t.Case(tuple(t.When(condition, t.Number(str(number))) for number, condition in enumerate(own)))
        where = [*_hull(wheres), *shared, *([t.any_of(own)] if len(own) <= _FEW_WINDOWS else [])]
        items = t.Item(window, "dq_window"), *dict.fromkeys(self._aggregates)
        return replace(
            t.select(*items, source=self.measures[0].rows.table, where=where), group_by=(t.Column("dq_window"),)
        )

    def values(self, rows: Iterable[Sequence[object]]) -> list[object]:
        """One for each measure."""
        found = {row[0]: dict(zip(dict.fromkeys(self._aggregates), row[1:], strict=True)) for row in rows}
        numbers = (number for number, scan in enumerate(self.scans) for _ in scan.measures)
        return [
            found[number][aggregate] if number in found else measure.of_no_rows
            for number, measure, aggregate in zip(numbers, self.measures, self._aggregates, strict=True)
        ]


def with_windows(work: Sequence[Scan | Cell]) -> list[Scan | Cell | Windows]:
    alike: dict[object, list[Scan]] = defaultdict(list)
    rest: list[Scan | Cell | Windows] = []
    for each in work:
        if isinstance(each, Scan) and _reads_the_whole_table_for_one_slice(each):
            kinds = frozenset((measure.function, measure.of) for measure in each.measures)
            alike[each.source, each.measures[0].rows.table, kinds].append(each)
        else:
            rest.append(each)
    for scans in alike.values():
        bounds = [_bounds(scan.measures[0].rows.where) for scan in scans]
        apart = all(_before(a, b) or _before(b, a) for a, b in combinations(bounds, 2))
        merged = Windows(tuple(scans))
        fits = len(scans) > 1 and apart and len(merged.query.items) <= merged.source.dialect.most_aggregates
        rest += [merged] if fits else scans
    return rest


def _reads_the_whole_table_for_one_slice(scan: Scan) -> bool:
    rows, *others = {measure.rows for measure in scan.measures}
    if others or scan.groups or scan.source.dialect.bills_by_job or is_indexed(rows):
        return False
    return bool(rows.where)


def _bounds(where: Iterable[Node]) -> tuple[list[_Bound], list[_Bound]]:
    """The lower and upper bounds that a slice puts on columns."""
    lows: list[_Bound] = []
    highs: list[_Bound] = []
    for part in where:
        match part:
            case t.Compare(operator, t.Column() as column, literal) if operator != "<>":
                lows += _bound(column, literal, "=" in operator) if operator[0] != "<" else []
                highs += _bound(column, literal, "=" in operator) if operator[0] != ">" else []
            case t.Between(t.Column() as column, low, high):
                lows += _bound(column, low, True)
                highs += _bound(column, high, True)
    return lows, highs


def _bound(column: t.Column, literal: Node, included: bool) -> list[_Bound]:
    match literal:
        case t.Moment(value):
            return [_Bound(column, literal, datetime, value, included)]
        case t.Number(spelling):
            return [_Bound(column, literal, Decimal, Decimal(spelling), included)]
        case t.Text(value) if re.fullmatch("[0-9][0-9: /-]*", value):
            return [_Bound(column, literal, re.sub("[0-9]", "0", value), value, included)]
    return []


def _before(first: tuple[list[_Bound], list[_Bound]], second: tuple[list[_Bound], list[_Bound]]) -> bool:
    return any(
        high.value < low.value or (high.value == low.value and not (high.included and low.included))
        for high in first[1]
        for low in second[0]
        if (high.column, high.kind) == (low.column, low.kind)
    )


def _hull(wheres: Sequence[Iterable[Node]]) -> Iterator[Node]:
    """Bounds that hold for all the slices."""
    for side, operator, outermost in ((0, ">=", min), (1, "<=", max)):
        each = [{(bound.column, bound.kind): bound for bound in _bounds(where)[side]} for where in wheres]
        for key in (key for key in each[0] if all(key in bounds for bounds in each)):
            yield t.Compare(
                operator, key[0], outermost((bounds[key] for bounds in each), key=lambda b: b.value).literal
            )
