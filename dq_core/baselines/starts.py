"""A rule's start: which of the points before its first run it trusts, and which it judges."""

from collections.abc import Sequence
from typing import NamedTuple

from dq_core.baselines.clock import DAY, FOR_EVER

TRUSTED_SECONDS = 84 * DAY


class PastRule(NamedTuple):
    id: str
    # When it first ran and last ran, by the clock.
    first_seen: int
    last_seen: int


class PastVerdict(NamedTuple):
    """Whether some rule over time found a point bad. Base times are Unix times, here and below."""

    second: int
    rule: PastRule
    failed: bool


class Start(NamedTuple):
    # The base time of the rule's first run.
    first_run: int
    # Every point from here on is judged.
    judged_from: int
    # So is every point within these earlier failures, their ends not included. One that is still open never ends.
    failures: Sequence[tuple[int, int]] = ()

    def is_in_failure(self, second: int) -> bool:
        return any(begin <= second < end for begin, end in self.failures)

    def trusts(self, second: int) -> bool:
        return second < self.judged_from and not self.is_in_failure(second)

    def oldest_point(self, reach: int) -> int:
        """Where the fold begins, for a rule whose baselines reach back by so many seconds."""
        return min([self.judged_from, *(begin for begin, _ in self.failures)]) - max(TRUSTED_SECONDS, reach)


def start_at(first_run: int, earlier: Sequence[PastVerdict], reach: int) -> Start:
    """The start of a new rule. `earlier` has other rules' verdicts on the same metric up to then.

    It takes over from those rules: it judges the points that they found bad, and those since their last run.
    """
    recent = first_run - max(TRUSTED_SECONDS, reach)
    failures = [(begin, end) for begin, end in _failures(earlier) if end > recent]
    latest = max((verdict.second for verdict in earlier), default=recent)
    return Start(first_run, min(first_run, latest + 1) if latest > recent else first_run, failures)


def _failures(verdicts: Sequence[PastVerdict]) -> list[tuple[int, int]]:
    """The spans in which some rule was failing.

    A failure ends when that rule passes, or one that has replaced it: a rule beside it may be more lenient.
    It also ends with any pass once its rule has long been gone.
    """
    # Each failing rule's latest failure.
    failing: dict[PastRule, int] = {}
    failures, begin = [], 0
    for second, rule, failed in sorted(verdicts, key=lambda verdict: (verdict.second, not verdict.failed)):
        if failed:
            begin = begin if failing else second
            failing[rule] = second
        elif failing:
            failing = {
                other: last
                for other, last in failing.items()
                if other != rule and other.last_seen > rule.first_seen and second - last < TRUSTED_SECONDS
            }
            if not failing:
                failures.append((begin, second))
    return [*failures, (begin, FOR_EVER)] if failing else failures
