"""A run's use of history: which points it reads, which it measures from the source, and which it writes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from dq_core import limits
from dq_core.engines.jobs import Ledger
from dq_core.errors import RuleError, SpecError
from dq_core.history import points as stored
from dq_core.history.points import FOR_EVER, Point
from dq_core.history.series import Series
from dq_core.judging import anomaly
from dq_core.judging.changes import judge_over_time
from dq_core.judging.timeline import Points, PointValue, Target, Timeline, targets
from dq_core.judging.verdicts import Reading, Verdict
from dq_core.planning.gauges import Gauge
from dq_core.spec.assertion import Anomaly, Baseline, Change
from dq_core.spec.model import Check, SchemaChange

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from dq_core.history.database import Database

_ANOMALY_WINDOWS = Baseline("avg", 56)
# Further into a window, one day weighs too little to be paid for again on every run.
_DOUBTED_WINDOWS = 7
_SLACK = timedelta(hours=1)


class Past:
    def __init__(self, store: "Database | None", series: Mapping[Gauge, Series], *, backfill: bool) -> None:
        self._store, self._series, self._backfill = store, series, backfill
        self._points: dict[str, Points] = defaultdict(dict)
        self._errors: dict[Gauge, RuleError] = {}
        # Schema rules at a base time that later runs have passed.
        self._superseded: set[Gauge] = set()
        self._earlier: dict[tuple[str, int], Gauge] = {}
        self._doubtful: dict[str, Points] = defaultdict(dict)
        self._seconds = sorted({int(gauge.base.timestamp()) for gauge in series})
        self._window_ends: dict[object, int | None] = {}
        self._measured: list[Point] = []
        self._own: dict[Gauge, Point] = {}

    def earlier_gauges(
        self, build: Callable[[Check, datetime], Gauge], most_windows: int, ledger: Ledger
    ) -> list[Gauge]:
        """Reads the store, and gives gauges for the baselines that it lacks and the source can still tell."""
        gauges = [gauge for gauge in self._series if gauge.check.rule.over_time]
        self._load(gauges)
        gauges = [gauge for gauge in gauges if gauge not in self._errors]
        if ledger.baselines is None:
            ledger.baselines = self._choose(gauges, most_windows)
        for key, gauge in {self._series[gauge].id: gauge for gauge in gauges}.items():
            for second in ledger.baselines.get(key, ()):
                try:
                    self._earlier[key, second] = build(gauge.check, datetime.fromtimestamp(second, gauge.base.tzinfo))
                except SpecError:
                    # At that base time, the filter is at an edge.
                    continue
                except RuleError as error:
                    self._no_baseline(key, datetime.fromtimestamp(second, gauge.base.tzinfo), error)
        return list(self._earlier.values())

    def _choose(self, gauges: Sequence[Gauge], most_windows: int) -> dict[str, list[int]]:
        # This run's own base times will be known by the time that a later one is judged.
        coming = dict.fromkeys(self._seconds, 0)
        wanted = [
            (rank, gauge, int(target.at.timestamp()))
            for gauge in gauges
            for rank, target in _missing(
                gauge, self._timeline(gauge, {**coming}), self._doubtful[self._series[gauge].id].keys() - coming.keys()
            )
        ]
        windows: set[int] = set()
        chosen: dict[str, dict[int, None]] = defaultdict(dict)
        for _, gauge, second in sorted(wanted, key=lambda each: each[0]):
            if second in windows or len(windows) < most_windows:
                windows.add(second)
                chosen[self._series[gauge].id][second] = None
            elif not self._store:
                self._errors[gauge] = _needs_store()
        return {key: list(seconds) for key, seconds in chosen.items()}

    def _no_baseline(self, key: str, at: datetime, error: RuleError) -> None:
        """That day's table may be gone, or older than a column. No other fault may pass for a purged window."""
        if error.reason not in ("no_table", "no_column"):
            failure = RuleError(f"measuring the baseline at {at:%Y-%m-%d %H:%M}: {error}", error.reason)
            self._errors |= {gauge: failure for gauge, series in self._series.items() if series.id == key}

    def learn_baselines(self, read: Callable[[Gauge], Reading]) -> None:
        series = {each.id: each for each in self._series.values()}
        for (key, second), gauge in self._earlier.items():
            try:
                value = _point_value(gauge, read(gauge))
            except RuleError as error:
                self._no_baseline(key, gauge.base, error)
                continue
            # Custom SQL that names its own days gives 0 for a purged one, and cannot say which it is.
            value = None if value == 0 and not gauge.presence and gauge.check.rule.terms[0].query else value
            before = self._points[key].get(second)
            if value is not None or before is None:
                self._points[key][second] = value
                # Unchanged, a doubtful point may still be mended tomorrow.
                self._measured.append(
                    Point(series[key], second, value, "fill", doubtful=value is not None and value == before)
                )

    def remember(self, gauge: Gauge, reading: Reading) -> None:
        """In order of base time. Groups are kept only for a rule that will need them."""
        if gauge.groups and not gauge.check.rule.over_time:
            return
        series, second, value = self._series[gauge], int(gauge.base.timestamp()), _point_value(gauge, reading)
        if (gauge.times, second) not in self._window_ends:
            ends = Timeline({}, gauge.base, gauge.times).open_until() if gauge.times else FOR_EVER
            self._window_ends[gauge.times, second] = ends
        until = self._window_ends[gauge.times, second]
        # Where a later base time selects the same rows, today's state of them says nothing of this one.
        passed = until and any(second < other < until for other in self._seconds)
        if not (passed or gauge in self._superseded or (self._backfill and until == FOR_EVER)):
            self._points[series.id][second] = value
            self._own[gauge] = Point(series, second, value, "replace", until)

    def points_to_write(self, failed: Sequence[Gauge]) -> list[Point]:
        broken = {(gauge.source, gauge.table, gauge.base.timestamp()) for gauge in failed}
        own = [
            replace(point, doubtful=bool(gauge.times) and (gauge.source, gauge.table, gauge.base.timestamp()) in broken)
            for gauge, point in self._own.items()
        ]
        return [*self._measured, *own]

    def judge(self, gauge: Gauge, reading: Reading) -> Verdict:
        if gauge in self._errors:
            raise self._errors[gauge].with_traceback(None)
        then = (
            self._points[self._series[gauge].id].get(int(gauge.base.timestamp())) if gauge in self._superseded else None
        )
        return judge_over_time(gauge, reading, self._timeline(gauge), then if isinstance(then, tuple) else None)

    def _timeline(self, gauge: Gauge, more: Points | None = None) -> Timeline:
        return Timeline(self._points[self._series[gauge].id] | (more or {}), gauge.base, gauge.times)

    def _load(self, gauges: Sequence[Gauge]) -> None:
        if not self._store:
            self._errors |= {gauge: _needs_store() for gauge in gauges if not _source_can_tell(gauge)}
        elif gauges:
            try:
                self._store.read(partial(self._read_all, gauges))
            except RuleError as error:
                self._errors |= dict.fromkeys(gauges, error)

    def _read_all(self, gauges: Sequence[Gauge], connection: "Connection") -> None:
        for gauge in gauges:
            self._read(connection, gauge)

    def _read(self, connection: "Connection", gauge: Gauge) -> None:
        key, base, over_time = self._series[gauge].id, gauge.base, gauge.check.rule.over_time
        now = int(base.timestamp())
        days = [target.at for baseline in _baselines(gauge) for target in targets(baseline, base)]
        if isinstance(over_time, SchemaChange):
            last = stored.last_before(connection, key, now)
            self._points[key] |= stored.read_points(connection, key, [(now if last is None else last, now)])
            self._superseded |= {gauge} if stored.with_later_points(connection, [key], now) else set()
            return
        if isinstance(over_time, Anomaly):
            days += [base - timedelta(days=back) for back in range(anomaly.LOOKBACK.days + 1)]
        elif any(baseline.kind == "previous cycle" for baseline in _baselines(gauge)):
            last = stored.last_before(connection, key, int(_midnight(base).timestamp()))
            days += [] if last is None else [datetime.fromtimestamp(last, base.tzinfo)]
        self._points[key] |= stored.read_points(connection, key, _spans(days))
        self._doubtful[key] |= stored.read_points(connection, key, _spans(days), doubtful=True) if gauge.times else {}


def _baselines(gauge: Gauge) -> tuple[Baseline, ...]:
    over_time = gauge.check.rule.over_time
    return (
        over_time.baselines if isinstance(over_time, Change) else (_ANOMALY_WINDOWS,) * isinstance(over_time, Anomaly)
    )


def _missing(gauge: Gauge, timeline: Timeline, doubtful: set[int]) -> Iterator[tuple[tuple[bool, int], Target]]:
    """Each with its rank: single days come before windows, and windows known to be empty come last."""
    for baseline in _baselines(gauge):
        previous = timeline.previous_cycle() if baseline.kind == "previous cycle" else None
        wanted = [Target(previous)] if previous else targets(baseline, gauge.base)
        for position, target in enumerate(wanted, baseline.kind in ("avg", "var")):
            found = timeline.match(target)
            if not timeline.can_measure(target):
                continue
            if not found:
                yield (timeline.was_empty(target), position), target
            elif position <= _DOUBTED_WINDOWS and int(found.timestamp()) in doubtful:
                yield (False, position), Target(found)


def _source_can_tell(gauge: Gauge) -> bool:
    timeline = Timeline({}, gauge.base, gauge.times)
    wanted = [target for baseline in _baselines(gauge) for target in targets(baseline, gauge.base)]
    return isinstance(gauge.check.rule.over_time, Change) and all(map(timeline.can_measure, wanted))


def _needs_store() -> RuleError:
    return RuleError(
        "this rule needs the points of earlier runs, and there is no store to keep them. Under a remote executor, "
        "set history_conn_id.",
        "no_history",
    )


def _point_value(gauge: Gauge, reading: Reading) -> PointValue:
    if gauge.schema is not None:
        return gauge.schema
    if reading.empty or reading.groups is None:
        return None if reading.empty else reading.value
    groups = list(islice(reading.groups, limits.GROUPS_WITH_HISTORY + 1))
    if len(groups) > limits.GROUPS_WITH_HISTORY:
        raise RuleError(
            f"a change rule may have {limits.GROUPS_WITH_HISTORY:,} groups, and this has more.", "too_many_groups"
        )
    return {key: value for key, value in groups if value is not None} or None


def _midnight(at: datetime) -> datetime:
    return datetime.combine(at.date(), time(), at.tzinfo)


def _spans(days: Sequence[datetime]) -> list[tuple[int, int]]:
    """Those whole days, with neighbours joined."""
    spans: list[tuple[int, int]] = []
    for start in sorted(set(map(_midnight, days))):
        low, high = int((start - _SLACK).timestamp()), int((start + timedelta(days=1) + _SLACK).timestamp())
        spans.append((spans.pop()[0] if spans and spans[-1][1] >= low else low, high))
    return spans
