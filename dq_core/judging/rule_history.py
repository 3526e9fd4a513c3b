"""One rule's own points, and the judging of each new reading against them.

A rule over time reads no other rule's points once it has run. That is what keeps rules, and specs, independent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import islice

from dq_core import limits
from dq_core.errors import RuleError
from dq_core.judging import policy
from dq_core.judging.anomalies import judge_anomaly
from dq_core.judging.changes import judge_change, judge_grouped_change
from dq_core.judging.judgement import Judgement, accepted_text
from dq_core.judging.needs import needed_since
from dq_core.judging.points import Acceptance, Point, Points, PointValue, SchemaColumn
from dq_core.judging.policy import Usage
from dq_core.judging.readings import GroupKey, Reading, Verdict
from dq_core.judging.schemas import judge_schema
from dq_core.judging.timeline import Timeline
from dq_core.metrics.measures import Value
from dq_core.planning.gauges import Gauge
from dq_core.spec.assertion import Anomaly
from dq_core.spec.model import SchemaChange

# After a longer pause with no failure, the data may have moved for good reasons.
_LONGEST_PAUSE = timedelta(days=7).total_seconds()


def point_value(gauge: Gauge, reading: Reading) -> PointValue:
    """What is kept of a reading. None if it had no data."""
    if gauge.schema is not None:
        return tuple(SchemaColumn(each.name, each.type, each.declared_not_null, each.charset) for each in gauge.schema)
    if reading.empty:
        return None
    if reading.groups is None:
        return reading.value
    groups = list(islice(reading.groups, limits.GROUPS_WITH_HISTORY + 1))
    if len(groups) > limits.GROUPS_WITH_HISTORY:
        raise RuleError(
            f"a change rule may have {limits.GROUPS_WITH_HISTORY:,} groups, and this has more.", "too_many_groups"
        )
    return {key: value for key, value in groups if value is not None} or None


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

    def timeline(self, gauge: Gauge, base: datetime | None = None) -> Timeline:
        return Timeline(self.points, base or gauge.base, gauge.times)

    def start_from(self, stored: Mapping[int, tuple[PointValue, bool]]) -> None:
        """Gives a new rule the points that its series already has, each with whether some rule breached there."""
        has_sound_point = False
        for second, (value, doubtful) in sorted(stored.items()):
            has_sound_point |= value is not None and not doubtful
            # A doubtful point serves only if this rule passes on it, and that takes an earlier one.
            if second not in self.points and (has_sound_point or not doubtful):
                self._keep(second, Point(value, judged=not doubtful))

    def add_measured(self, second: int, value: PointValue) -> None:
        """Adds a baseline that was measured from the source. It never replaces a point that has a value."""
        if second in self.points and self.points[second].value is not None:
            return
        self._keep(second, Point(value, judged=value is None or not self._may_hide_a_fault(second)))

    def _may_hide_a_fault(self, second: int) -> bool:
        """Whether a fault could have begun, or gone on, at a base time that the rule's runs passed over."""
        earlier = {other: point for other, point in self.points.items() if other < second and point.value is not None}
        if earlier and self.has_open_breach:
            return True
        return any(point.from_run and second - other <= _LONGEST_PAUSE for other, point in earlier.items())

    @property
    def has_open_breach(self) -> bool:
        return any(point.breaches and not point.accepted for point in self.points.values())

    def respell(self, spellings: Mapping[GroupKey, GroupKey]) -> None:
        if spellings:
            self.points = {second: point.respelt(spellings) for second, point in self.points.items()}

    def judge(self, gauge: Gauge, reading: Reading, *, keep: bool, accept: Acceptance | None = None) -> Verdict:
        """Judges a run's reading, and with `keep` makes it the point of its base time."""
        now, value = int(gauge.base.timestamp()), point_value(gauge, reading)
        if verdict := policy.no_data(gauge, reading):
            if keep and now not in self.points:
                self._keep(now, Point(None))
            return verdict
        self._judge_earlier_points(gauge)
        timeline = self.timeline(gauge)
        before = timeline.own_point
        if gauge.schema is not None and not keep and before and before.is_sound():
            # Later runs have passed this one, and today's schema says nothing of that day's.
            value = before.value
        found = dict(reading.groups) if reading.groups is not None else value
        judgement = _judge(gauge, reading.value if found is None else found, timeline)
        if not self.has_run:
            self.usage = replace(self.usage, first_run=now, last_run=now)
        if not judgement.has_baseline:
            judgement = self._without_baseline(judgement, gauge, timeline, Point(value))
        if keep and value is not None:
            self._keep_run(now, Point(value, judgement.breaches, judgement.excused, accept, from_run=True))
            self._count_run(now, judgement.has_baseline, accepted=accept is not None)
        verdict = policy.with_empty_side(judgement.verdict, gauge, reading)
        if accept and keep and judgement.breaches:
            message = f"{verdict.message}; {accepted_text(gauge.base, accept)}"
            return replace(verdict, status="pass", reason=None, message=message)
        return verdict

    def _judge_earlier_points(self, gauge: Gauge) -> None:
        now = gauge.base.timestamp()
        for second in sorted(second for second, point in self.points.items() if not point.judged and second < now):
            point = self.points[second]
            timeline = self.timeline(gauge, datetime.fromtimestamp(second, gauge.base.tzinfo))
            judgement = _judge(gauge, point.value, timeline)
            self._keep(second, replace(point, breaches=judgement.breaches, excused=judgement.excused, judged=True))

    def _without_baseline(self, judgement: Judgement, gauge: Gauge, timeline: Timeline, point: Point) -> Judgement:
        accepted = timeline.own_point is not None and timeline.own_point.accepted is not None
        was_failing = timeline.last_breach() is not None and not accepted
        since = needed_since(gauge.check.rule, timeline)
        decision = policy.no_baseline(self.usage, self.others, since, was_failing=was_failing)
        message = f"{judgement.verdict.message}; {decision.cause}"
        verdict = replace(judgement.verdict, status=decision.status, message=message)
        return Judgement(verdict, False, dict.fromkeys(point.keys, ()) if decision.held_back else {})

    def _keep_run(self, now: int, point: Point) -> None:
        before = self.points.get(now)
        # Clearing the task after `dq accept` must not undo it. Only data that has been repaired since does.
        needs_acceptance = point.breaches or point.excused or (before and before.value == point.value)
        if before and before.accepted and needs_acceptance and not point.accepted:
            return
        taken_on_trust = before and before.value is not None and not before.from_run and not before.breaches
        if taken_on_trust and point.breaches and not point.accepted:
            self.undermined.add(now)
            for second, later in self.points.items():
                if second > now and later.value is not None and not later.accepted:
                    self.points[second] = replace(later, judged=False)
        self._keep(now, point)

    def _count_run(self, now: int, has_baseline: bool, *, accepted: bool) -> None:
        this_run = replace(
            self.usage,
            first_run=now,
            last_run=now,
            last_with_baseline=now if has_baseline else None,
            last_accepted=now if accepted else None,
        )
        self.usage, self.has_run = self.usage.joined(this_run), True

    def _keep(self, second: int, point: Point) -> None:
        self.points[second] = point
        self.changed.add(second)


def _judge(gauge: Gauge, value: PointValue | Mapping[GroupKey, Value | None], timeline: Timeline) -> Judgement:
    rule = gauge.check.rule
    if isinstance(value, tuple):
        assert isinstance(rule.over_time, SchemaChange)
        return judge_schema(rule.over_time, value, timeline)
    if isinstance(value, Mapping):
        return judge_grouped_change(gauge, value, timeline)
    assert value is not None
    if isinstance(rule.over_time, Anomaly):
        return judge_anomaly(rule, value, timeline)
    return judge_change(rule, value, timeline)
