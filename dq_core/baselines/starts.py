"""A rule's start: which of the points before its first run it trusts, and which it judges."""

from collections.abc import Sequence
from typing import NamedTuple

from dq_core.baselines.clock import DAY, FOR_EVER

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


class Start(NamedTuple):
    # The base time of the rule's first run.
    first_run: int
    # Every point from here on is judged.
    judged_from: int
    # So is every point within these earlier failures, their ends not included. One that is still open never ends.
    failures: Sequence[tuple[int, int]] = ()

    @property
    def first_judged(self) -> int:
        return min([self.judged_from, *(begin for begin, _ in self.failures)])

    def is_in_failure(self, second: int) -> bool:
        return any(begin <= second < end for begin, end in self.failures)

    def trusts(self, second: int) -> bool:
        return second < self.judged_from and not self.is_in_failure(second)

    def oldest_point(self, reach: int) -> int:
        """Where the fold begins, for a rule whose baselines reach back by so many seconds."""
        return self.first_judged - max(TRUSTED_SECONDS, reach)


def start_at(first_run: int, reach: int, verdicts: Sequence[PastVerdict] = (), starts: Sequence[Start] = ()) -> Start:
    """The start of a new rule, given the verdicts and the starts of the earlier rules on its metric.

    It takes over from those rules: it judges the points that they did not trust or found bad, and those since.
    """
    recent = first_run - max(TRUSTED_SECONDS, reach)
    inherited = [(begin, min(end, each.first_run)) for each in starts for begin, end in each.failures]
    failures = sorted({(begin, end) for begin, end in (*_failures(verdicts), *inherited) if end > recent})
    latest = max((verdict.second for verdict in verdicts), default=recent)
    return Start(first_run, min(first_run, latest + 1) if latest > recent else first_run, failures)


def _failures(verdicts: Sequence[PastVerdict]) -> list[tuple[int, int]]:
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
                failures.append((begin, second))
    return [*failures, (begin, FOR_EVER)] if failing else failures
