"""One run of a spec, at one or more base times. The CLI and the operator, blocking or deferred, all use it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

from dq_core.compile.compiler import BoundCheck, Compiler
from dq_core.compile.reader import Memory
from dq_core.engines.base import Session, Settings, Source
from dq_core.engines.jobs import Waiting
from dq_core.engines.mysql.optimizer.access import facts_of, index_advice
from dq_core.errors import RuleError, SpecError, or_error
from dq_core.evaluate.readings import Verdict
from dq_core.execute.dry_run import dry_run
from dq_core.execute.measuring import Measurements
from dq_core.execute.outcomes import Outcome, collect_rows
from dq_core.execute.rounds import Rounds, session_of
from dq_core.followups.accept_command import accept_command
from dq_core.followups.baselines import Baselines
from dq_core.history.database import Database
from dq_core.history.runs import write_runs
from dq_core.history.series import series_of
from dq_core.options import RunOptions
from dq_core.result import Result
from dq_core.spec.model import Check, SourceName, Spec

if TYPE_CHECKING:
    from sqlalchemy import Connection

log = logging.getLogger(__name__)

# How often to start again when a table was replaced while it was being measured.
_MOST_TRIES = 3
_NOT_JUDGED = Verdict("error", None, "the rule was not run.", "not_run")


class Run:
    def __init__(
        self, spec: Spec, bases: Sequence[datetime], sources: Mapping[SourceName, Source], options: RunOptions
    ) -> None:
        """Raises SpecError for whatever can be found without a connection."""
        self._spec, self._options = spec, options
        self._bases = sorted(bases, key=datetime.timestamp)
        memory = Memory()
        dialects = {name: source.dialect for name, source in sources.items()}
        # Among several base times, one at an edge errors by itself.
        self._alone = len(bases) == 1 and not options.backfill
        first = self._bases[: 1 if options.backfill else None]
        tried = dry_run(spec, first, dialects, options.variables, memory, refuse_edges=self._alone)
        self._notes = [*options.notes, *map(str, tried.warnings)]
        # Known even for a check that then cannot reach its table.
        self._rendered = {
            (bound_check.check, bound_check.base.timestamp()): bound_check for bound_check in tried.bound_checks
        }
        for table, text in dict.fromkeys((g.table, g.filter_text) for g in tried.bound_checks if g.filter_text):
            log.info("Filter on %s: %s", table, text)
        settings = Settings(self._bases[-1], options.query_timeout, options.max_bytes, options.checkpoint)
        self._opened = {source: source.open(settings) for source in dict.fromkeys(sources.values())}
        self._sessions: dict[SourceName, Session] = {name: self._opened[source] for name, source in sources.items()}
        self._compiler = self._new_compiler(memory)
        self._store = Database(options.history) if options.history else None
        self._rounds = Rounds(self._opened.values(), defer=options.defer, tuned=options.tuned)

    def execute(self) -> list[Result]:
        """A result for each base time. No query outlives this, unless it raises Waiting."""
        with ExitStack() as cleanup:
            for closing in filter(None, (self._store, *self._opened.values())):
                cleanup.callback(closing.close)
            stops = cleanup.enter_context(ExitStack())
            for session in self._opened.values():
                stops.callback(session.stop)
            try:
                return self._execute()
            except Waiting:
                stops.pop_all()
                raise

    def cancel(self) -> None:
        """From a signal handler or another thread. `execute` then raises Cancelled."""
        self._rounds.cancel()

    def _execute(self) -> list[Result]:
        for tries_left in reversed(range(_MOST_TRIES)):
            outcomes, baselines = self._measure_and_judge()
            changed = {session: or_error(session.forget_changed_tables) for session in self._opened.values()}
            names = [str(table) for found in changed.values() if isinstance(found, list) for table in found]
            if not (names and tries_left):
                break
            log.info("The definition of %s changed while it was measured. Measuring again.", ", ".join(names))
            self._compiler = self._new_compiler(Memory())
        for session, found in changed.items():
            if found:
                unsettled = RuleError(f"{', '.join(names)} kept changing its definition while it was measured.", "busy")
                self._withdraw_passes(outcomes, session, found if isinstance(found, RuleError) else unsettled)
        self._notes += [str(note) for outcome in outcomes if outcome.bound_check for note in outcome.bound_check.notes]
        self._rounds.check_cancelled()
        return self._kept(outcomes, baselines)

    def _withdraw_passes(self, outcomes: list[Outcome], session: Session, error: RuleError) -> None:
        """What passed may rest on a definition that the table no longer had."""
        for outcome in outcomes:
            reads_it = any(self._sessions[dataset.source] is session for dataset in outcome.check.datasets)
            if reads_it and outcome.verdict.status in ("pass", "warn"):
                outcome.verdict = Verdict.of_error(error)

    def _new_compiler(self, memory: Memory) -> Compiler:
        return Compiler(self._sessions.__getitem__, self._options.variables, self._options.tuned, memory=memory)

    def _measure_and_judge(self) -> tuple[list[Outcome], Baselines]:
        outcomes = list(self._prepare())
        bound_checks = {outcome.bound_check: outcome.series for outcome in outcomes if outcome.bound_check}
        self._advise(list(bound_checks))
        baselines = Baselines(self._store, bound_checks, self._options)
        earlier = baselines.to_measure(self._compiler.build, self._options.checkpoint)
        measured = Measurements([*bound_checks, *earlier], self._rounds)
        baselines.learn(measured.reading)
        if further_back := baselines.to_measure(self._compiler.build, self._options.checkpoint, measured.reading):
            baselines.learn(Measurements(further_back, self._rounds).reading)
        explain_empty = cache(lambda session, table, partition: session.explain_empty(table, partition))
        for outcome in outcomes:
            if bound_check := outcome.bound_check:
                outcome.sql = measured.sql(bound_check)
                try:
                    reading = measured.reading(bound_check)
                    outcome.verdict = baselines.judge(bound_check, reading)
                except RuleError as error:
                    outcome.verdict = Verdict.of_error(error)
                    continue
                if self._options.history and (rule_id := baselines.acceptable_as(bound_check, outcome.verdict)):
                    outcome.accept_command = accept_command(rule_id, bound_check.base, self._options.history)
                own_slice_is_empty = (
                    reading.empty and reading.empty.rows.table == bound_check.table and bound_check.partition
                )
                if own_slice_is_empty and (
                    cause := explain_empty(session_of(bound_check.source), bound_check.table, bound_check.partition)
                ):
                    outcome.remark(cause)
        collect_rows(outcomes, self._rounds)
        return outcomes, baselines

    def _advise(self, bound_checks: list[BoundCheck]) -> None:
        slices = dict.fromkeys(count.rows for bound_check in bound_checks for count in bound_check.presence)
        for advice, rows in {index_advice(rows): rows for rows in slices}.items():
            if advice:
                log.info("Speed: %s", advice)
                self._notes += [advice] if facts_of(rows).is_big else []

    def _prepare(self) -> Iterator[Outcome]:
        identities = {name: session.identity for name, session in self._sessions.items()}
        series = {
            check: series_of(check, identities, self._options.variables, self._bases[0]) for check in self._spec.checks
        }
        for base in self._bases:
            for check in self._spec.checks:
                bound_check = or_error(self._build, check, base)
                built = bound_check if isinstance(bound_check, BoundCheck) else None
                verdict = _NOT_JUDGED if isinstance(bound_check, BoundCheck) else Verdict.of_error(bound_check)
                shown = built or self._rendered.get((check, base.timestamp()))
                table, text = (str(shown.table), shown.filter_text) if shown else (check.table, "")
                yield Outcome(check, base, series[check], table, text, built, verdict)

    def _build(self, check: Check, base: datetime) -> BoundCheck:
        try:
            return self._compiler.build(check, base)
        except SpecError as error:
            if self._alone:
                raise
            raise RuleError(error.problems[0].message) from None

    def _kept(self, outcomes: list[Outcome], baselines: Baselines) -> list[Result]:
        results = self._results(outcomes)

        def write(connection: "Connection") -> None:
            baselines.write(connection)
            write_runs(connection, results, self._options.origin, [check.table for check in self._spec.checks])

        failure = or_error(self._store.write, write) if self._store else None
        if not failure:
            return results
        self._notes.append(f"this run is not in the history: {failure}")
        # A store that keeps nothing would leave these rules without a baseline, and so green, for ever.
        for outcome in outcomes:
            outcome.accept_command = None
            if outcome.check.rule.over_time and outcome.verdict.status in ("pass", "warn"):
                outcome.verdict = Verdict.of_error(failure)
        return self._results(outcomes)

    def _results(self, outcomes: list[Outcome]) -> list[Result]:
        width, notes = len(self._spec.checks), list(dict.fromkeys(self._notes))
        results = []
        for number, base in enumerate(self._bases):
            own = outcomes[number * width : (number + 1) * width]
            sent = (
                self._rounds.sent if len(self._bases) == 1 else dict.fromkeys(sql for each in own for sql in each.sql)
            )
            results.append(Result(base, [outcome.result() for outcome in own], self._spec.name, notes, list(sent)))
        return results
