"""Keeping each run's results, and pruning them."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from dq_core.history import tables
from dq_core.history.database import upsert
from dq_core.history.packing import pack
from dq_core.history.series import digest
from dq_core.result import SEVERITY_ORDER, CheckResult, Origin, Result, worst
from dq_core.timevars.base import zone_name

OFFENDING_ROWS_DAYS = 30
# A run for a partition or an interval may have a base time a little ahead of the clock.
AHEAD_SECONDS = 2 * 86_400


@dataclass(frozen=True)
class _Run:
    id: str
    base_time: int
    origin: Origin
    result: Result


def task_key(origin: Origin) -> str:
    """The key of a task instance. It is the same for every try."""
    return digest([origin.dag_id, origin.run_id, origin.task_id, origin.map_index])


def outcome_key(origin: Origin, check: CheckResult) -> str:
    """The key of a check within one task, so that a chart never shows another DAG's values."""
    return digest([origin.dag_id, origin.task_id, check.key])


def write_runs(
    connection: sa.Connection, results: Sequence[Result], origin: Origin, table_names: Sequence[str]
) -> None:
    """Stores the results of one spec, which are in order of base time.

    `table_names` has each check's table as the spec names it.
    """
    now = int(time.time())
    runs = [
        _Run(f"{time.time_ns():016x}{uuid.uuid4().hex[:16]}", int(result.base_time.timestamp()), origin, result)
        for result in results
    ]
    common = asdict(origin) | {"task_key": task_key(origin), "finished_at": now}
    rows = [
        {"id": run.id, "base_time": run.base_time, "status": run.result.status, "result": pack(run.result.to_json())}
        for run in runs
    ]
    connection.execute(tables.runs.insert(), [row | common for row in rows])
    upsert(connection, tables.outcomes, [_outcome(run, check) for run in runs for check in run.result.checks])
    _write_monitors(connection, [monitor for run in runs for monitor in _monitors(run, table_names)])
    samples = [
        {
            "run": run.id,
            "position": position,
            "expires_at": now + OFFENDING_ROWS_DAYS * 86_400,
            "content": pack(asdict(check.failed_rows)),
        }
        for run in runs
        for position, check in enumerate(run.result.checks)
        if check.failed_rows
    ]
    upsert(connection, tables.offending_rows, samples)
    _expire_rows(connection)


def _outcome(run: _Run, check: CheckResult) -> dict[str, object]:
    band = check.details.get("band", {})
    baselines = (baseline.get("value") for baseline in check.details.get("baselines", ()))
    return {
        "check_key": outcome_key(run.origin, check),
        "base_time": run.base_time,
        "run": run.id,
        "status": check.status,
        "value": check.value,
        "measured": check.details.get("measured"),
        "expected": band.get("expected") or next(baselines, None),
        "low": band.get("low"),
        "high": band.get("high"),
    }


def _monitors(run: _Run, table_names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yields a row of dq_monitors for each table that the run checked."""
    by_table: dict[tuple[str, str], list[CheckResult]] = defaultdict(list)
    for check, name in zip(run.result.checks, table_names, strict=True):
        by_table[check.source, name].append(check)
    task = {"dag_id": run.origin.dag_id, "task_id": run.origin.task_id}
    for (source, name), checks in by_table.items():
        yield task | {
            "id": digest([task, run.origin.map_index, source, name]),
            "source": source,
            "table_name": name,
            "summary": _summary(checks),
            "timezone": zone_name(run.result.base_time),
            "base_time": run.base_time,
            "run": run.id,
            "status": worst(check.weight for check in checks),
        }


def _write_monitors(connection: sa.Connection, monitors: Sequence[dict[str, Any]]) -> None:
    """Adds the runs to the calendar, and moves each monitor on to its latest base time."""
    days = [{"monitor": row["id"]} | {key: row[key] for key in ("base_time", "run", "status")} for row in monitors]
    upsert(connection, tables.calendar, days)
    latest = {row["id"]: row for row in monitors}
    upsert(connection, tables.monitors, list(latest.values()), replace=False)
    column = tables.monitors.c
    # A run at a mistyped time in the future must not hide every real one.
    replaced = (column.base_time <= sa.bindparam("at")) | (column.base_time > int(time.time()) + AHEAD_SECONDS)
    connection.execute(
        tables.monitors.update().where(column.id == sa.bindparam("monitor"), replaced),
        [row | {"monitor": key, "at": row["base_time"]} for key, row in sorted(latest.items())],
    )


def _summary(checks: Sequence[CheckResult]) -> str:
    """One line for a table: its worst check, or that all pass."""
    failing = [check for check in checks if check.status != "pass"]
    if not failing:
        return f"{len(checks)} of {len(checks)} pass"
    first = max(failing, key=lambda check: SEVERITY_ORDER.index(check.weight))
    summary = f"{first.name}: {first.message}"[:300]
    if len(failing) > 1:
        summary += f" (and {len(failing) - 1} more)"
    return summary


def _expire_rows(connection: sa.Connection) -> None:
    connection.execute(tables.offending_rows.delete().where(tables.offending_rows.c.expires_at <= int(time.time())))


def prune(connection: sa.Connection, finished_before: int) -> int:
    """Deletes old runs and says how many. Points stay: they are small, and later runs need them as baselines."""
    is_old = tables.runs.c.finished_at < finished_before
    for table in (tables.offending_rows, tables.outcomes, tables.calendar, tables.monitors):
        connection.execute(table.delete().where(table.c.run.in_(sa.select(tables.runs.c.id).where(is_old))))
    _expire_rows(connection)
    return connection.execute(tables.runs.delete().where(is_old)).rowcount
