"""What one lane has measured so far, and each check's reading from that."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dq_core.compile.checks import BoundCheck, Groups
from dq_core.engines.rows import cell_text
from dq_core.errors import RuleError
from dq_core.evaluate.readings import GroupKey, Reading
from dq_core.metrics.measures import Aggregate, Cell, Measure, Quantity, Value
from dq_core.plan.plan import ScanRows
from dq_core.plan.scans import Scan, grouped_measures, measures_of


@dataclass(frozen=True)
class _GroupAnswer:
    scan: Scan
    result: ScanRows | RuleError
    sql: str | None


@dataclass(frozen=True)
class _GroupValues:
    """Each group's key and value, worked out as they are read."""

    scan: Scan
    result: ScanRows
    value: Quantity

    def __iter__(self) -> Iterator[tuple[GroupKey, Value | None]]:
        width = len(self.scan.groups.by) if self.scan.groups else 0
        measures: Sequence[Measure] = self.scan.measures
        for row in self.result.rows:
            cells = dict(zip(measures, row[width:], strict=True))
            yield tuple(map(cell_text, row[:width])), self.value.evaluate(cells)


class Answers:
    def __init__(self, earlier: "Answers | None" = None) -> None:
        """Starts with `earlier`'s single numbers, each of which stands until it is measured again."""
        # For each measure that gives one number: that number, or the reason why there is none.
        self.cells: dict[Measure, object] = dict(earlier.cells) if earlier else {}
        self._sql: dict[Measure, str] = dict(earlier._sql) if earlier else {}
        self._grouped: dict[Groups, list[_GroupAnswer]] = defaultdict(list)

    def record(self, work: Scan | Cell, result: ScanRows | RuleError, sql: str | None) -> None:
        """A later answer for a measure replaces an earlier error."""
        if isinstance(work, Scan) and work.groups:
            self._grouped[work.groups].insert(0, _GroupAnswer(work, result, sql))
            return
        measures: Sequence[Measure] = [work] if isinstance(work, Cell) else work.measures
        if isinstance(result, RuleError):
            self.cells |= dict.fromkeys(measures, result)
        else:
            [row] = result.rows
            self.cells |= dict(zip(measures, row, strict=True))
        if sql:
            self._sql |= dict.fromkeys(measures, sql)

    def reading(self, bound_check: BoundCheck, stand_in: BoundCheck) -> Reading:
        """The reading of a check, from the measures of the check that stood in for it. Raises its error."""
        cells = {
            measure: self.cells[measured]
            for measure, measured in zip(measures_of(bound_check), measures_of(stand_in), strict=True)
        }
        for cell in cells.values():
            if isinstance(cell, RuleError):
                raise cell.with_traceback(None)
        empty = next((count for count in bound_check.presence if not count.evaluate(cells)), None)
        if not bound_check.groups:
            return Reading(bound_check.value.evaluate(cells), cells, empty)

        answer = self._group_answer(stand_in)
        if isinstance(answer.result, RuleError):
            raise answer.result.with_traceback(None)
        has_groups = answer.result.passed or any(True for _ in answer.result.rows)
        if not (bound_check.presence or has_groups):
            empty = Aggregate(bound_check.groups.rows, "COUNT")
        values = _GroupValues(answer.scan, answer.result, stand_in.value)
        return Reading(None, cells, empty, values, answer.result.passed)

    def sql(self, stand_in: BoundCheck) -> list[str]:
        """The statements that were sent for a check, its value's first."""
        if stand_in.groups:
            sent = [self._group_answer(stand_in).sql]
        else:
            sent = [self._sql.get(measure) for measure in stand_in.value.measures()]
        sent += [self._sql.get(count) for count in stand_in.presence]
        return list(dict.fromkeys(filter(None, sent)))

    def _group_answer(self, stand_in: BoundCheck) -> _GroupAnswer:
        """The latest answer of the narrowest scan that holds the check's measures."""
        assert stand_in.groups
        wanted = set(grouped_measures(stand_in))
        holding = (answer for answer in self._grouped[stand_in.groups] if wanted <= set(answer.scan.measures))
        return min(holding, key=lambda answer: len(answer.scan.measures))
