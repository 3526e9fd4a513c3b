"""A run's use of history: it reads each rule's points, measures those that are missing, and writes what is new.

What judges rules over time is imported where it is used, so that a run with no such rule does not load it.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

from dq_core.compile.checks import BoundCheck
from dq_core.engines.base import Session
from dq_core.engines.checkpoint import Checkpoint
from dq_core.errors import RuleError, SpecError
from dq_core.evaluate.point_values import point_value
from dq_core.evaluate.points import Point, PointValue
from dq_core.evaluate.policy import Usage
from dq_core.evaluate.readings import Reading, Verdict
from dq_core.evaluate.timeline import Timeline
from dq_core.evaluate.trust import has_open_breach
from dq_core.evaluate.verdicts import judge
from dq_core.followups.spellings import common_spellings
from dq_core.history.series import FOR_EVER, RuleKey, Series, SeriesPoint, digest, rule_key, spec_key
from dq_core.history.store import Store
from dq_core.options import RunOptions
from dq_core.spec.model import Check

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from dq_core.evaluate.rule_history import RuleHistory

Build = Callable[[Check, datetime], BoundCheck]
Read = Callable[[BoundCheck], Reading]
_NOT_YET_READ = Point(0, origin="run")


@dataclass
class _Rule:
    """A rule over time, within one run."""

    key: RuleKey
    history: "RuleHistory"
    # In order of base time.
    bound_checks: Sequence[BoundCheck]
    error: RuleError | None = None
    # The earlier base times that this run has asked the source for.
    measured: set[int] = field(default_factory=set)
    # This run's base times whose rows a later run has seen.
    superseded: set[int] = field(default_factory=set)


class Baselines:
    def __init__(self, store: Store | None, series: Mapping[BoundCheck, Series], options: RunOptions) -> None:
        self._store, self._series, self._options = store, series, options
        self._base_times = sorted({_unix_time(bound_check) for bound_check in series})
        self._window_ends: dict[object, int | None] = {}
        self._spec_key = cache(lambda check: spec_key(check, options.origin))
        self._series_points: list[SeriesPoint] = []
        self._asked: list[tuple[_Rule, BoundCheck]] = []
        bound_checks_of: dict[RuleKey, list[BoundCheck]] = defaultdict(list)
        for bound_check, own in series.items():
            if bound_check.check.rule.over_time:
                bound_checks_of[rule_key(bound_check.check, own, options.variables, options.origin)].append(bound_check)
        self._rules = [
            _Rule(key, self._new_history(key, bound_checks[0]), bound_checks)
            for key, bound_checks in bound_checks_of.items()
        ]
        self._rule_of = {bound_check: rule for rule in self._rules for bound_check in rule.bound_checks}
        self._load()

    def _new_history(self, key: RuleKey, first: BoundCheck) -> "RuleHistory":
        from dq_core.evaluate.rule_history import RuleHistory

        origin, now = self._options.origin, _unix_time(first)
        task = digest([origin.dag_id, origin.task_id, origin.map_index])
        history = RuleHistory(Usage(key.series.source, key.series.timezone, key.variables, task, now, now))
        return history if self._store else self._options.unstored.setdefault(key.id, history)

    def _load(self) -> None:
        if not self._rules:
            return
        from dq_core.evaluate import needs

        if not self._store:
            for rule in self._rules:
                first = rule.bound_checks[0]
                can_tell = needs.source_can_tell(first.check.rule, Timeline({}, first.base, first.times))
                if self._options.needs_store or not can_tell:
                    rule.error = self._no_store()
        else:
            try:
                self._store.read(self._read)
            except RuleError as error:
                for rule in self._rules:
                    rule.error = error

    def _read(self, connection: "Connection") -> None:
        from dq_core.history import rules as stored_rules

        for rule in self._rules:
            first, last = rule.bound_checks[0], rule.bound_checks[-1]
            try:
                rule.history = stored_rules.read_history(connection, rule.key, first, last.base, rule.history.usage)
            except RuleError as error:
                # A damaged point is this rule's alone.
                rule.error = error
            for bound_check in rule.bound_checks:
                until = self._same_rows_until(bound_check)
                if until and stored_rules.has_later_run(connection, rule.key.id, _unix_time(bound_check), until):
                    rule.superseded.add(_unix_time(bound_check))

    def _no_store(self) -> RuleError:
        if self._options.needs_store:
            fix = "This worker's own file would be lost, so set history_conn_id."
        else:
            fix = "Name one with --history."
        return RuleError(f"this rule needs the points of earlier runs, and there is no store. {fix}", "no_history")

    def to_measure(self, build: Build, checkpoint: Checkpoint, first_readings: Read | None = None) -> list[BoundCheck]:
        """Bound checks for the baselines that are not stored, and that the source can still tell.

        Given `first_readings`, it looks further back, for the rules whose baselines the first round found empty.
        """
        self._asked = []
        for rule in self._rules:
            if rule.error:
                continue
            # Kept in the checkpoint. Chosen anew after a deferral, they could change a job's SQL.
            entry = f"{rule.key.id}:{2 if first_readings else 1}"
            if entry not in checkpoint.baselines:
                checkpoint.baselines[entry] = self._choose(rule, first_readings)
            first = rule.bound_checks[0]
            for unix_time in checkpoint.baselines[entry]:
                rule.measured.add(unix_time)
                at = datetime.fromtimestamp(unix_time, first.base.tzinfo)
                try:
                    self._asked.append((rule, build(first.check, at)))
                except SpecError:
                    # At that base time, the filter is at an edge.
                    continue
                except RuleError as error:
                    _note_unmeasured(rule, at, error)
        return [bound_check for _, bound_check in self._asked]

    def _choose(self, rule: _Rule, first_readings: Read | None) -> list[int]:
        """Picks the base times to measure for one rule.

        Each rule has a limit of its own, so that no other rule can use it up.
        """
        from dq_core.evaluate import needs

        if rule.history.is_filling(rule.bound_checks[0]):
            return []
        # This run's own base times will be known by the time that a later one is judged.
        coming = {
            _unix_time(bound_check): _NOT_YET_READ
            for bound_check in rule.bound_checks
            if not (first_readings and _has_no_value(bound_check, first_readings))
        }
        points = rule.history.points | coming
        tried = rule.measured | {_unix_time(bound_check) for bound_check in rule.bound_checks}
        again = bool(first_readings)
        wanted: dict[int, None] = {}
        for bound_check in rule.bound_checks:
            timeline = Timeline(points, bound_check.base, bound_check.times)
            failed = has_open_breach(rule.history.points)
            for target in needs.to_measure(bound_check.check.rule, timeline, after_failure=failed, again=again):
                wanted[int(target.at.timestamp())] = None
        missing = [unix_time for unix_time in wanted if unix_time not in tried]
        room = self._options.baseline_windows - len(rule.measured)
        if len(missing) > room and not self._store and not first_readings:
            rule.error = self._no_store()
            return []
        return missing[:room]

    def learn(self, read: Read) -> None:
        """Takes in what was measured for the bound checks of the last `to_measure`."""
        for rule, bound_check in sorted(self._asked, key=lambda asked: -_unix_time(asked[1])):
            try:
                value = point_value(bound_check, read(bound_check))
            except RuleError as error:
                _note_unmeasured(rule, bound_check.base, error)
                continue
            # Custom SQL that names its own days gives 0 for a purged one, and cannot say which it is.
            if value == 0 and not bound_check.presence and bound_check.check.rule.terms[0].query:
                value = None
            rule.history.add_measured(bound_check.check.rule, _unix_time(bound_check), value)
            self._series_points.append(SeriesPoint(rule.key.series, _unix_time(bound_check), value))

    def judge(self, bound_check: BoundCheck, reading: Reading, session: Session) -> Verdict:
        """Judges any rule, and notes its point. Call it in order of base time."""
        rule = self._rule_of.get(bound_check)
        if not rule:
            verdict = judge(bound_check, reading)
            # Groups are kept only for a rule over time. An inexact count of differences is only a lower bound.
            if not bound_check.groups and (not reading.differences or reading.differences.is_exact):
                self._note_point(bound_check, point_value(bound_check, reading), doubtful=verdict.status != "pass")
            return verdict
        value, now = point_value(bound_check, reading), _unix_time(bound_check)
        if rule.error:
            self._note_point(bound_check, value, doubtful=True)
            raise rule.error.with_traceback(None)
        history = rule.history
        if isinstance(value, Mapping) and not bound_check.buckets:
            history.respell(common_spellings(bound_check, list(value), history.points, session))
        keep = self._sees_its_own_time(bound_check) and now not in rule.superseded
        verdict = history.judge(bound_check, reading, keep=keep, accept=self._options.accept)
        point = history.points.get(now)
        self._note_point(bound_check, value, doubtful=bool(point and point.breaches and not point.accepted))
        return verdict

    def acceptable_as(self, bound_check: BoundCheck, verdict: Verdict) -> str | None:
        """The id of the bound check's rule, if accepting this run would end its failure."""
        rule = self._rule_of.get(bound_check)
        point = rule.history.points.get(_unix_time(bound_check)) if rule and self._store else None
        if not (rule and point) or point.accepted or verdict.status == "pass":
            return None
        overdue = verdict.status == "error" and verdict.reason == "no_baseline"
        return rule.key.id if point.breaches or overdue else None

    def _note_point(self, bound_check: BoundCheck, value: PointValue, *, doubtful: bool) -> None:
        if self._sees_its_own_time(bound_check):
            spec = self._spec_key(bound_check.check)
            series, until = self._series[bound_check], self._same_rows_until(bound_check)
            doubtful = doubtful and value is not None
            self._series_points.append(SeriesPoint(series, _unix_time(bound_check), value, spec, until, doubtful))

    def _same_rows_until(self, bound_check: BoundCheck) -> int | None:
        """Returns the time until which later runs select the same rows as this one.

        It is None for a slice that is closed.
        """
        key = (bound_check.times, _unix_time(bound_check))
        if key not in self._window_ends:
            self._window_ends[key] = (
                Timeline({}, bound_check.base, bound_check.times).open_until() if bound_check.times else FOR_EVER
            )
        return self._window_ends[key]

    def _sees_its_own_time(self, bound_check: BoundCheck) -> bool:
        """Whether the value belongs to this base time. It is False if a later base time selects the same rows."""
        until = self._same_rows_until(bound_check)
        if until is None:
            return True
        if self._options.backfill and until == FOR_EVER:
            return False
        return not any(_unix_time(bound_check) < other < until for other in self._base_times)

    def write(self, connection: "Connection") -> None:
        from dq_core.history.points import write_points

        write_points(connection, self._series_points)
        if not self._rules:
            return
        from dq_core.history import rules as stored_rules

        # In one order everywhere, so that two writers cannot each wait for the other.
        for rule in sorted(self._rules, key=lambda rule: rule.key.id):
            stored_rules.write_history(connection, rule.key, rule.bound_checks[0].check.rule.name, rule.history)


def _unix_time(bound_check: BoundCheck) -> int:
    return int(bound_check.base.timestamp())


def _has_no_value(bound_check: BoundCheck, read: Read) -> bool:
    try:
        return point_value(bound_check, read(bound_check)) is None
    except RuleError:
        return False


def _note_unmeasured(rule: _Rule, at: datetime, error: RuleError) -> None:
    """Records why a baseline could not be measured.

    A missing table or column means that there is none, and so does a day with too many values to keep. Any other error
    fails the rule.
    """
    if error.reason in ("no_table", "no_column", "too_many_groups"):
        rule.history.add_measured(rule.bound_checks[0].check.rule, int(at.timestamp()), None)
    else:
        rule.error = RuleError(f"measuring the baseline at {at:%Y-%m-%d %H:%M}: {error}", error.reason)
