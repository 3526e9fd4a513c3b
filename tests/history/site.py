"""Runs of rules over time on a real store, with a dictionary in place of the source. It is quick, and needs no server."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache, partial

from dq_core.baselines.points import Acceptance
from dq_core.compile.compiler import Compiler
from dq_core.engines.checkpoint import Checkpoint
from dq_core.engines.duckdb import DuckDbDialect
from dq_core.engines.sources import Address
from dq_core.errors import RuleError, or_error
from dq_core.evaluate.readings import Reading, Verdict
from dq_core.execute.recording import Recorder
from dq_core.history import accepting, tables
from dq_core.history.series import series_of
from dq_core.history.store import Store
from dq_core.metrics.measures import Aggregate
from dq_core.options import RunOptions
from dq_core.result import Origin
from dq_core.spec.loading import load_spec
from dq_core.sql.catalog import NoSchema
from dq_core.sql.tables import ColumnFacts, Kind
from tests.support.backends import spec_of

# Day 0 is a Monday.
FIRST = datetime(2025, 1, 6, 2, tzinfo=UTC)
DAY, WHOLE, HOUR = "dt = '$[yyyymmdd-1]'", "n > 0", "hh = '$[yyyymmddhh24-1/24]'"
SOURCE = NoSchema(DuckDbDialect())


@cache
def _checks(spec):
    return load_spec(json.loads(spec)).checks


@cache
def _bound(check, base):
    return Compiler(lambda _: SOURCE, {}).build(check, base)


class Site:
    """`rows[n]` has the rows, by group, that the run at step n checks. A filter that does not move sees `table`."""

    def __init__(self, folder, filter=DAY, step=timedelta(days=1), first=FIRST):
        self.filter, self.step, self.first = filter, step, first
        self.rows, self.table, self.measured = {}, {}, []
        self.address = Address("sqlite", path=str(folder / "history.db"))
        self.store = Store(self.address)
        self.store.read(
            lambda connection: connection.connection.driver_connection.executescript("PRAGMA synchronous = OFF; BEGIN")
        )

    def at(self, step):
        return datetime.fromtimestamp((self.first + step * self.step).timestamp(), self.first.tzinfo)

    def load(self, step, rows):
        self.rows[step] = self.table = rows if isinstance(rows, dict) else {"a": rows}

    def run(self, rules, step, spec="orders"):
        """The first rule's verdict."""
        verdicts, finish = self.launch(rules, [step], spec)
        finish()
        return verdicts[0]

    def play(self, rule, loads, first=0, spec="orders"):
        """Loads and runs one step after another, and gives a letter for each status. None is a step with no run."""
        letters = ""
        for step, rows in enumerate(loads, first):
            if rows is not None:
                self.load(step, rows)
            letters += "-" if rows is None else self.run(rule, step, spec).status[0].upper()
        return letters

    def launch(self, rules, steps, spec="orders"):
        """Judges as a run does. Returns the verdicts, and the call that ends the run by storing them."""
        checks = _checks(json.dumps(spec_of(rules if isinstance(rules, list) else [rules], filter=self.filter)))
        identities = {checks[0].dataset.source: "shop"}
        own = {check: series_of(check, identities, {}, self.first) for check in checks}
        series = {self._build(check, self.at(step)): own[check] for step in steps for check in checks}
        options = RunOptions(history=self.address, origin=Origin(spec), checkpoint=Checkpoint())
        recorder = Recorder(self.store, series, identities, options)
        for first_readings in (None, self._read):
            self.measured += [bound.base for bound in recorder.to_measure(self._build, first_readings)]
            recorder.learn(self._read)
        found = (or_error(recorder.judge, bound, self._read(bound), None) for bound in series)
        verdicts = [Verdict.of_error(each) if isinstance(each, RuleError) else each for each in found]
        return verdicts, partial(self.store.write, recorder.write)

    def accept(self, verdict, step, by="ana"):
        self._change(
            verdict, lambda c, rule: accepting.accept(c, rule, int(self.at(step).timestamp()), Acceptance(by, 0))
        )

    def withdraw(self, verdict, step):
        self._change(verdict, lambda c, rule: accepting.withdraw(c, rule, int(self.at(step).timestamp())))

    def _change(self, verdict, act):
        assert (
            self.store.write(lambda c: act(c, *accepting.rules_with_ids(c, [verdict.details["rule_id"]]))) is not None
        )

    def drop_cache(self):
        self.store.write(lambda connection: connection.execute(tables.fold_cache.delete()))

    def _rows_at(self, base):
        return self.rows.get((base.astimezone(UTC) - self.first) / self.step, {}) if "$" in self.filter else self.table

    def _build(self, check, base):
        bound = _bound(check, base)
        if bound.schema is None:
            return bound
        # The groups stand for the table's columns.
        return replace(bound, schema=tuple(ColumnFacts(name, "int", Kind.INTEGER) for name in self.table))

    def _read(self, bound):
        rows = {(name,): count for name, count in self._rows_at(bound.base).items() if count}
        if not rows and bound.schema is None:
            return Reading(None, {}, Aggregate(bound.subjects[0].rows, "COUNT"))
        if not bound.groups:
            return Reading(sum(rows.values()), {})
        fewest = bound.check.rule.min_group_rows or 0
        groups = {key: None for key in bound.expected_groups if key not in rows} | rows
        large = [(key, count) for key, count in groups.items() if count is None or count >= fewest]
        return Reading(None, {}, groups=large, too_small=lambda: [each for each in rows.items() if each not in large])
