"""Judges a rule's points in order of base time, each against the good ones before it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dq_core.baselines.clock import DAY, BaseTime, Clock
from dq_core.baselines.comparison import Case, Comparison, Finding
from dq_core.baselines.past import Entry, Grade, Past
from dq_core.baselines.points import Acceptance, Point, PointValue
from dq_core.baselines.starts import Start
from dq_core.evaluate.policy import on_empty
from dq_core.evaluate.readings import GroupKey, GroupResult, Verdict
from dq_core.result import Status

# For so long after an acceptance, a return to the old level passes too.
RETURN_SECONDS = 14 * DAY
# A value that fits both levels is back at the old one only if it is clearly nearer to that.
_CLEARLY_NEARER = 0.05
_NO_BASELINE_IN_FAILURE = "the rule began during a failure of this metric, and has no point from before it"


class NewLevel(NamedTuple):
    """Who accepted a group's level, and at which base time."""

    by: str
    second: int


@dataclass
class GroupState:
    past: Past = field(default_factory=Past)
    is_failing: bool = False
    # False for a group that has turned up on one day only, as a misspelt code does. It is not missed.
    is_established: bool = False
    new_level: NewLevel | None = None
    # The past as it would be without the acceptance, while a return to it passes.
    old_level: Past | None = None


class GroupStep(NamedTuple):
    # None for a group that is absent, and not missed.
    finding: Finding | None
    # The past that this point is added to: the group's own, or one that an acceptance or a return has given it.
    past: Past
    is_accepted: bool = False
    # Whether the point is good by the old level too.
    fits_old_level: bool = False

    @property
    def is_good(self) -> bool:
        return self.is_accepted or not self.finding or self.finding.is_good


class Fold:
    """The state of one rule, after the points that `add` has been given."""

    def __init__(self, comparison: Comparison, clock: Clock, start: Start) -> None:
        self.comparison, self.clock, self.start = comparison, clock, start
        self.groups: dict[GroupKey, GroupState] = {}
        # The day of the latest point.
        self.day = 0
        self._spellings: Mapping[GroupKey, GroupKey] = {}

    def respell(self, spellings: Mapping[GroupKey, GroupKey]) -> None:
        """Takes groups that the source's collation treats as equal, such as 'East' and 'east', as one from now on."""
        self._spellings = spellings
        self.groups = self._respelt(self.groups)

    def judge(self, second: int, point: Point, acceptance: Acceptance | None) -> dict[GroupKey, GroupStep]:
        """Judges each group of the next point, and each that it lacks. This changes nothing."""
        now, values = self.clock.at(second), self._by_group(point.value)
        rows, small = self._respelt(point.rows), self._respelt(point.small)
        accepted = self._by_group(acceptance.value) if acceptance else None
        is_trusted = self.start.trusts(second)
        # Within a failure that the rule has taken over, a point has to show that it is good.
        in_failure = self.start.is_in_failure(second) and (second < self.start.first_run or not self.groups)
        ends_failure = any(second == end for _, end in self.start.failures)
        steps = {}
        for key in {**values, **self.groups}:
            group = self.groups.get(key) or GroupState()
            if is_trusted and not (acceptance or ends_failure or group.is_failing or group.old_level):
                steps[key] = GroupStep(None, group.past)
                continue
            case = Case(group.past, now, values.get(key), rows.get(key), group.is_failing or in_failure or ends_failure)
            step = self._at_either_level(key, group, case, values, small)
            if in_failure and not self.groups:
                step = GroupStep(_finding("error", "no_baseline", _NO_BASELINE_IN_FAILURE), group.past)
            # A failure that ended before the rule began is over, even if the data never went back.
            meant = values if is_trusted else accepted
            if not step.is_good and meant is not None and not (case.value is None and self._is_named(key)):
                step = self._if_accepted(step, case, meant.get(key))
            steps[key] = step
        return steps

    def add(
        self, second: int, point: Point, acceptance: Acceptance | None, steps: Mapping[GroupKey, GroupStep]
    ) -> None:
        """Adds the next point, as `judge` found it."""
        now, values = self.clock.at(second), self._by_group(point.value)
        is_first, is_good = not self.groups, all(step.is_good for step in steps.values())
        for key, step in steps.items():
            # A group that is first seen on a failed day may be part of the fault.
            if key not in self.groups and not (is_good or self.start.trusts(second)):
                continue
            group = self.groups.setdefault(key, GroupState(is_established=is_first))
            entry = Entry(now, values.get(key), "good" if step.is_good else "bad", point.is_measured)
            if entry.is_baseline and not group.is_established:
                group.is_established = any(each.is_baseline and each.time.day < now.day for each in group.past)
            if step.is_accepted:
                group.old_level = self._old_level(group, now) or group.past
                group.new_level = NewLevel(acceptance.by if acceptance else "", second)
            elif step.past is group.old_level:
                group.old_level = group.new_level = None
            else:
                group.old_level = self._old_level(group, now)
            group.past = step.past
            group.past.add(entry)
            if group.old_level:
                grade: Grade = "good" if step.fits_old_level else "one-off" if step.is_good else "bad"
                group.old_level.add(entry._replace(grade=grade))
            group.is_failing = not step.is_good and bool(
                step.finding and (step.finding.baselines or entry.value is None)
            )
        if now.day > self.day:
            self.day = now.day
            self._trim(now)

    def _at_either_level(
        self,
        key: GroupKey,
        group: GroupState,
        case: Case,
        values: Mapping[GroupKey, Any],
        small: Mapping[GroupKey, Any],
    ) -> GroupStep:
        """Judges a group against its past and, shortly after an acceptance, against the old level as well."""

        def against(past: Past) -> GroupStep:
            if case.value is not None:
                return GroupStep(self.comparison.compare(case._replace(past=past)), past)
            if key in values:
                # Its rows give no value, or the rule expects it by name.
                latest = past.latest_good()
                is_missed = self._is_named(key) or not latest or latest.is_baseline
                return GroupStep(self._no_data() if is_missed else None, past)
            if not (group.is_established and self.comparison.expects_group(past, case.now)):
                return GroupStep(None, past)
            # A stray row must not end a group's outage, so one that has shrunk is still judged.
            value = small.get(key, 0 if self.comparison.bound_check.zero_when_empty else None)
            case_at_zero = case._replace(past=past, value=value)
            return GroupStep(self._no_data() if value is None else self.comparison.compare(case_at_zero), past)

        new = against(group.past)
        old_level = self._old_level(group, case.now)
        old = against(old_level) if old_level else None
        if not (old and old.is_good and old.finding and old.finding.baselines):
            return new
        if new.is_good and (
            not new.finding or (new.finding.baselines and new.finding.distance < old.finding.distance + _CLEARLY_NEARER)
        ):
            return new._replace(fits_old_level=True)
        return old

    def _if_accepted(self, step: GroupStep, case: Case, accepted: Any) -> GroupStep:
        """Lets a bad point pass if it has the accepted value, or passes against it. The past moves to that level."""
        if accepted is None:
            # An absence is accepted, so the group has ended.
            return step._replace(past=Past(), is_accepted=True) if case.value is None else step
        past = self._moved(case._replace(value=accepted))
        if case.value != accepted:
            with_accepted = Past([*past, Entry(case.now, accepted, "good")])
            found = case.value is not None and self.comparison.compare(
                case._replace(past=with_accepted, is_failing=True)
            )
            if not (found and found.is_good):
                return step
        return step._replace(past=past, is_accepted=True)

    def _moved(self, case: Case) -> Past:
        season = self.comparison.season
        alike = [entry for entry in case.past if season(entry.time) == season(case.now)]
        # If last Saturday was a one-off too, it is the Saturdays that have changed, and not the other days.
        is_recurring = bool(alike) and alike[-1].grade == "one-off"
        move, entries = self.comparison.moved(case), []
        for entry in case.past:
            if not entry.is_baseline or (is_recurring and season(entry.time) != season(case.now)):
                entries.append(entry)
            elif (value := move(entry.value)) is not None:
                entries.append(entry._replace(value=value))
        return Past(entries)

    def _trim(self, now: BaseTime) -> None:
        oldest = now.second - self.comparison.reach - 7 * DAY
        for key, group in list(self.groups.items()):
            group.past = group.past.trimmed(self.comparison.kept)
            if group.old_level:
                group.old_level = group.old_level.trimmed(self.comparison.kept)
            elif not any(
                entry.grade != "good" or (entry.is_baseline and entry.time.second >= oldest)
                for entry in group.past.newest_first()
            ):
                # It has been absent for long, and was not missed.
                del self.groups[key]

    def _old_level(self, group: GroupState, now: BaseTime) -> Past | None:
        return group.old_level if group.new_level and now.second <= group.new_level.second + RETURN_SECONDS else None

    def _is_named(self, key: GroupKey) -> bool:
        """Whether `expectGroups` lists it. Such a group's absence cannot be accepted."""
        return any(self._spellings.get(each, each) == key for each in self.comparison.bound_check.expected_groups)

    def _no_data(self) -> Finding:
        return _finding(on_empty(self.comparison.bound_check), "no_data", "no data")

    def _by_group(self, value: PointValue) -> dict[GroupKey, Any]:
        return self._respelt(self.comparison.by_group(value))

    def _respelt(self, by_group: Mapping[GroupKey, Any]) -> dict[GroupKey, Any]:
        return {self._spellings.get(key, key): value for key, value in by_group.items()}


def _finding(status: Status, reason: str, message: str) -> Finding:
    return Finding(
        status,
        status == "pass",
        lambda: Verdict(status, None, message, reason),
        lambda: GroupResult(status, None, reason),
    )
