"""Reads stored runs for the HTML report and the Airflow pages."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from dq_core.history import tables
from dq_core.history.database import Database, chunks
from dq_core.history.monitors import id_at, monitor_rows
from dq_core.history.packing import unpack
from dq_core.history.runs import outcome_key, task_key
from dq_core.result import CheckResult, FailedRowsSample, Origin, Result, Status

T = TypeVar("T")

CHART_POINTS = 60
_RUN, _OUTCOME = tables.runs.c, tables.outcomes.c
_RUN_COLUMNS = (
    *(_RUN.id, _RUN.base_time, _RUN.finished_at, _RUN.status),
    *(_RUN.dag_id, _RUN.run_id, _RUN.task_id, _RUN.map_index, _RUN.try_number),
)


class _NoStore(Exception):
    pass


class Viewer(Database):
    """A store that pages read. It upgrades a store of an older format, but never creates one."""

    def view(self, work: Callable[[sa.Connection], T]) -> T | None:
        """Runs `work` and returns its answer, or None if the store does not exist yet."""
        try:
            return self.read(work)
        except _NoStore:
            return None

    def _create_file(self, file: Path) -> None:
        raise _NoStore

    def _upgrade(self, connection: sa.Connection) -> None:
        with connection.begin():
            exists = sa.inspect(connection).has_table(tables.runs.name)
        if not exists:
            raise _NoStore
        super()._upgrade(connection)


@dataclass(frozen=True)
class StoredRun:
    id: str
    base_time: int
    finished_at: int
    status: Status
    origin: Origin


@dataclass(frozen=True)
class Monitor:
    """One table as one task checks it, at its latest base time."""

    id: str
    source: str
    table: str
    status: Status
    summary: str
    timezone: str
    # Later than the run's own, if the run has replaced a later one of its day.
    base_time: int
    # Its rules' owners and tags.
    labels: tuple[str, ...]
    # Whether a check on this table failed the task.
    blocked: bool
    run: StoredRun
    is_stored: bool = True
    # Only where it is not stored: its calendar's `slice_key`, and its result's `holds_for`.
    slice_key: str | None = None
    holds_for: float = math.inf

    def may_replace(self, later: "Monitor") -> bool:
        """Whether this verdict also answers for one with a later base time, as far as is known."""
        has_other_rows = bool(self.slice_key and later.slice_key and self.slice_key != later.slice_key)
        return not has_other_rows and later.base_time - self.base_time < self.holds_for


class CalendarEntry(NamedTuple):
    monitor: str
    base_time: int
    run: str
    status: Status


class StoredOutcome(NamedTuple):
    """One check at one base time, as a chart needs it. The numbers are decimal text."""

    base_time: int
    status: Status
    value: str | None
    measured: str | None
    expected: str | None
    low: str | None
    high: str | None


@dataclass(frozen=True)
class StoredTrend:
    """How a check went before a given base time."""

    # The task's own, oldest first.
    earlier: Sequence[StoredOutcome]
    # The same, with those of command-line runs, such as a backfill, where the task has none.
    charted: Sequence[StoredOutcome]
    # How many runs just before had the check's present status, and the first of them. Not counted for a pass.
    streak: int = 0
    since: int | None = None


def _stored_run(row: Sequence[Any]) -> StoredRun:
    return StoredRun(row[0], row[1], row[2], row[3], Origin(*row[4:]))


def written_at(run: str) -> float:
    """The Unix time at which a run was stored. Its id starts with that time, in nanoseconds."""
    return int(run[:16], 16) / 1e9


def runs_of(connection: sa.Connection, instances: Iterable[Origin]) -> list[StoredRun]:
    """The runs of every try of these task instances, oldest first."""
    query = sa.select(*_RUN_COLUMNS)
    found = (connection.execute(query.where(_RUN.task_key.in_(keys))) for keys in chunks({*map(task_key, instances)}))
    return sorted((_stored_run(row) for rows in found for row in rows), key=lambda run: run.id)


def run_with_id(connection: sa.Connection, run: str) -> StoredRun | None:
    row = connection.execute(sa.select(*_RUN_COLUMNS).where(_RUN.id == run)).first()
    return _stored_run(row) if row else None


def result_of(connection: sa.Connection, run: str) -> Result:
    return Result.from_json(unpack(connection.execute(sa.select(_RUN.result).where(_RUN.id == run)).scalar_one()))


def offending_rows(connection: sa.Connection, run: str, position: int) -> FailedRowsSample | None:
    """The failed rows that were kept for a run's check, unless they have expired.

    Expired rows may still be in the table, since only the next write deletes them.
    """
    kept = tables.offending_rows.c
    wanted = (kept.run == run, kept.position == position, kept.expires_at > int(time.time()))
    content = connection.scalar(sa.select(kept.content).where(*wanted))
    return FailedRowsSample(**unpack(content)) if content else None


def trend(connection: sa.Connection, origin: Origin, check: CheckResult) -> StoredTrend:
    """Reads the check's earlier outcomes, and how long it has had its status in this task."""
    earlier = _latest_outcomes(connection, origin, check)
    by_time = {each.base_time: each for each in (*_latest_outcomes(connection, Origin(), check), *earlier)}
    charted = [by_time[second] for second in sorted(by_time)[1 - CHART_POINTS :]]
    if check.status == "pass" or not earlier or earlier[-1].status != check.status:
        return StoredTrend(earlier, charted)
    before = _before(origin, check)
    others = sa.select(_OUTCOME.base_time).where(before, _OUTCOME.status != check.status)
    differed = connection.scalar(others.order_by(_OUTCOME.base_time.desc()).limit(1))
    alike = sa.select(sa.func.count(), sa.func.min(_OUTCOME.base_time)).where(before)
    streak, since = connection.execute(alike if differed is None else alike.where(_OUTCOME.base_time > differed)).one()
    return StoredTrend(earlier, charted, streak, since)


def _before(origin: Origin, check: CheckResult) -> sa.ColumnElement[bool]:
    second = int(datetime.fromisoformat(check.base_time).timestamp())
    return sa.and_(_OUTCOME.check_key == outcome_key(origin, check), _OUTCOME.base_time < second)


def _latest_outcomes(connection: sa.Connection, origin: Origin, check: CheckResult) -> list[StoredOutcome]:
    """As many of the origin's outcomes before the check as a chart has room for, oldest first."""
    query = sa.select(*(_OUTCOME[name] for name in StoredOutcome._fields)).where(_before(origin, check))
    newest = connection.execute(query.order_by(_OUTCOME.base_time.desc()).limit(CHART_POINTS - 1)).all()
    return [StoredOutcome(*row) for row in reversed(newest)]


def longest_trends(connection: sa.Connection, checks: Sequence[CheckResult]) -> list[StoredTrend]:
    """Reads each check's trend for a run outside Airflow.

    It is that of the task, or of such runs, that has run the check most.
    """
    own = tables.monitors.c
    tasks = defaultdict(set)
    for source, table, dag_id, task_id in connection.execute(
        sa.select(own.source, own.table_name, own.dag_id, own.task_id)
    ):
        tasks[source, table].add(Origin(dag_id, None, task_id))
    trends = []
    for check in checks:
        origins = sorted({Origin(), *tasks[check.source, check.table_in_spec]}, key=str)
        found = (trend(connection, origin, check) for origin in origins)
        trends.append(max(found, key=lambda each: len(each.earlier)))
    return trends


def is_latest_run(connection: sa.Connection, run: StoredRun, check: CheckResult) -> bool:
    """Whether no later run of this task has judged the check at this base time."""
    same = (_OUTCOME.check_key == outcome_key(run.origin, check), _OUTCOME.base_time == run.base_time)
    return bool(connection.scalar(sa.select(_OUTCOME.run).where(*same)) == run.id)


def monitored_dags(connection: sa.Connection) -> set[str | None]:
    # Not DISTINCT, for which MySQL would take two ids that differ in case for one.
    return set(connection.scalars(sa.select(tables.monitors.c.dag_id)))


def monitors(connection: sa.Connection, dag_ids: Collection[str]) -> list[Monitor]:
    """The tables that these DAGs check, each with its latest run."""
    own = [column.label(f"own_{column.name}") for column in tables.monitors.c]
    query = sa.select(*_RUN_COLUMNS, *own).join_from(tables.monitors, tables.runs, tables.monitors.c.run == _RUN.id)
    names, split = tables.monitors.c.keys(), len(_RUN_COLUMNS)
    found = (
        _monitor(dict(zip(names, row[split:], strict=True)), _stored_run(row[:split]))
        for row in connection.execute(query)
    )
    # Not in SQL, where MySQL would take two DAGs whose ids differ in case for one.
    return [monitor for monitor in found if monitor.run.origin.dag_id in dag_ids]


def unstored_monitors(result: Result, origin: Origin, finished_at: float) -> list[Monitor]:
    """The monitors that a store would have for this result."""
    run_id = id_at(int(finished_at * 1e9))
    run = StoredRun(run_id, int(result.base_time.timestamp()), int(finished_at), result.status, origin)
    return [
        replace(_monitor(row, run), is_stored=False, slice_key=row["slice_key"], holds_for=result.holds_for)
        for row in monitor_rows(run_id, result, origin)
    ]


def _monitor(row: Mapping[str, Any], run: StoredRun) -> Monitor:
    return Monitor(
        id=row["id"],
        source=row["source"],
        table=row["table_name"],
        status=row["status"],
        summary=row["summary"],
        timezone=row["timezone"],
        base_time=row["base_time"],
        labels=tuple((row["labels"] or "").splitlines()),
        blocked=bool(row["blocked"]),
        run=run,
    )


def calendar(connection: sa.Connection, monitor_ids: Sequence[str], start: int, end: int) -> list[CalendarEntry]:
    """The monitors' statuses at each base time between two Unix times, both included."""
    column = tables.calendar.c
    query = sa.select(*(column[name] for name in CalendarEntry._fields)).where(column.base_time.between(start, end))
    found = (connection.execute(query.where(column.monitor.in_(chunk))) for chunk in chunks(monitor_ids))
    return [CalendarEntry(*row) for rows in found for row in rows]
