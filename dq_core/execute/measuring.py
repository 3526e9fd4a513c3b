"""Measures bound checks by their plan. One rule's error leaves the others' results standing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dq_core.compile.compiler import BoundCheck, Groups
from dq_core.engines.base import Statement
from dq_core.engines.mysql.optimizer.sifting import Sifted
from dq_core.engines.mysql.optimizer.windows import Windows
from dq_core.errors import RuleError, or_error
from dq_core.evaluate.readings import Reading
from dq_core.execute.cells import one_cell, one_row
from dq_core.execute.groups import GroupRows, GroupValues
from dq_core.execute.rounds import Request, Rounds, session_of
from dq_core.metrics.measures import Aggregate, Cell, Measure, Size
from dq_core.plan.plan import Lane, Work, plan
from dq_core.plan.scans import Scan, grouped_measures, measures_of

# Faults that one measure can cause. The rest would only happen again to each part.
_PARTIAL_FAULTS = frozenset({"bad_sql", "no_column", "no_table", "denied", "unsupported", "full_scan"})


def statement_for(work: Work) -> Statement:
    sql = work.source.dialect.statement(work.query)
    if isinstance(work, Cell):
        return Statement(sql, work.full_scan, most_rows=2, query=work.query)
    if isinstance(work, Windows):
        return Statement(sql)
    return Statement(sql, work.full_scan, counted=work.counted, query=work.query, understood=work.understood)


@dataclass(frozen=True)
class _Step:
    work: Work
    # Set on a probe: the failed scan, whose shared conditions this tries by themselves.
    probes: Scan | None = None
    # Whether those are already known to be sound.
    cleared: bool = False


class Measurements:
    def __init__(self, bound_checks: Sequence[BoundCheck], rounds: Rounds) -> None:
        lanes = list(map(_Answers, plan(bound_checks, tuned=rounds.tuned)))
        self._lane_of = {bound_check: lane for lane in lanes for bound_check in lane.bound_checks}
        while steps := [(number, step) for number, lane in enumerate(lanes) for step in lane.take_steps()]:
            asked = []
            for number, step in steps:
                statement = or_error(statement_for, step.work)
                if isinstance(statement, RuleError):
                    lanes[number].settle(step, statement, None)
                else:
                    asked.append((lanes[number], step, _request(step.work, replace(statement, lane=number))))
            for (lane, step, _), answer in zip(asked, rounds.run([request for *_, request in asked]), strict=True):
                lane.settle(step, answer.value, answer.sql)
        for lane in lanes:
            lane.read_sizes()

    def reading(self, bound_check: BoundCheck) -> Reading:
        return self._lane_of[bound_check].reading(bound_check)

    def sql(self, bound_check: BoundCheck) -> list[str]:
        """The statements that were sent for this bound check, its value's first."""
        return self._lane_of[bound_check].sql(bound_check)


class _Answers:
    """What one lane has measured, and what it has still to ask."""

    def __init__(self, lane: Lane) -> None:
        self.bound_checks = lane.bound_checks
        self._steps = list(map(_Step, lane.work))
        self._cells: dict[Measure, object] = {}
        self._sql: dict[Measure, str] = {}
        self._grouped: dict[Groups, list[tuple[Scan, GroupRows | RuleError, str | None]]] = defaultdict(list)

    def take_steps(self) -> list[_Step]:
        steps, self._steps = self._steps, []
        return steps

    def settle(self, step: _Step, answer: Any, sql: str | None) -> None:
        """Records an answer, or the smaller steps that will find which measure is at fault."""
        work = step.probes or step.work
        failed = isinstance(answer, RuleError)
        divisible = failed and answer.reason in _PARTIAL_FAULTS and not step.probes
        if step.probes and not failed:
            self._steps += [_Step(half, cleared=True) for half in step.probes.halves()]
        elif isinstance(work, Windows) and divisible:
            self._steps += map(_Step, work.scans)
        elif isinstance(work, Sifted) and divisible:
            self._steps.append(_Step(work.plain))
        elif isinstance(work, Scan) and work.groups:
            self._grouped[work.groups].append((work, answer, sql))
            self._steps += self._by_bound_check(work) if divisible and not step.cleared else []
        elif isinstance(work, Scan) and divisible and not step.cleared and (refused := _refused_for_free(work)):
            self._cells |= refused
            sound = tuple(measure for measure in work.measures if measure not in refused)
            self._steps += [_Step(Scan(sound), cleared=True)] if sound else []
        elif isinstance(work, Scan) and divisible and len(work.measures) > 1:
            probe = None if step.cleared else work.probe()
            self._steps += (
                [_Step(probe, probes=work)] if probe else [replace(step, work=half) for half in work.halves()]
            )
        else:
            measures: Sequence[Measure] = [work] if isinstance(work, Cell) else work.measures
            self._cells |= dict.fromkeys(measures, answer) if failed else dict(zip(measures, answer, strict=True))
            self._sql |= dict.fromkeys(measures, sql) if sql else {}

    def read_sizes(self) -> None:
        for size in {
            measure
            for bound_check in self.bound_checks
            for measure in measures_of(bound_check)
            if isinstance(measure, Size)
        }:
            self._cells[size] = or_error(session_of(size.source).size, size.table, size.partition)

    def reading(self, bound_check: BoundCheck) -> Reading:
        for measure in measures_of(bound_check):
            if isinstance(error := self._cells[measure], RuleError):
                raise error.with_traceback(None)
        empty = next((count for count in bound_check.presence if not count.evaluate(self._cells)), None)
        if not bound_check.groups:
            return Reading(bound_check.value.evaluate(self._cells), self._cells, empty)
        _, groups, _ = self._group_answer(bound_check)
        if isinstance(groups, RuleError):
            raise groups.with_traceback(None)
        if not (bound_check.presence or groups):
            empty = Aggregate(bound_check.groups.rows, "COUNT")
        return Reading(None, self._cells, empty, GroupValues(groups, bound_check.value), groups.passed)

    def sql(self, bound_check: BoundCheck) -> list[str]:
        own = (
            [self._group_answer(bound_check)[2]]
            if bound_check.groups
            else list(map(self._sql.get, bound_check.value.measures()))
        )
        return list(dict.fromkeys(filter(None, [*own, *map(self._sql.get, bound_check.presence)])))

    def _group_answer(self, bound_check: BoundCheck) -> tuple[Scan, GroupRows | RuleError, str | None]:
        assert bound_check.groups
        wanted = set(grouped_measures(bound_check))
        holding = (answer for answer in self._grouped[bound_check.groups] if wanted <= set(answer[0].measures))
        return min(holding, key=lambda answer: len(answer[0].measures))

    def _by_bound_check(self, scan: Scan) -> list[_Step]:
        """A bound check's measures must stay together, to be matched group by group."""
        parts = dict.fromkeys(
            grouped_measures(bound_check) for bound_check in self.bound_checks if bound_check.groups == scan.groups
        )
        return [_Step(Scan(part, scan.groups), cleared=True) for part in parts if len(part) < len(scan.measures)]


def _refused_for_free(scan: Scan) -> dict[Measure, RuleError]:
    """The measures that do not compile, found by estimates: each half that ran instead would be billed."""

    def refusal(part: Scan) -> RuleError | None:
        estimate = or_error(lambda: session_of(part.source).estimate([statement_for(part)])[0])
        return estimate if isinstance(estimate, RuleError) and estimate.reason in _PARTIAL_FAULTS else None

    def refused(part: Scan) -> dict[Measure, RuleError]:
        error = refusal(part)
        if not error or len(part.measures) == 1:
            return dict.fromkeys(part.measures, error) if error else {}
        return {measure: fault for half in part.halves() for measure, fault in refused(half).items()}

    if not scan.source.dialect.bills_by_job or len(scan.measures) == 1:
        return {}
    # An external table cannot be estimated at all, and a fault in the shared filter needs no search.
    return {} if refusal(Scan((Aggregate(scan.measures[0].rows, "COUNT"),))) else refused(scan)


def _request(work: Work, statement: Statement) -> Request[Any]:
    if isinstance(work, Cell):
        return Request(work.source, statement, one_cell)
    if isinstance(work, Windows):
        return Request(work.source, statement, lambda result: work.values(result.rows))
    if work.groups:
        return Request(work.source, statement, partial(GroupRows, work))
    return Request(work.source, statement, partial(one_row, width=len(work.measures)))
