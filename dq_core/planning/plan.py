"""The statements for a run's gauges."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dq_core.metrics.measures import Cell
from dq_core.planning.gauges import Gauge, Groups
from dq_core.planning.lanes import lanes
from dq_core.planning.look_ups import looked_up
from dq_core.planning.scans import Scan, scans_for
from dq_core.planning.sifting import sifted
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
    return [Lane(own, list(_tuned(own))) for own in lanes(gauges)]


def _tuned(gauges: Sequence[Gauge]) -> Iterator[Work]:
    valued = {measure for gauge in gauges for measure in (*gauge.value.measures(), gauge.selected) if measure}
    readers: dict[Groups | None, list[Gauge]] = defaultdict(list)
    for gauge in gauges:
        readers[gauge.groups].append(gauge)
    for work in with_windows(scans_for(gauges)):
        if not isinstance(work, Scan):
            yield work
        elif work.groups:
            yield sifted(work, readers[work.groups])
        else:
            yield looked_up(work, valued)
