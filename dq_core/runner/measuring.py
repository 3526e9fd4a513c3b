"""Measures gauges in as few statements as the plan allows. One rule's error leaves the others' results standing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dq_core.engines.base import Statement
from dq_core.errors import RuleError, or_error
from dq_core.judging.verdicts import GroupKey, Reading
from dq_core.metrics.measures import Aggregate, Cell, Measure, Quantity, Size, Value
from dq_core.planning.gauges import Gauge, Groups
from dq_core.planning.scans import Scan, grouped_measures, measures_of, plan
from dq_core.runner.cells import Spool, cell_text, one_cell, one_row
from dq_core.runner.rounds import Request, Rounds, session_of

# Faults that one measure can cause. The rest would only happen again to each part.
_PARTIAL_FAULTS = frozenset({"bad_sql", "no_column", "no_table", "denied", "unsupported", "full_scan"})


def statement_for(work: Scan | Cell) -> Statement:
    sql = work.source.dialect.statement(work.query)
    if isinstance(work, Cell):
        return Statement(sql, work.full_scan, most_rows=2)
    return Statement(sql, work.full_scan, counted=work.counted)


@dataclass(frozen=True)
class _Step:
    work: Scan | Cell
    # Set on a probe: the failed scan, whose shared conditions this tries by themselves.
    probes: Scan | None = None
    # Whether those are already known to be sound.
    cleared: bool = False


@dataclass(frozen=True)
class _GroupValues:
    spool: Spool
    scan: Scan
    value: Quantity

    def __iter__(self) -> Iterator[tuple[GroupKey, Value | None]]:
        width = len(self.scan.groups.by) if self.scan.groups else 0
        measures: Sequence[Measure] = self.scan.measures
        for row in self.spool:
            yield tuple(map(cell_text, row[:width])), self.value.evaluate(dict(zip(measures, row[width:], strict=True)))


class Measurements:
    def __init__(self, gauges: Sequence[Gauge], rounds: Rounds) -> None:
        self._gauges = gauges
        self._cells: dict[Measure, object] = {}
        self._sql: dict[Measure, str] = {}
        self._grouped: dict[Groups, list[tuple[Scan, Spool | RuleError, str | None]]] = defaultdict(list)
        steps = [_Step(work) for work in plan(gauges)]
        while steps:
            steps = self._round(steps, rounds)
        for size in {measure for gauge in gauges for measure in measures_of(gauge) if isinstance(measure, Size)}:
            self._cells[size] = or_error(session_of(size.source).size, size.table, size.partition)

    def reading(self, gauge: Gauge) -> Reading:
        for measure in measures_of(gauge):
            if isinstance(error := self._cells[measure], RuleError):
                raise error.with_traceback(None)
        empty = next((count for count in gauge.presence if not count.evaluate(self._cells)), None)
        if not gauge.groups:
            return Reading(gauge.value.evaluate(self._cells), self._cells, empty)
        scan, spool, _ = self._group_answer(gauge)
        if isinstance(spool, RuleError):
            raise spool.with_traceback(None)
        if not (gauge.presence or any(True for _ in spool)):
            empty = Aggregate(gauge.groups.rows, "COUNT")
        return Reading(None, self._cells, empty, _GroupValues(spool, scan, gauge.value))

    def sql(self, gauge: Gauge) -> list[str]:
        """The statements that were sent for this gauge, its value's first."""
        own = [self._group_answer(gauge)[2]] if gauge.groups else list(map(self._sql.get, gauge.value.measures()))
        return list(dict.fromkeys(filter(None, [*own, *map(self._sql.get, gauge.presence)])))

    def _group_answer(self, gauge: Gauge) -> tuple[Scan, Spool | RuleError, str | None]:
        assert gauge.groups
        wanted = set(grouped_measures(gauge))
        holding = (answer for answer in self._grouped[gauge.groups] if wanted <= set(answer[0].measures))
        return min(holding, key=lambda answer: len(answer[0].measures))

    def _round(self, steps: list[_Step], rounds: Rounds) -> list[_Step]:
        written = [or_error(statement_for, step.work) for step in steps]
        requests = [
            _request(step.work, statement)
            for step, statement in zip(steps, written, strict=True)
            if isinstance(statement, Statement)
        ]
        answers = iter(rounds.run(requests))
        following: list[_Step] = []
        for step, statement in zip(steps, written, strict=True):
            if isinstance(statement, Statement):
                following += self._settle(step, next(answers), statement.sql)
            else:
                following += self._settle(step, statement, None)
        return following

    def _settle(self, step: _Step, answer: Any, sql: str | None) -> list[_Step]:
        """Records an answer, or gives the smaller steps that will find which measure is at fault."""
        work = step.probes or step.work
        failed = isinstance(answer, RuleError)
        if step.probes and not failed:
            return [_Step(half, cleared=True) for half in step.probes.halves()]
        divisible = failed and answer.reason in _PARTIAL_FAULTS and not step.probes
        if isinstance(work, Scan) and work.groups:
            self._grouped[work.groups].append((work, answer, sql))
            return self._by_gauge(work) if divisible and not step.cleared else []
        if isinstance(work, Scan) and divisible and len(work.measures) > 1:
            probe = None if step.cleared else work.probe()
            return (
                [_Step(probe, probes=work)] if probe else [_Step(half, cleared=step.cleared) for half in work.halves()]
            )
        measures: Sequence[Measure] = work.measures if isinstance(work, Scan) else [work]
        self._cells |= dict.fromkeys(measures, answer) if failed else dict(zip(measures, answer, strict=True))
        self._sql |= dict.fromkeys(measures, sql) if sql else {}
        return []

    def _by_gauge(self, scan: Scan) -> list[_Step]:
        """A gauge's measures must stay together, to be matched group by group."""
        parts = dict.fromkeys(grouped_measures(gauge) for gauge in self._gauges if gauge.groups == scan.groups)
        return [_Step(Scan(part, scan.groups), cleared=True) for part in parts if len(part) < len(scan.measures)]


def _request(work: Scan | Cell, statement: Statement) -> Request[Any]:
    if isinstance(work, Cell):
        return Request(work.source, statement, one_cell)
    if work.groups:
        return Request(work.source, statement, lambda result: Spool(result.rows))
    return Request(work.source, statement, partial(one_row, width=len(work.measures)))
