"""One run of a spec, at one or more base times. The CLI and the operator, blocking or deferred, all use it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

from dq_core.engines.base import DEFAULT_QUERY_TIMEOUT, Session, Settings, Source
from dq_core.engines.jobs import Ledger, Waiting
from dq_core.engines.sources import Address
from dq_core.errors import RuleError, SpecError, or_error
from dq_core.history.database import Database
from dq_core.history.points import write_points
from dq_core.history.runs import write_runs
from dq_core.history.series import series_of
from dq_core.judging.verdicts import Verdict, judge
from dq_core.planning.access import facts_of, index_advice
from dq_core.planning.gauges import Gauge, Gauges
from dq_core.planning.reader import Memory
from dq_core.result import Origin, Result
from dq_core.runner.measuring import Measurements
from dq_core.runner.outcomes import Outcome, collect_rows
from dq_core.runner.past import Past
from dq_core.runner.rehearsal import rehearse
from dq_core.runner.rounds import Rounds, session_of
from dq_core.spec.model import Check, SourceName, Spec

if TYPE_CHECKING:
    from sqlalchemy import Connection

log = logging.getLogger(__name__)

BASELINE_WINDOWS = 7
_NOT_JUDGED = Verdict("error", None, "the rule was not run.", "not_run")


@dataclass(frozen=True)
class RunOptions:
    variables: Mapping[str, str] = field(default_factory=dict)
    query_timeout: float = DEFAULT_QUERY_TIMEOUT
    max_bytes: int | None = None
    history: Address | None = None
    origin: Origin = field(default_factory=Origin)
    notes: Sequence[str] = ()
    # How many earlier base times may be measured for missing baselines.
    baseline_windows: int = BASELINE_WINDOWS
    # The base times are in the past, so a table without a moving filter says nothing of them.
    backfill: bool = False
    # Off, the plan takes no shortcut. Tests compare the two.
    tuned: bool = True
    ledger: Ledger = field(default_factory=Ledger)
    defer: bool = False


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
        rehearsed = rehearse(spec, first, dialects, options.variables, memory, refuse_edges=self._alone)
        self._notes = [*options.notes, *map(str, rehearsed.warnings)]
        # Known even for a check that then cannot reach its table.
        self._rendered = {(gauge.check, gauge.base.timestamp()): gauge for gauge in rehearsed.gauges}
        for table, text in dict.fromkeys((g.table, g.filter_text) for g in rehearsed.gauges if g.filter_text):
            log.info("Filter on %s: %s", table, text)
        settings = Settings(self._bases[-1], options.query_timeout, options.max_bytes, options.ledger)
        self._opened = {source: source.open(settings) for source in dict.fromkeys(sources.values())}
        self._sessions: dict[SourceName, Session] = {name: self._opened[source] for name, source in sources.items()}
        self._gauges = Gauges(self._sessions.__getitem__, options.variables, options.tuned, memory=memory)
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
        outcomes = list(self._prepare())
        gauges = {outcome.gauge: outcome.series for outcome in outcomes if outcome.gauge}
        self._advise(list(gauges))
        past = Past(self._store, gauges, backfill=self._options.backfill)
        earlier = past.earlier_gauges(self._gauges.build, self._options.baseline_windows, self._options.ledger)
        measured = Measurements([*gauges, *earlier], self._rounds)
        past.learn_baselines(measured.reading)
        explain_empty = cache(lambda session, table, partition: session.explain_empty(table, partition))
        for outcome in outcomes:
            if gauge := outcome.gauge:
                outcome.sql = measured.sql(gauge)
                try:
                    reading = measured.reading(gauge)
                    past.remember(gauge, reading)
                    outcome.verdict = (past.judge if gauge.check.rule.over_time else judge)(gauge, reading)
                except RuleError as error:
                    outcome.verdict = Verdict.of_error(error)
                    continue
                own_slice_is_empty = reading.empty and reading.empty.rows.table == gauge.table and gauge.partition
                if own_slice_is_empty and (
                    cause := explain_empty(session_of(gauge.source), gauge.table, gauge.partition)
                ):
                    outcome.remark(cause)
        collect_rows(outcomes, self._rounds)
        self._notes += [str(note) for gauge in gauges for note in gauge.notes]
        self._rounds.check_cancelled()
        return self._kept(outcomes, past)

    def _advise(self, gauges: list[Gauge]) -> None:
        slices = dict.fromkeys(count.rows for gauge in gauges for count in gauge.presence)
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
                gauge = or_error(self._build, check, base)
                built = gauge if isinstance(gauge, Gauge) else None
                verdict = _NOT_JUDGED if isinstance(gauge, Gauge) else Verdict.of_error(gauge)
                shown = built or self._rendered.get((check, base.timestamp()))
                table, text = (str(shown.table), shown.filter_text) if shown else (check.table, "")
                yield Outcome(check, base, series[check], table, text, built, verdict)

    def _build(self, check: Check, base: datetime) -> Gauge:
        try:
            return self._gauges.build(check, base)
        except SpecError as error:
            if self._alone:
                raise
            raise RuleError(error.problems[0].message) from None

    def _kept(self, outcomes: list[Outcome], past: Past) -> list[Result]:
        results = self._results(outcomes)

        def write(connection: "Connection") -> None:
            write_points(
                connection, past.points_to_write([o.gauge for o in outcomes if o.gauge and o.verdict.status == "fail"])
            )
            write_runs(connection, results, self._options.origin, [check.table for check in self._spec.checks])

        failure = or_error(self._store.write, write) if self._store else None
        if not failure:
            return results
        self._notes.append(f"this run is not in the history: {failure}")
        # A store that keeps nothing would leave these rules without a baseline, and so green, for ever.
        for outcome in outcomes:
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
