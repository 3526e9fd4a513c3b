"""The statements for a run's bound checks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dq_core.compile.compiler import BoundCheck, Groups
from dq_core.engines.mysql.optimizer.lanes import lanes
from dq_core.engines.mysql.optimizer.look_ups import looked_up
from dq_core.engines.mysql.optimizer.sifting import sifted
from dq_core.engines.mysql.optimizer.windows import Windows, with_windows
from dq_core.metrics.measures import Cell
from dq_core.plan.scans import Scan, scans_for

Work = Scan | Cell | Windows


@dataclass(frozen=True)
class Lane:
    """What runs on one connection of each source, and so in one snapshot."""

    bound_checks: Sequence[BoundCheck]
    work: Sequence[Work]


def plan(bound_checks: Sequence[BoundCheck], *, tuned: bool = True) -> list[Lane]:
    if not tuned:
        return [Lane(bound_checks, scans_for(bound_checks))]
    return [Lane(own, list(_tuned(own))) for own in lanes(bound_checks)]


def _tuned(bound_checks: Sequence[BoundCheck]) -> Iterator[Work]:
    valued = {
        measure
        for bound_check in bound_checks
        for measure in (*bound_check.value.measures(), bound_check.selected)
        if measure
    }
    readers: dict[Groups | None, list[BoundCheck]] = defaultdict(list)
    for bound_check in bound_checks:
        readers[bound_check.groups].append(bound_check)
    for work in with_windows(scans_for(bound_checks)):
        if not isinstance(work, Scan):
            yield work
        elif work.groups:
            yield sifted(work, readers[work.groups])
        else:
            yield looked_up(work, valued)
