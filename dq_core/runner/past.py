"""A run's use of history: which points it reads, which it measures from the source, and which it writes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from dq_core import limits
from dq_core.errors import RuleError, SpecError
from dq_core.history import points as stored
from dq_core.history.points import Point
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
_SLACK = timedelta(hours=1)


class Past:
    def __init__(self, store: "Database | None", series: Mapping[Gauge, Series], *, backfill: bool) -> None:
        self._store, self._series, self._backfill = store, series, backfill
        self._points: dict[str, Points] = defaultdict(dict)
        self._errors: dict[Gauge, RuleError] = {}
        # Schema rules at a base time that later runs have passed.
        self._superseded: set[Gauge] = set()
        self._earlier: dict[tuple[str, int], Gauge] = {}
        self._last_base = max((gauge.base.timestamp() for gauge in series), default=0)
        self.to_write: list[Point] = []

    def earlier_gauges(self, build: Callable[[Check, datetime], Gauge], most_windows: int) -> list[Gauge]:
        """Reads the store, and gives gauges for the baselines that it lacks and the source can still tell."""
        gauges = [gauge for gauge in self._series if gauge.check.rule.over_time]
        self._load(gauges)
        # This run's own base times will be known by the time that a later one is judged.
        coming: dict[str, Points] = defaultdict(dict)
        for gauge in gauges:
            coming[self._series[gauge].id][int(gauge.base.timestamp())] = 0
        wanted = [
            (rank, gauge, target)
            for gauge in gauges
            if gauge not in self._errors
            for rank, target in _missing(gauge, self._timeline(gauge, coming[self._series[gauge].id]))
        ]
        windows: set[int] = set()
        for _, gauge, target in sorted(wanted, key=lambda each: each[0]):
            second = int(target.at.timestamp())
            key = self._series[gauge].id, second
            if second not in windows and len(windows) >= most_windows:
                if not self._store:
                    self._errors[gauge] = _needs_store()
            elif key not in self._earlier:
                windows.add(second)
                self._measure_later(key, gauge, partial(build, gauge.check, target.at))
        return list(self._earlier.values())

    def _measure_later(self, key: tuple[str, int], gauge: Gauge, build: Callable[[], Gauge]) -> None:
        try:
            self._earlier[key] = build()
        except SpecError:
            # At that base time, the filter is at an edge.
            pass
        except RuleError as error:
            if error.reason in RuleError.RETRYABLE:
                self._errors[gauge] = error

    def learn_baselines(self, read: Callable[[Gauge], Reading]) -> None:
        series = {each.id: each for each in self._series.values()}
        for (key, second), gauge in self._earlier.items():
            try:
                value = _point_value(gauge, read(gauge))
            except RuleError as error:
                # A table of that day that is gone is a purged window. Any other fault must not pass for one.
                if error.reason != "no_table":
                    failure = RuleError(f"measuring the baseline at {gauge.base:%Y-%m-%d %H:%M}: {error}", error.reason)
                    self._errors |= {
                        g: failure for g, s in self._series.items() if s.id == key and g.check.rule.over_time
                    }
                continue
            # Custom SQL that names its own days gives 0 for a purged one, and cannot say which it is.
            value = None if value == 0 and not gauge.presence and gauge.check.rule.terms[0].query else value
            self._points[key][second] = value
            self.to_write.append(Point(series[key], second, value, "fill"))

    def remember(self, gauge: Gauge, reading: Reading) -> None:
        """In order of base time. Groups are kept only for a rule that will need them."""
        if gauge.groups and not gauge.check.rule.over_time:
            return
        series, second, value = self._series[gauge], int(gauge.base.timestamp()), _point_value(gauge, reading)
        # Where the filter does not move, today's table says nothing of the past.
        if gauge.times or not (self._backfill or second < self._last_base or gauge in self._superseded):
            self._points[series.id][second] = value
            self.to_write.append(Point(series, second, value, "replace" if gauge.times else "if_latest"))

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


def _baselines(gauge: Gauge) -> tuple[Baseline, ...]:
    over_time = gauge.check.rule.over_time
    return (
        over_time.baselines if isinstance(over_time, Change) else (_ANOMALY_WINDOWS,) * isinstance(over_time, Anomaly)
    )


def _missing(gauge: Gauge, timeline: Timeline) -> Iterator[tuple[tuple[bool, int], Target]]:
    """Each with its rank: single days come before windows, and windows known to be empty come last."""
    for baseline in _baselines(gauge):
        if baseline.kind == "previous cycle" and timeline.previous_cycle():
            continue
        for position, target in enumerate(targets(baseline, gauge.base), baseline.kind in ("avg", "var")):
            if timeline.can_measure(target) and not timeline.match(target):
                yield (timeline.was_empty(target), position), target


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
