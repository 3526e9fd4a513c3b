"""One rule's own points, and the judging of each new reading against them.

A rule over time reads no other rule's points once it has run. That is what keeps rules, and specs, independent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise

from dq_core.compile.checks import BoundCheck
from dq_core.evaluate import policy, trust
from dq_core.evaluate.anomalies import judge_anomaly, judge_grouped_anomaly
from dq_core.evaluate.changes import judge_change, judge_grouped_change
from dq_core.evaluate.judgement import Judgement, accepted_text
from dq_core.evaluate.mixes import judge_mix
from dq_core.evaluate.needs import needed_since
from dq_core.evaluate.point_values import point_value
from dq_core.evaluate.points import HELD_BACK, WHOLE, Acceptance, Point, Points, PointValue
from dq_core.evaluate.policy import Usage
from dq_core.evaluate.readings import GroupKey, Reading, Verdict
from dq_core.evaluate.schemas import judge_schema
from dq_core.evaluate.timeline import Timeline
from dq_core.metrics.measures import Value
from dq_core.spec.assertion import Anomaly, Change
from dq_core.spec.model import Rule, SchemaChange


@dataclass
class RuleHistory:
    # Until the rule has run, its first run is the one that is about to be judged.
    usage: Usage
    points: Points = field(default_factory=dict)
    # The same rule on other sources, or with other variables.
    others: Sequence[Usage] = ()
    # The base times of the points that the store does not have yet, in their present state.
    changed: set[int] = field(default_factory=set)
    # Base times at which a breach was found after later runs had taken that point as a baseline.
    undermined: set[int] = field(default_factory=set)
    has_run: bool = False

    def timeline(self, bound_check: BoundCheck, base: datetime | None = None) -> Timeline:
        return Timeline(self.points, base or bound_check.base, bound_check.times)

    def start_from(self, of_series: Points) -> None:
        """Gives a new rule the points that its series already has."""
        for second, point in trust.starting_points(of_series).items():
            if second not in self.points or second in self.changed:
                self._keep(second, point)

    def add_measured(self, rule: Rule, second: int, value: PointValue) -> None:
        """Adds a baseline that was measured from the source. It replaces no value that the rule's spec has seen."""
        before = self.points.get(second)
        if before and before.origin == "borrowed":
            value = trust.fuller(rule, before.value, value)
        elif before and before.value is not None:
            return
        self._keep(second, Point(value, judged=value is None or not trust.may_hide_a_fault(self.points, second)))

    def is_filling(self, bound_check: BoundCheck, value: PointValue = None) -> bool:
        """Whether runs see a slice grow, as hourly runs see today's. `value` is this run's own reading."""
        timeline = self.timeline(bound_check)
        runs = [(at, point.value) for at, point in timeline.newest_first() if point.origin == "run"]
        if value is not None:
            runs.insert(0, (bound_check.base, value))
        for (later, one), (earlier, other) in pairwise(runs if bound_check.times else []):
            if one != other and timeline.window(later) == timeline.window(earlier):
                return timeline.open_until() is not None
        return False

    def respell(self, spellings: Mapping[GroupKey, GroupKey]) -> None:
        if spellings:
            self.points = {second: point.respelt(spellings) for second, point in self.points.items()}

    def judge(
        self, bound_check: BoundCheck, reading: Reading, *, keep: bool, accept: Acceptance | None = None
    ) -> Verdict:
        """Judges a run's reading, and with `keep` makes it the point of its base time."""
        now, value = int(bound_check.base.timestamp()), point_value(bound_check, reading)
        if verdict := policy.no_data(bound_check, reading):
            if keep and now not in self.points:
                self._keep(now, Point(None))
            return verdict
        if not self.has_run:
            self.usage = replace(self.usage, first_run=now, last_run=now)
        self._review_earlier_points(bound_check, value)
        judgement = self._judge_reading(bound_check, reading, value, keep)
        if keep and value is not None:
            point = Point(value, judgement.breaches, judgement.excused, accept, "run", compared=judgement.has_baseline)
            self._keep_run(now, point)
            self._count_run(now, self.points[now])
        verdict = policy.with_empty_side(judgement.verdict, bound_check, reading)
        if accept and keep and judgement.breaches:
            message = f"{verdict.message}; {accepted_text(bound_check.base, accept)}"
            return replace(verdict, status="pass", reason=None, message=message)
        return verdict

    def _review_earlier_points(self, bound_check: BoundCheck, value: PointValue) -> None:
        now, over_time = int(bound_check.base.timestamp()), bound_check.check.rule.over_time
        if any(_is_measured(point) for point in self.points.values()) and self.is_filling(bound_check, value):
            self._drop_measured_points()
        for second in sorted(second for second, point in self.points.items() if not point.judged and second < now):
            point = self.points[second]
            found = _judge(
                bound_check,
                point.value,
                self.timeline(bound_check, datetime.fromtimestamp(second, bound_check.base.tzinfo)),
            )
            judged = replace(point, breaches=found.breaches, excused=found.excused, judged=True)
            self._keep(second, replace(judged, compared=found.has_baseline))
        if isinstance(over_time, Change) and not all(baseline.is_window for baseline in over_time.baselines):
            for second, point in trust.found_faulty(self.points, now).items():
                self._keep(second, point)

    def _drop_measured_points(self) -> None:
        """Drops the points that were measured afterwards.

        They hold a whole day, which is no baseline for a run that sees a part of one.
        """
        for second, point in list(self.points.items()):
            if _is_measured(point):
                self._keep(second, Point(None))
            elif point.breaches and not point.accepted:
                self._keep(second, replace(point, judged=False))

    def _judge_reading(self, bound_check: BoundCheck, reading: Reading, value: PointValue, keep: bool) -> Judgement:
        rule, timeline = bound_check.check.rule, self.timeline(bound_check)
        before = timeline.own_point
        if bound_check.schema is not None and not keep and before and before.is_sound():
            judgement = _judge(bound_check, before.value, timeline)
            message = f"{judgement.verdict.message}; later runs have passed this one, so its own schema is judged again"
            return replace(judgement, verdict=replace(judgement.verdict, message=message))
        found = dict(reading.groups) if reading.groups is not None else value
        judgement = _judge(bound_check, reading.value if found is None else found, timeline, reading)
        decision = policy.moved_while_failing(self.usage, self.others)
        if not (decision or judgement.has_baseline):
            is_over = judgement.shows_repair or (before and before.accepted)
            was_failing = timeline.last_breach() is not None and not is_over
            decision = policy.no_baseline(
                self.usage, self.others, needed_since(rule, timeline), was_failing=was_failing
            )
        if decision:
            held_back = dict.fromkeys(Point(value).keys, HELD_BACK) if decision.held_back else {}
            return Judgement(_with_decision(judgement.verdict, decision), False, held_back)
        if not judgement.missing:
            return judgement
        overdue = policy.overdue(self.usage, needed_since(rule, timeline, judgement.missing))
        return replace(judgement, verdict=_with_decision(judgement.verdict, overdue)) if overdue else judgement

    def _keep_run(self, now: int, point: Point) -> None:
        before = self.points.get(now)
        if before and _outlasts_a_rerun(before, point):
            return
        was_trusted = before and before.value is not None and before.origin != "run" and not before.breaches
        if was_trusted and point.breaches and not point.accepted:
            self.undermined.add(now)
            for second, later in self.points.items():
                if second > now and later.value is not None and not later.accepted:
                    self.points[second] = replace(later, judged=False)
        self._keep(now, point)

    def _count_run(self, now: int, point: Point) -> None:
        this_run = replace(
            self.usage,
            first_run=now,
            last_run=now,
            last_with_baseline=now if point.compared else None,
            last_accepted=now if point.accepted else None,
            last_breach=now if point.breaches else None,
        )
        self.usage, self.has_run = self.usage.joined(this_run), True

    def _keep(self, second: int, point: Point) -> None:
        self.points[second] = point
        self.changed.add(second)


def _is_measured(point: Point) -> bool:
    return point.origin == "measured" and point.value is not None


def _outlasts_a_rerun(before: Point, rerun: Point) -> bool:
    # Clearing the task after `dq accept` must not undo that.
    if before.accepted and (rerun.excused or not rerun.compared or rerun.value == before.value):
        return rerun.value == before.value or not rerun.breaches
    # Nor may a rerun of a schema rule's first day hide what has changed since.
    return isinstance(before.value, tuple) and before.origin == "run" and not rerun.compared


def _with_decision(verdict: Verdict, decision: policy.NoBaseline) -> Verdict:
    return replace(
        verdict, status=decision.status, reason="no_baseline", message=f"{verdict.message}; {decision.cause}"
    )


def _judge(
    bound_check: BoundCheck,
    value: PointValue | Mapping[GroupKey, Value | None],
    timeline: Timeline,
    reading: Reading | None = None,
) -> Judgement:
    """Judges a value by the rule's kind. `reading` is None for a stored point."""
    rule, too_small = bound_check.check.rule, reading.too_small() if reading else ()
    if isinstance(value, tuple):
        assert isinstance(rule.over_time, SchemaChange)
        return judge_schema(rule.over_time, value, timeline)
    if isinstance(value, Mapping) and bound_check.buckets:
        return judge_mix(bound_check, value, timeline)
    assert value is not None
    if isinstance(rule.over_time, Anomaly):
        wholes = reading.wholes() if reading else {}
        if isinstance(value, Mapping):
            return judge_grouped_anomaly(bound_check, value, timeline, too_small, wholes)
        return judge_anomaly(bound_check, value, timeline, wholes.get(WHOLE))
    if isinstance(value, Mapping):
        return judge_grouped_change(bound_check, value, timeline, too_small)
    return judge_change(rule, value, timeline)
