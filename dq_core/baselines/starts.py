"""A rule's start: which of the points before its first run it trusts, and which it judges."""

from collections.abc import Sequence
from typing import NamedTuple

from dq_core.baselines.clock import FOR_EVER
from dq_core.timevars.expressions import DAY

TRUSTED_SECONDS = 84 * DAY


class PastRule(NamedTuple):
    id: str
    spec: str
    # When it first ran and last ran, by the clock.
    first_seen: int
    last_seen: int


class PastVerdict(NamedTuple):
    """Whether some rule over time found a point bad. Base times are Unix times, here and below."""

    second: int
    rule: PastRule
    failed: bool


class Failure(NamedTuple):
    """A span of base times in which an earlier rule failed. Its end is the first good point, or never."""

    begin: int
    end: int
    # An acceptance is a failure that ended at once.
    accepted_by: str = ""


class Start(NamedTuple):
    # The base time of the rule's first run.
    first_run: int
    # Every point from here on is judged, and so is every point within the failures.
    judged_from: int
    failures: Sequence[Failure] = ()

    @property
    def first_judged(self) -> int:
        return min([self.judged_from, *(each.begin for each in self.failures)])

    def is_in_failure(self, second: int) -> bool:
        return any(each.begin <= second < each.end for each in self.failures)

    def accepted_by(self, second: int) -> str:
        return max((each.accepted_by for each in self.failures if each.end == second), default="")

    def trusts(self, second: int) -> bool:
        return second < self.judged_from and not self.is_in_failure(second)

    def oldest_point(self, reach: int) -> int:
        """Where the fold begins, for a rule whose baselines reach back by so many seconds."""
        return self.first_judged - max(TRUSTED_SECONDS, reach)


def start_at(
    first_run: int, reach: int, verdicts: Sequence[PastVerdict] = (), earlier: Sequence[Failure] = ()
) -> Start:
    """The start of a new rule, given the verdicts of the earlier rules on its metric, and their `earlier` failures.

    It takes over from those rules: it judges the points that they did not trust or found bad, and those since.
    """
    recent = first_run - max(TRUSTED_SECONDS, reach)
    failures = sorted({each for each in (*_failures(verdicts), *earlier) if each.end > recent})
    latest = max((verdict.second for verdict in verdicts), default=recent)
    return Start(first_run, min(first_run, latest + 1) if latest > recent else first_run, failures)


def _failures(verdicts: Sequence[PastVerdict]) -> list[Failure]:
    """The spans in which some rule was failing. A failure ends when its rule passes, or the one that replaced it."""
    # Each failing rule's latest failure, and each rule's latest pass.
    failing: dict[PastRule, int] = {}
    passed: dict[PastRule, int] = {}
    failures, begin = [], 0
    for second, rule, failed in sorted(verdicts, key=lambda verdict: (verdict.second, not verdict.failed)):
        if failed:
            # The fault may be as old as the rule's last pass, if it has not run since.
            begin = begin if failing else passed.get(rule, second - 1) + 1
            failing[rule] = second
            continue
        passed[rule] = second
        if failing:
            # Another spec's rule may only be more lenient. After a rename, it has failed too.
            replaced = [
                o for o in failing if o.last_seen <= rule.first_seen and (o.spec == rule.spec or rule in failing)
            ]
            long_gone = [other for other, last in failing.items() if second - last >= TRUSTED_SECONDS]
            failing = {other: last for other, last in failing.items() if other not in (rule, *replaced, *long_gone)}
            if not failing:
                failures.append(Failure(begin, second))
    return [*failures, Failure(begin, FOR_EVER)] if failing else failures
