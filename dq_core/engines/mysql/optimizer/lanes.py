"""Shares the work on big tables between a source's connections.

A bound check is never divided: each connection has its own snapshot, and a rule's numbers must come from one.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from dq_core.compile.checks import BoundCheck
from dq_core.engines.mysql.optimizer.access import facts_of, is_indexed
from dq_core.engines.mysql.optimizer.server import Server
from dq_core.errors import or_error
from dq_core.metrics.measures import Aggregate, Measure, ScalarQuery, Slice
from dq_core.sql import tree as t
from dq_core.sql.inspection import has_subquery
from dq_core.sql.tables import TableFacts

# Time for each row, against 1 for a plain aggregate, as measured on MariaDB.
_SCAN, _DISTINCT, _REGEX, _GROUPING, _CONDITION = 10, 17, 8, 8, 1
_LEAST_PART = 1.8 * _SCAN
_WINDOWS_TOGETHER = 16
# With fewer, a second connection costs about what it saves.
MIN_ROWS_TO_DIVIDE = 25_000


def lane_numbers(bound_checks: Sequence[BoundCheck], server: Server) -> dict[BoundCheck, int]:
    """The connection for each check on a big table. All others stay on the first, as do comparisons of rows."""
    if server.connections == 1:
        return {}
    seconds = sorted({each.base.timestamp() for each in bound_checks})
    ordinals = {second: number for number, second in enumerate(seconds)}
    has_index = cache(is_indexed)
    scans: dict[object, list[BoundCheck]] = defaultdict(list)
    is_first_busy = False
    for bound_check in bound_checks:
        if bound_check.row_diff:
            is_first_busy |= _big_slice(bound_check) is not None
        elif queries := _big_queries(bound_check):
            scans[queries].append(bound_check)
        elif rows := _big_slice(bound_check):
            # Without an index, neighbouring windows share a scan.
            window = ordinals[bound_check.base.timestamp()] // (1 if has_index(rows) else _WINDOWS_TOGETHER)
            groups = bound_check.groups
            scans[rows.table, window, groups and (groups.when, groups.by)].append(bound_check)
    parts = list(scans.values())
    if len(parts) < server.connections and is_first_busy:
        return {each: number for number, part in enumerate(parts, start=1) for each in part}
    if len(parts) < server.connections:
        parts = [part for scan in parts for part in _divided(scan, server)]
    return {each: number for number, lane in enumerate(_balanced(parts, server.connections)) for each in lane}


def _big_slice(bound_check: BoundCheck) -> Slice | None:
    slices = [measure.rows for measure in bound_check.measures() if isinstance(measure, Aggregate)]
    return slices[0] if slices and facts_of(slices[0]).is_big else None


def _big_queries(bound_check: BoundCheck) -> tuple[ScalarQuery, ...]:
    """Statements that share no scan. One that is custom SQL is taken to read the checked table."""
    queries = tuple(measure for measure in bound_check.value.measures() if isinstance(measure, ScalarQuery))
    table = or_error(bound_check.source.describe, bound_check.table) if queries else None
    return queries if isinstance(table, TableFacts) and table.is_big else ()


def _divided(scan: list[BoundCheck], server: Server) -> list[list[BoundCheck]]:
    """Splits one scan's checks between the connections.

    Reading the rows twice is worth it only when each part does more work than the reading.
    """
    rows = _big_slice(scan[0])
    if not rows or not is_indexed(rows) or scan[0].groups:
        return [scan]
    by_column: dict[object, list[BoundCheck]] = defaultdict(list)
    for bound_check in scan:
        by_column[bound_check.check.rule.terms[0].columns].append(bound_check)
    parts = _balanced(list(by_column.values()), server.connections)
    if min(map(_cost, parts)) < _LEAST_PART:
        return [scan]
    where = (part for part in rows.where if not has_subquery(part))
    expected = server.expected_rows(t.select(t.ONE, source=rows.table, where=where)) or 0
    return parts if expected >= MIN_ROWS_TO_DIVIDE else [scan]


def _balanced(parts: list[list[BoundCheck]], width: int) -> list[list[BoundCheck]]:
    chosen: list[list[BoundCheck]] = [[] for _ in range(min(width, len(parts)))]
    loads = [0] * len(chosen)
    for cost, part in sorted(((_cost(part), part) for part in parts), key=lambda pair: -pair[0]):
        lightest = loads.index(min(loads))
        chosen[lightest] += part
        loads[lightest] += cost - _SCAN
    return chosen


def _cost(bound_checks: list[BoundCheck]) -> int:
    measures = {measure for bound_check in bound_checks for measure in bound_check.value.measures()}
    grouping = _GROUPING if bound_checks[0].groups else 0
    return _SCAN + grouping + sum(map(_measure_cost, measures))


def _measure_cost(measure: Measure) -> int:
    if not isinstance(measure, Aggregate):
        return 2 * _SCAN
    regexes = sum(isinstance(node, t.Matches) for part in measure.when for node in part.walk())
    return (_DISTINCT if measure.function == "DISTINCT" else 1) + _CONDITION * len(measure.when) + _REGEX * regexes
