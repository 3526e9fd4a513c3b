"""The rows of a grouped scan, and each group's value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from dq_core.engines.base import Rows
from dq_core.engines.mysql.optimizer.sifting import Sifted
from dq_core.evaluate.readings import GroupKey
from dq_core.execute.cells import Spool, cell_text
from dq_core.metrics.measures import Measure, Quantity, Value
from dq_core.plan.scans import Scan


class GroupRows:
    def __init__(self, scan: Scan, result: Rows) -> None:
        self.scan = scan
        # How many more groups the server found to pass.
        self.passed = 0
        self.rows = Spool(self._unsifted(result) if isinstance(scan, Sifted) else result.rows)

    def _unsifted(self, result: Rows) -> Iterator[Sequence[Any]]:
        for *row, passes, groups in result.rows:
            if passes:
                self.passed += groups
            else:
                yield from repeat(row, groups)

    def __bool__(self) -> bool:
        return bool(self.passed) or any(True for _ in self.rows)


@dataclass(frozen=True)
class GroupValues:
    groups: GroupRows
    value: Quantity

    def __iter__(self) -> Iterator[tuple[GroupKey, Value | None]]:
        scan = self.groups.scan
        width = len(scan.groups.by) if scan.groups else 0
        measures: Sequence[Measure] = scan.measures
        for row in self.groups.rows:
            yield tuple(map(cell_text, row[:width])), self.value.evaluate(dict(zip(measures, row[width:], strict=True)))
