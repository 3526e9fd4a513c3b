"""Keeping each run's results, and pruning them."""

import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass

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
    timezone: str
    origin: Origin


def task_key(origin: Origin) -> str:
    return digest([origin.dag_id, origin.run_id, origin.task_id, origin.map_index])


def outcome_key(origin: Origin, check: CheckResult) -> str:
    """Within one task, so that a chart never shows another DAG's values."""
    return digest([origin.dag_id, origin.task_id, check.key])


def write_run(connection: sa.Connection, result: Result, origin: Origin, table_names: Sequence[str]) -> None:
    """`table_names` has each check's table as the spec names it, time variables and all."""
    now = int(time.time())
    base = result.base_time
    run = _Run(f"{time.time_ns():016x}{uuid.uuid4().hex[:16]}", int(base.timestamp()), zone_name(base), origin)
    row = {"id": run.id, "task_key": task_key(origin), "base_time": run.base_time, "finished_at": now}
    connection.execute(
        tables.runs.insert(), row | asdict(origin) | {"status": result.status, "result": pack(result.to_json())}
    )
    upsert(connection, tables.outcomes, [_outcome(run, check) for check in result.checks])
    by_table: dict[tuple[str, str], list[CheckResult]] = defaultdict(list)
    for check, name in zip(result.checks, table_names, strict=True):
        by_table[check.source, name].append(check)
    _write_monitors(connection, run, by_table)
    samples = [
        {
            "run": run.id,
            "position": position,
            "expires_at": now + OFFENDING_ROWS_DAYS * 86_400,
            "content": pack(asdict(rows)),
        }
        for position, check in enumerate(result.checks)
        if (rows := check.failed_rows)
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


def _write_monitors(connection: sa.Connection, run: _Run, by_table: dict[tuple[str, str], list[CheckResult]]) -> None:
    task = {"dag_id": run.origin.dag_id, "task_id": run.origin.task_id}
    monitors, days = [], []
    for (source, name), checks in by_table.items():
        key = digest([task, run.origin.map_index, source, name])
        state = {"base_time": run.base_time, "run": run.id, "status": worst(check.weight for check in checks)}
        about = {"source": source, "table_name": name, "summary": _summary(checks), "timezone": run.timezone}
        monitors.append({"id": key, **task, **about, **state})
        days.append({"monitor": key, **state})
    upsert(connection, tables.calendar, days)
    upsert(connection, tables.monitors, monitors, replace=False)
    column = tables.monitors.c
    for monitor in sorted(monitors, key=lambda row: str(row["id"])):
        # A run at a mistyped time in the future must not hide every real one.
        replaced = (column.base_time <= run.base_time) | (column.base_time > int(time.time()) + AHEAD_SECONDS)
        connection.execute(tables.monitors.update().where(column.id == monitor["id"], replaced), monitor)


def _summary(checks: Sequence[CheckResult]) -> str:
    failing = [check for check in checks if check.status != "pass"]
    if not failing:
        return f"{len(checks)} of {len(checks)} pass"
    first = max(failing, key=lambda check: SEVERITY_ORDER.index(check.weight))
    return f"{first.name}: {first.message}"[:300] + (f" (and {len(failing) - 1} more)" if len(failing) > 1 else "")


def _expire_rows(connection: sa.Connection) -> None:
    connection.execute(tables.offending_rows.delete().where(tables.offending_rows.c.expires_at <= int(time.time())))


def prune(connection: sa.Connection, finished_before: int) -> int:
    """Deletes old runs and says how many. Points stay: they are small, and later runs need them as baselines."""
    is_old = tables.runs.c.finished_at < finished_before
    for table in (tables.offending_rows, tables.outcomes, tables.calendar, tables.monitors):
        connection.execute(table.delete().where(table.c.run.in_(sa.select(tables.runs.c.id).where(is_old))))
    _expire_rows(connection)
    return connection.execute(tables.runs.delete().where(is_old)).rowcount
