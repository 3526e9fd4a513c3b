"""One group within a fold: its past, and the level that a person has accepted for it.

A rule without groups has just one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dq_core.baselines.clock import DAY, BaseTime
from dq_core.baselines.comparison import Case, Comparison, Finding
from dq_core.baselines.past import Entry, Grade, Past

# For so long after an acceptance, a return to the old level passes too.
RETURN_SECONDS = 14 * DAY
# A value that fits both levels is back at the old one only if it is clearly nearer to that.
_CLEARLY_NEARER = 0.05


class NewLevel(NamedTuple):
    """Who accepted a group's level, and at which base time."""

    by: str
    second: int


class GroupStep(NamedTuple):
    """What the fold makes of one group at one point."""

    # None if there was nothing to judge: the point is trusted, or the group is absent and not missed.
    finding: Finding | None
    # The past that the point is added to: the group's own, or one that an acceptance or a return gives it.
    past: Past
    is_accepted: bool = False
    fits_old_level: bool = False

    @property
    def is_good(self) -> bool:
        return self.is_accepted or not self.finding or self.finding.is_good


@dataclass
class GroupState:
    past: Past = field(default_factory=Past)
    is_failing: bool = False
    # False for a group that has turned up on one day only, as a misspelt code does. It is not missed.
    is_established: bool = False
    new_level: NewLevel | None = None
    # The past as it would be without the acceptance, while a return to it passes.
    old_level: Past | None = None

    def judge(self, now: BaseTime, against: Callable[[Past], Finding | None]) -> GroupStep:
        """Judges a point against the group's past and, shortly after an acceptance, against the old level too."""
        step, old_level = GroupStep(against(self.past), self.past), self._old_level_at(now)
        old = against(old_level) if old_level else None
        if not (old_level and old and old.is_good and old.baselines):
            return step
        new = step.finding
        if not new or (new.is_good and new.baselines and new.distance < old.distance + _CLEARLY_NEARER):
            return step._replace(fits_old_level=True)
        return GroupStep(old, old_level)

    def add(self, entry: Entry, step: GroupStep, accepted_by: str) -> None:
        now = entry.time
        if entry.is_baseline and not self.is_established:
            self.is_established = any(each.is_baseline and each.time.day < now.day for each in self.past)
        if step.is_accepted:
            self.old_level, self.new_level = self._old_level_at(now) or self.past, NewLevel(accepted_by, now.second)
        elif step.past is self.old_level:
            self.old_level = self.new_level = None
        else:
            self.old_level = self._old_level_at(now)
        self.past = step.past
        self.past.add(entry)
        if self.old_level:
            grade: Grade = "good" if step.fits_old_level else "one-off" if step.is_good else "bad"
            self.old_level.add(entry._replace(grade=grade))
        # A bad point that only warned, for want of a baseline, is no failure yet.
        was_compared = bool(step.finding and step.finding.baselines) or entry.value is None
        self.is_failing = was_compared and not step.is_good

    def _old_level_at(self, now: BaseTime) -> Past | None:
        return self.old_level if self.new_level and now.second <= self.new_level.second + RETURN_SECONDS else None


def accepted_past(comparison: Comparison, case: Case, accepted: Any) -> Past | None:
    """The past at an accepted level, if the case has the accepted value or passes against it."""
    if accepted is None or case.value is None:
        # An accepted absence ends the group.
        return Past() if accepted is case.value else None
    season = comparison.season
    alike = [entry for entry in case.past if season(entry.time) == season(case.now)]
    # If last Saturday was a one-off too, it is the Saturdays that have changed, and not the other days.
    is_recurring = bool(alike) and alike[-1].grade == "one-off"
    move, past = comparison.moved(case._replace(value=accepted)), Past()
    for entry in case.past:
        if not entry.is_baseline or (is_recurring and season(entry.time) != season(case.now)):
            past.add(entry)
        elif (value := move(entry.value)) is not None:
            past.add(entry._replace(value=value))
    return past if case.value == accepted or _passes_against(comparison, case, accepted, past) else None


def without_start_of_outage(
    comparison: Comparison, case: Case, finding: Finding, is_trusted: Callable[[int], bool]
) -> Past:
    """The past, with the trusted points just before a failure marked bad if they have its value.

    A rule may begin during an outage. `7 days ago` would otherwise reach the outage's first days, and pass.
    """
    entries, used = list(case.past), {entry.time for entry in finding.baselines}
    for position, entry in reversed(list(enumerate(entries))):
        is_in_doubt = entry.is_baseline and is_trusted(entry.time.second) and entry.time not in used
        if not (is_in_doubt and _passes_against(comparison, case, entry.value, Past())):
            break
        entries[position] = entry._replace(grade="bad")
    return Past(entries)


def _passes_against(comparison: Comparison, case: Case, value: Any, past: Past) -> bool:
    """Whether the case would pass if this value, and not its own, had been found first at its base time."""
    with_value = Past([*past, Entry(case.now, value, "good")])
    return comparison.compare(case._replace(past=with_value, is_failing=True)).is_good
