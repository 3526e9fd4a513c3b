"""What a comparison of rows has found so far, and the reading that this gives each of its checks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from itertools import groupby

from dq_core.compile.checks import BoundCheck
from dq_core.evaluate.differences import Differences, has_enough_for_a_cause
from dq_core.evaluate.readings import Reading
from dq_core.execute.opened_rows import OpenedRows
from dq_core.execute.summing import Summed
from dq_core.metrics.measures import Aggregate, Measure, Slice
from dq_core.metrics.row_diffs import DifferingKeys
from dq_core.plan import checksums
from dq_core.plan.breakdowns import Breakdown

# Breakdowns with no key, each with the measures that its values are.
Totals = dict[Breakdown, list[Aggregate]]


class Findings:
    def __init__(self, diff: DifferingKeys, bound_checks: Sequence[BoundCheck]) -> None:
        self.diff, self.checks = diff, bound_checks
        # The checks for which a cause is looked for if they fail.
        self.explaining = [each for each in bound_checks if each.check.explains]
        max_listed = max(each.check.rule.sampling.limit for each in bound_checks)
        self.differences = Differences(diff, diff.fields, max_listed)
        self.cells: dict[Measure, object] = {}

    def reading(self, bound_check: BoundCheck) -> Reading:
        """Takes the least number of keys that may differ as the count."""
        cells = {**self.cells, self.diff: self.differences.least}
        empty = next((count for count in bound_check.presence if not count.evaluate(cells)), None)
        return Reading(bound_check.value.evaluate(cells), cells, empty, differences=self.differences)

    def totals(self, *, with_sides: bool) -> Totals:
        """What the checks need beside the keys that differ. `with_sides` includes the number of rows on each side."""
        needed = [each for check in self.checks for each in (*check.presence, *check.shard_bits)]
        others = [each for each in needed if each not in self.diff.sides]
        by_slice: dict[Slice, list[Aggregate]] = defaultdict(list)
        for measure in dict.fromkeys([*self.diff.sides, *others] if with_sides else others):
            by_slice[measure.rows].append(measure)
        return {checksums.totals(rows, measures): measures for rows, measures in by_slice.items()}

    def take_totals(self, totals: Totals, lines: Summed) -> None:
        for breakdown, measures in totals.items():
            self.cells |= zip(measures, lines[breakdown][0], strict=True)

    def show_cause_columns(self) -> None:
        """Adds the columns that may name a cause to those that an opened row has."""
        # Here, so that a run that opens no rows does not even load it.
        from dq_core.causes.of_rows import uncompared_segments

        others = dict.fromkeys(pair for each in self.explaining for pair in uncompared_segments(each))
        self.differences.shown = (*self.diff.fields, *others)

    def may_have_a_cause(self, bound_check: BoundCheck, differing: int) -> bool:
        return bound_check in self.explaining and has_enough_for_a_cause(bound_check.check, differing)

    def compare(self, opened: OpenedRows, counted: Container[int], check_cancelled: Callable[[], None]) -> Counter[int]:
        """Compares the rows key by key, and gives the keys that differ in each of the `counted` buckets."""
        found: Counter[int] = Counter()
        for (bucket, _), versions in groupby(opened.unmatched(), lambda version: version[:2]):
            found[bucket] += self.differences.add(versions, counts=bucket in counted)
            check_cancelled()
        return found
