"""A table's base times as a strip of days or hours, on the wall clock of its own business zone."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Literal, NamedTuple

from dq_airflow.ui.standing import WORST_FIRST, Standing
from dq_core.history.reading import CalendarEntry

Scale = Literal["days", "hours"]

_DAYS_SHOWN = {"days": 35, "hours": 2}
_WENT = {"fail": "failed", "error": "errored", "unknown": "superseded", "warn": "warned", "pass": "passed"}


class CalendarCell(NamedTuple):
    """One day or hour of the strip."""

    standing: Standing
    # The latest of its worst runs.
    run: str
    title: str


@dataclass(frozen=True)
class Window:
    """The days or hours that the calendar shows."""

    scale: Scale
    last_day: date

    @property
    def length(self) -> timedelta:
        return timedelta(days=_DAYS_SHOWN[self.scale])

    @property
    def first_day(self) -> date:
        return self.last_day - self.length + timedelta(days=1)

    @property
    def _start(self) -> datetime:
        return datetime.combine(self.first_day, time())

    @property
    def _step(self) -> timedelta:
        return timedelta(days=1) if self.scale == "days" else timedelta(hours=1)

    def span(self) -> tuple[int, int]:
        """Unix times that hold the window in every zone."""
        start = int(self._start.replace(tzinfo=UTC).timestamp())
        return start - 86_400, start + int(self.length.total_seconds()) + 86_400

    def slots(self) -> list[datetime]:
        return [self._start + self._step * number for number in range(self.length // self._step)]

    def headings(self) -> list[str]:
        """A heading for each slot. Most are empty: one a week, or one every six hours, has text."""
        if self.scale == "days":
            return [f"{slot:%b} {slot.day}" if at % 7 == 0 else "" for at, slot in enumerate(self.slots())]
        headings = []
        for slot in self.slots():
            if slot.hour == 0:
                headings.append(f"{slot:%b} {slot.day}")
            elif slot.hour % 6 == 0:
                headings.append(f"{slot:%H:%M}")
            else:
                headings.append("")
        return headings

    def cells(
        self, entries: Iterable[CalendarEntry], zone: tzinfo, superseded: Collection[str]
    ) -> list[CalendarCell | None]:
        """A cell for each slot, or None where no run has its base time."""
        start, step = self._start, self._step
        held: dict[int, list[tuple[Standing, str]]] = defaultdict(list)
        for entry in sorted(entries, reverse=True):
            slot = (datetime.fromtimestamp(entry.base_time, zone).replace(tzinfo=None) - start) // step
            doubted = entry.run in superseded and entry.status in ("pass", "warn")
            held[slot].append(("unknown" if doubted else entry.status, entry.run))
        return [self._cell(slot, held[at]) if at in held else None for at, slot in enumerate(self.slots())]

    def _cell(self, slot: datetime, runs: list[tuple[Standing, str]]) -> CalendarCell:
        counts = Counter(standing for standing, _ in runs)
        standing, run = min(runs, key=lambda each: WORST_FIRST.index(each[0]))
        told = ", ".join(f"{counts[each]} {_WENT[each]}" for each in WORST_FIRST if counts[each])
        when = slot.isoformat(" ")[: 10 if self.scale == "days" else 16]
        return CalendarCell(standing, run, f"{when}: {told if len(runs) > 1 else _WENT[standing]}")
