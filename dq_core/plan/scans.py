"""Packs measures into statements: a table's aggregates share one scan."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dq_core.compile.checks import BoundCheck, Groups
from dq_core.errors import RuleError
from dq_core.metrics.measures import Aggregate, Measure, ScalarQuery
from dq_core.plan.shard_scans import adds_up, shard_by_shard
from dq_core.sql import tree as t
from dq_core.sql.catalog import Catalog
from dq_core.sql.dialect import Dialect
from dq_core.sql.inspection import has_subquery, is_random
from dq_core.sql.node import Node
from dq_core.sql.shards import Shards
from dq_core.sql.tables import Kind

_MAX_DISTINCTS = 64


@dataclass(frozen=True, eq=False)
class Scan:
    """One statement over one table. It gives one row, or one a group: its key, then the measures."""

    measures: tuple[Aggregate, ...]
    groups: Groups | None = None

    @property
    def source(self) -> Catalog:
        return self.measures[0].rows.source

    @property
    def full_scan(self) -> bool:
        return any(measure.rows.full_scan for measure in self.measures)

    @property
    def counted(self) -> bool:
        """Whether each row ends with the number of rows."""
        return bool(self.groups) and self.source.dialect.truncates_silently

    @cached_property
    def shared(self) -> tuple[Node, ...]:
        """The conditions that every measure has."""
        if self.groups:
            return self.groups.rows.where + self.groups.when
        first, *others = (measure.rows.where + measure.when for measure in self.measures)
        common = set(first).intersection(*others)
        return tuple(dict.fromkeys(part for part in first if part in common))

    @property
    def understood(self) -> tuple[Node, ...]:
        """The conditions that are known to hold for every row that it reads."""
        first, *others = (rows.understood for rows in dict.fromkeys(measure.rows for measure in self.measures))
        return (*self.shared, *set(first).intersection(*others))

    @cached_property
    def query(self) -> t.Select:
        shared = set(self.shared)
        values = [aggregate_sql(measure, shared) for measure in self.measures]
        table = self.measures[0].rows.table
        if not self.groups:
            return self._on_its_table(t.select(*values, source=table, where=(*self.shared, *self._any_slice(shared))))
        if not self.source.dialect.subqueries_anywhere and any(map(has_subquery, values)):
            raise RuleError(f"{self.source.dialect.title} cannot group a metric that needs a subquery.", "unsupported")
        # PyODPS needs pandas to read a TIMESTAMP.
        keys = [t.AsText(key) if key.kind == Kind.TIMESTAMP else key for key in self.groups.by]
        items = [t.Item(value, f"dq_value_{number}") for number, value in enumerate((*keys, *values))]
        query = self._on_its_table(replace(t.select(*items, source=table, where=self.shared), group_by=self.groups.by))
        query = replace(query, limit=self.groups.limit)
        return t.select(t.STAR, t.Item(t.CountOver(), "dq_groups"), source=query) if self.counted else query

    def _on_its_table(self, query: t.Select) -> t.Select:
        table = self.measures[0].rows.table
        if isinstance(table, Shards) and all(map(adds_up, self.measures)):
            return shard_by_shard(query, table, self.measures)
        return query

    def _any_slice(self, shared: set[Node]) -> Iterator[Node]:
        """Yields the condition that a row is in one of the slices, if the measures are on several."""
        slices = list(dict.fromkeys(measure.rows for measure in self.measures))
        if len(slices) == 1:
            return
        # Partition conditions stand by themselves as well, where the engine is sure to see them.
        pruning, whole = (
            tuple(dict.fromkeys(tuple(part for part in parts if part not in shared) for parts in each))
            for each in ([rows.pruning for rows in slices], [rows.where for rows in slices])
        )
        for rests in dict.fromkeys([pruning, whole]):
            if all(rests):
                yield t.any_of(map(t.all_of, rests))

    def halves(self) -> list["Scan"]:
        middle = len(self.measures) // 2
        return [replace(self, measures=self.measures[:middle]), replace(self, measures=self.measures[middle:])]

    def probe(self) -> "Scan | None":
        """The cheapest statement that fails if what all the measures share is at fault."""
        rows, *others = dict.fromkeys(measure.rows for measure in self.measures)
        return None if others else Scan((Aggregate(replace(rows, where=self.shared), "COUNT"),))


def aggregate_sql(measure: Aggregate, shared: set[Node]) -> Node:
    rest = [part for part in dict.fromkeys(measure.rows.where + measure.when) if part not in shared]
    when = t.all_of(rest) if rest else None
    if measure.function == "DISTINCT":
        return t.CountDistinct(tuple(column for column in measure.of if isinstance(column, t.Field)), when)
    if measure.share is not None:
        return t.Neighbour(t.only_when(when, measure.of[0]), measure.share, upper=measure.function == "ABOVE")
    if measure.function == "SHARDS":
        return t.Call("SUM", (t.Phrase((t.Word("DISTINCT"), t.only_when(when, measure.of[0]))),))
    if not (measure.of or when):
        return t.COUNT_ALL
    return t.Call(measure.function, (t.only_when(when, measure.of[0] if measure.of else t.ONE),))


def grouped_measures(bound_check: BoundCheck) -> tuple[Aggregate, ...]:
    measures = (*bound_check.value.measures(), bound_check.group_rows, bound_check.expected_number)
    return tuple(dict.fromkeys(measure for measure in measures if isinstance(measure, Aggregate)))


def measures_of(bound_check: BoundCheck) -> list[Measure]:
    """Returns the check's measures that give one number each. A grouped value is measured for each group instead."""
    return [
        *bound_check.presence,
        *(() if bound_check.groups else bound_check.value.measures()),
        *filter(None, [bound_check.selected]),
        *bound_check.shard_bits,
    ]


def scans_for(bound_checks: Sequence[BoundCheck]) -> list[Scan | ScalarQuery]:
    measures = dict.fromkeys(measure for bound_check in bound_checks for measure in measures_of(bound_check))
    together: dict[object, list[Aggregate]] = defaultdict(list)
    for measure in measures:
        if isinstance(measure, Aggregate):
            together[_sharing_key(measure)].append(measure)
    grouped: dict[Groups, dict[Aggregate, None]] = defaultdict(dict)
    for bound_check in bound_checks:
        if bound_check.groups:
            grouped[bound_check.groups] |= dict.fromkeys(grouped_measures(bound_check))
    return [
        *(scan for shared in together.values() for batch in _batches(shared) for scan in _short_enough(Scan(batch))),
        *(Scan(tuple(shared), groups) for groups, shared in grouped.items()),
        *(measure for measure in measures if isinstance(measure, ScalarQuery)),
    ]


def _sharing_key(measure: Aggregate) -> object:
    rows, dialect = measure.rows, measure.rows.source.dialect
    # A condition ends up in WHERE if all of a statement's measures share it.
    kept = frozenset(part for part in rows.where + measure.when if _must_be_in_where(part, dialect))
    # With an index, a statement for each base time reads no more rows, and tests no row against other days.
    window = None if dialect.bills_by_job or not rows.at else rows.at.timestamp()
    return rows.source, rows.table, kept, window, None if dialect.bills_by_job else _kept_apart(measure)


def _must_be_in_where(condition: Node, dialect: Dialect) -> bool:
    # In each aggregate's CASE, a random sample would be drawn again. Some engines allow a subquery only in WHERE.
    return is_random(condition) or (not dialect.subqueries_anywhere and has_subquery(condition))


def _kept_apart(measure: Aggregate) -> object:
    """What would slow down the plain aggregates of its scan, by sending all their rows through a temporary table."""
    if measure.share is not None:
        return measure.rows, measure.of, measure.when
    return isinstance(measure.rows.table, Shards) and not adds_up(measure)


def _short_enough(scan: Scan) -> list[Scan]:
    """Divides a scan of many slices until its WHERE, which names them all, is within the engine's limit."""
    most = scan.source.dialect.max_conditions
    slices = list(dict.fromkeys(measure.rows for measure in scan.measures)) if most else []
    if not most or len(slices) == 1 or sum(map(_count_comparisons, scan.query.where)) <= most:
        return [scan]
    first = set(slices[: len(slices) // 2])
    halves = (tuple(each for each in scan.measures if (each.rows in first) == is_first) for is_first in (True, False))
    return [part for half in halves for part in _short_enough(Scan(half))]


def _count_comparisons(condition: Node) -> int:
    return sum(map(_count_comparisons, condition.parts)) if isinstance(condition, t.And | t.Or) else 1


def _batches(measures: Iterable[Aggregate]) -> Iterator[tuple[Aggregate, ...]]:
    """Splits measures over statements.

    Engines limit a statement's width, and each DISTINCT keeps its own set of keys in memory.
    """
    batch: list[Aggregate] = []
    distincts = 0
    for measure in measures:
        distincts += measure.function == "DISTINCT"
        if len(batch) == measure.rows.source.dialect.max_aggregates or distincts > _MAX_DISTINCTS:
            yield tuple(batch)
            batch, distincts = [], int(measure.function == "DISTINCT")
        batch.append(measure)
    yield tuple(batch)
