"""One grouped scan for many base times, where each alone would read the whole table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from itertools import combinations, groupby
from typing import Any

from dq_core.engines.mysql.optimizer.access import facts_of, is_indexed
from dq_core.engines.mysql.optimizer.server import Server
from dq_core.engines.mysql.optimizer.varying import may_vary
from dq_core.engines.rows import Spool
from dq_core.metrics.measures import Slice
from dq_core.plan.plan import Rewrite, ScanRows, Work
from dq_core.plan.scans import Scan, aggregate_sql
from dq_core.sql import tree as t
from dq_core.sql.node import Node
from dq_core.sql.shards import Shards
from dq_core.sql.tables import Kind

# Up to here WHERE names each window. Past it, testing that would cost more than aggregating the rows between them.
_FEW_WINDOWS = 8
_WINDOW = t.Column("dq_window")


@dataclass(frozen=True)
class _Bound:
    column: t.Column
    literal: Node
    # Bounds of one kind sort as their values do, under any collation.
    kind: object
    value: Any
    included: bool


@dataclass(frozen=True, eq=False)
class Windows(Rewrite):
    """Scans whose slices share no row. Each row has its scan's number, any group's key, and then the aggregates."""

    scans: tuple[Scan, ...]

    @cached_property
    def _aggregates(self) -> list[list[Node]]:
        """Returns each scan's measures, without the conditions that choose its window."""
        return [[aggregate_sql(measure, set(_where(scan))) for measure in scan.measures] for scan in self.scans]

    @cached_property
    def _columns(self) -> list[Node]:
        return list(dict.fromkeys(aggregate for own in self._aggregates for aggregate in own))

    @cached_property
    def query(self) -> t.Select:
        wheres = [_where(scan) for scan in self.scans]
        shared = [part for part in wheres[0] if all(part in where for where in wheres)]
        own = [t.all_of(part for part in where if part not in shared) for where in wheres]
        where = [*_hull(wheres), *shared]
        if len(own) <= _FEW_WINDOWS:
            where.append(t.any_of(own))
        window = t.Case(tuple(t.When(condition, t.Number(str(number))) for number, condition in enumerate(own)))
        items = t.Item(window, _WINDOW.name), *_keys(self.scans[0]), *self._columns
        query = t.select(*items, source=_slice(self.scans[0]).table, where=where)
        return replace(query, group_by=(_WINDOW, *_keys(self.scans[0])), order_by=(_WINDOW,))

    def split(self, rows: Iterable[Sequence[Any]]) -> list[ScanRows]:
        # What a scan gives when its slice has no rows.
        found = [ScanRows([] if scan.groups else [[each.of_no_rows for each in scan.measures]]) for scan in self.scans]
        width = len(_keys(self.scans[0]))
        position_of = {column: 1 + width + number for number, column in enumerate(self._columns)}
        for number, own_rows in groupby(rows, lambda row: row[0]):
            # Rows between the windows have no number.
            if number is not None:
                positions = [*range(1, 1 + width), *map(position_of.__getitem__, self._aggregates[number])]
                cut = ([row[position] for position in positions] for row in own_rows)
                found[number] = ScanRows(Spool(cut) if width else list(cut))
        return found


def with_windows(work: Sequence[Work], server: Server) -> list[Work]:
    alike: dict[object, list[Scan]] = defaultdict(list)
    result: list[Work] = []
    for each in work:
        if isinstance(each, Scan) and each.source is server.catalog and _reads_the_whole_table_for_one_slice(each):
            kinds = frozenset((measure.function, measure.of) for measure in each.measures)
            alike[_slice(each).table, _keys(each), kinds].append(each)
        else:
            result.append(each)
    for scans in alike.values():
        merged = Windows(tuple(scans))
        result += [merged] if _is_sound(merged, server) else scans
    return result


def _is_sound(merged: Windows, server: Server) -> bool:
    """Whether no row can be in two windows, and the one statement is of a size that the server handles well."""
    if len(merged.scans) == 1 or any(map(may_vary, _where(merged.scans[0]))):
        return False
    bounds = [_bounds(_slice(scan).understood) for scan in merged.scans]
    if not all(_before(a, b) or _before(b, a) for a, b in combinations(bounds, 2)):
        return False
    keys = _keys(merged.scans[0])
    # A TIMESTAMP is selected as text, and so differs from its key. Many groups are better sifted, day by day.
    if any(key.kind == Kind.TIMESTAMP for key in keys):
        return False
    if keys and server.has_many_groups(facts_of(_slice(merged.scans[0])), keys):
        return False
    return len(merged.query.items) <= merged.source.dialect.max_aggregates


def _reads_the_whole_table_for_one_slice(scan: Scan) -> bool:
    rows, *others = {measure.rows for measure in scan.measures}
    # A percentile is numbered within its scan's own groups, and a union's statement is already one for each shard.
    if isinstance(rows.table, Shards) or any(measure.share is not None for measure in scan.measures):
        return False
    return bool(rows.where) and not others and not is_indexed(rows)


def _slice(scan: Scan) -> Slice:
    return scan.measures[0].rows


def _keys(scan: Scan) -> tuple[t.Field, ...]:
    return scan.groups.by if scan.groups else ()


def _where(scan: Scan) -> tuple[Node, ...]:
    """The conditions that choose the scan's window. A group exists only if it has a row that meets the rule's."""
    return scan.shared if scan.groups else _slice(scan).where


def _bounds(where: Iterable[Node]) -> tuple[list[_Bound], list[_Bound]]:
    """The lower and upper bounds that a slice puts on columns."""
    lows: list[_Bound] = []
    highs: list[_Bound] = []
    for part in where:
        match part:
            case t.Compare(operator, t.Column() as column, literal) if operator != "<>":
                if operator in ("=", ">", ">="):
                    lows += _bound(column, literal, "=" in operator)
                if operator in ("=", "<", "<="):
                    highs += _bound(column, literal, "=" in operator)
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
