"""The statements for a run's gauges."""

from collections.abc import Sequence
from dataclasses import dataclass

from dq_core.metrics.measures import Cell
from dq_core.planning.gauges import Gauge
from dq_core.planning.lanes import lanes
from dq_core.planning.scans import Scan, scans_for
from dq_core.planning.windows import Windows, with_windows

Work = Scan | Cell | Windows


@dataclass(frozen=True)
class Lane:
    """What runs on one connection of each source, and so in one snapshot."""

    gauges: Sequence[Gauge]
    work: Sequence[Work]


def plan(gauges: Sequence[Gauge], *, tuned: bool = True) -> list[Lane]:
    if not tuned:
        return [Lane(gauges, scans_for(gauges))]
    return [Lane(own, with_windows(scans_for(own))) for own in lanes(gauges)]
