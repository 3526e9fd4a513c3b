"""Measures many things on many earlier slices of one table, in one grouped statement at a time."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from dq_core.compile.checks import BoundCheck
from dq_core.compile.compiler import Compiler
from dq_core.engines.base import Session
from dq_core.errors import RuleError, SpecError, or_error
from dq_core.execute.breaking_down import break_down, statement_of
from dq_core.execute.rounds import Rounds
from dq_core.execute.sessions import Sessions
from dq_core.metrics.measures import Aggregate, Cells, Measure, Quantity, Slice
from dq_core.metrics.subject import Subject
from dq_core.plan.breakdowns import Breakdown, Texts
from dq_core.plan.scans import aggregate_sql
from dq_core.spec.loading import load_spec
from dq_core.sql import tree as t
from dq_core.sql.inspection import has_subquery
from dq_core.sql.node import Node
from dq_core.timevars.base import shift
from dq_core.timevars.expressions import TimeUnit

RuleData = str | dict[str, object]
# For each slice, oldest first: the cells of each of its groups.
Measured = list[dict[Texts, Cells]]

_MAX_LINES = 300_000
_MAX_HOURS = 7 * 24
# Each table costs statements of its own.
_MAX_TABLES = 14
_DAY, _HOUR = 86_400, 3600


@dataclass(frozen=True)
class SliceQuery:
    """Quantities of the latest slice, which are to be measured on the earlier ones too."""

    quantities: Sequence[Quantity]
    keys: tuple[Node, ...] = ()
    # Set to measure only so many of the latest slices.
    latest: int | None = None


class PastSlices:
    """One dataset at a base time, and at those before it."""

    def __init__(self, dataset: Mapping[str, object], base: datetime, sessions: Sessions, rounds: Rounds) -> None:
        self._dataset, self._sessions, self._rounds = dict(dataset), sessions, rounds
        self._compiler = Compiler(sessions.catalogs.__getitem__, {}, refuse_edges=False)
        self.base = base
        [self.latest] = self.compiled("row_count > 0")
        # By base time, oldest first.
        self.slices: dict[datetime, Slice] = {base: self.subject.rows}

    @property
    def subject(self) -> Subject:
        return self.latest.subjects[0]

    @property
    def session(self) -> Session:
        return self._sessions.of(self.latest.source)

    @property
    def is_hourly(self) -> bool:
        return any(min(each.format.units) < TimeUnit.DAY for each in self.latest.times)

    def compiled(self, rule: RuleData) -> list[BoundCheck]:
        """The rule's checks at the base time. Raises RuleError or SpecError for one that cannot be run."""
        spec = load_spec({"datasets": [self._dataset], "rules": [rule]})
        return [self._sessions.compile(self._compiler, check, self.base) for check in spec.checks]

    def reach_back(self, days: int) -> None:
        """Takes in the earlier slices of so many days."""
        found = {self.subject.rows: self.base}
        for at in self._earlier_times(days):
            try:
                rows = self._sessions.compile(self._compiler, self.latest.check, at).subjects[0].rows
            except (RuleError, SpecError):
                # As where that day's table is gone.
                continue
            found.setdefault(rows, at)
            if len({each.table for each in found}) == _MAX_TABLES:
                break
        self.slices = {at: rows for rows, at in reversed(found.items())}

    def _earlier_times(self, days: int) -> Iterator[datetime]:
        offsets = [each.nominal_seconds for each in self.latest.times]
        if not offsets:
            return
        # A filter that spans a week is stepped by more than a week, since slices must not share rows.
        span, unit = max(offsets) - min(offsets), _HOUR if self.is_hourly else _DAY
        step = span // unit + 1 if unit < span < 28 * _DAY else 1
        if self.is_hourly:
            yield from (shift(self.base, seconds=-_HOUR * n) for n in range(step, min(24 * days, _MAX_HOURS), step))
        else:
            yield from (shift(self.base, days=-n) for n in range(step, days, step))

    def measure(self, requests: Mapping[Hashable, SliceQuery]) -> dict[Hashable, Measured]:
        """Measures the requests together. Raises RuleError if the statement fails."""
        plans = {name: list(self._breakdowns(request)) for name, request in requests.items()}
        breakdowns = [breakdown for plan in plans.values() for breakdown, _ in plan]
        found = break_down(breakdowns, self._sessions, self._rounds, _MAX_LINES)
        position = {rows: number for number, rows in enumerate(self.slices.values())}
        measured: dict[Hashable, Measured] = {}
        for name, plan in plans.items():
            by_slice: list[dict[Texts, dict[Measure, object]]] = [{} for _ in position]
            nothing: Cells = {each: each.of_no_rows for _, aggregates in plan for each in aggregates}
            for breakdown, aggregates in plan:
                if isinstance(lines := found[breakdown], RuleError):
                    raise lines
                for line in lines:
                    groups = by_slice[position[breakdown.slices[line.slice_number]]]
                    groups.setdefault(line.key, dict(nothing)).update(zip(aggregates, line.values, strict=True))
            measured[name] = [dict(groups) for groups in by_slice]
        return measured

    def bytes_of(self, request: SliceQuery) -> int:
        """What the engine would bill for the request. 0 where it cannot tell."""
        breakdowns = [breakdown for breakdown, _ in self._breakdowns(request)]
        statement = or_error(statement_of, breakdowns, self.session.optimizer, _MAX_LINES)
        [size] = [None] if isinstance(statement, RuleError) else self.session.estimate([statement])
        return size if isinstance(size, int) else 0

    def _breakdowns(self, request: SliceQuery) -> Iterator[tuple[Breakdown, list[Aggregate]]]:
        measures = dict.fromkeys(measure for quantity in request.quantities for measure in quantity.measures())
        # Some engines allow a subquery only in WHERE.
        by_subquery: dict[tuple[Node, ...], list[Aggregate]] = defaultdict(list)
        for measure in measures:
            assert isinstance(measure, Aggregate)
            by_subquery[measure.when if any(map(has_subquery, measure.when)) else ()].append(measure)
        for when, aggregates in by_subquery.items():
            values = tuple(aggregate_sql(each, {*each.rows.where, *when}) for each in aggregates)
            for slices in self._chunks(request.latest):
                yield Breakdown(slices, request.keys, values, when), aggregates

    def _chunks(self, latest: int | None) -> Iterator[tuple[Slice, ...]]:
        """Slices that one WHERE can select: of one table, and within the engine's limit."""
        by_table: dict[object, list[Slice]] = defaultdict(list)
        for rows in list(self.slices.values())[-(latest or 0) :]:
            by_table[rows.table].append(rows)
        most = self.latest.source.dialect.max_conditions
        for slices in by_table.values():
            each = sum(isinstance(node, t.Condition) for part in slices[0].where for node in part.walk())
            size = max(1, most // (2 * each)) if most and each else len(slices)
            yield from (tuple(slices[start : start + size]) for start in range(0, len(slices), size))
