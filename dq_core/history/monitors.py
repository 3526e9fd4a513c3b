"""Writes what the overview reads: for each table that a task checks, its latest verdict and its calendar."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from dq_core.history import tables
from dq_core.history.database import chunks, upsert
from dq_core.history.series import digest
from dq_core.result import CLOCK_SKEW_SECONDS, SEVERITY_ORDER, CheckResult, Launch, Origin, Result, worst
from dq_core.timevars.base import next_midnight, zone_name

# A run for a partition or an interval may have a base time a little ahead of the clock.
AHEAD_SECONDS = 2 * 86_400

_DAY, _MONITOR = tables.calendar.c, tables.monitors.c
_OF_A_DAY = ("base_time", "run", "status", "slice_key", "was_manual")


def id_at(nanoseconds: int) -> str:
    """The start of the id of a run that is stored at this Unix time. So ids are in order of time."""
    return f"{nanoseconds:016x}"


def write_monitors(connection: sa.Connection, results: dict[str, Result], origin: Origin, launch: Launch) -> None:
    """Adds the results, by their runs' ids, to the calendar. Each monitor moves on to its latest base time.

    A run may also replace later ones of its day that read the same rows. A scheduled run also replaces whatever was
    found before it was due, since a person's run may have had a later base time.
    """
    rows = []
    for run, result in results.items():
        own = [row | {"was_manual": int(launch.is_manual)} for row in monitor_rows(run, result, origin)]
        rows += [*own, *_replacements(connection, own, result, launch)]
    upsert(connection, tables.calendar, [{"monitor": row["id"]} | {key: row[key] for key in _OF_A_DAY} for row in rows])
    latest = {row["id"]: {key: row[key] for key in _MONITOR.keys()} for row in rows}  # noqa: SIM118
    upsert(connection, tables.monitors, list(latest.values()), replace=False)
    if launch.is_manual:
        # A person's run for a time that has not come says nothing of how the table stands now.
        latest = {key: row for key, row in latest.items() if row["base_time"] <= time.time() + CLOCK_SKEW_SECONDS}
    if not latest:
        return
    # A run at a mistyped time in the future must not hide every real one.
    is_ahead = _MONITOR.base_time > int(time.time()) + AHEAD_SECONDS
    replaced = (_MONITOR.base_time <= sa.bindparam("at")) | is_ahead
    if launch.due_at:
        replaced |= _MONITOR.run < id_at(int(launch.due_at * 1e9))
    connection.execute(
        tables.monitors.update().where(_MONITOR.id == sa.bindparam("monitor"), replaced),
        [row | {"monitor": key, "at": row["base_time"]} for key, row in sorted(latest.items())],
    )


def monitor_rows(run: str, result: Result, origin: Origin) -> Iterator[dict[str, Any]]:
    """Yields a row for each table that the run checked."""
    by_table: dict[tuple[str, str], list[CheckResult]] = defaultdict(list)
    for check in result.checks:
        by_table[check.source, check.table_in_spec or check.table].append(check)
    task = {"dag_id": origin.dag_id, "task_id": origin.task_id}
    blockers = set(map(id, result.blockers()))
    for (source, name), checks in by_table.items():
        labels = {label for check in checks for label in (check.owner, *check.tags) if label}
        yield task | {
            "id": digest([task, origin.map_index, source, name]),
            "source": source,
            "table_name": name,
            "summary": _summary(checks),
            "timezone": zone_name(result.base_time),
            "base_time": int(result.base_time.timestamp()),
            "run": run,
            "status": worst(check.weight for check in checks),
            # MySQL's TEXT holds 65,535 bytes.
            "labels": "\n".join(sorted(labels))[:16_000],
            "blocked": int(any(id(check) in blockers for check in checks)),
            "slice_key": digest(sorted({check.rows_read for check in checks})),
        }


def _replacements(
    connection: sa.Connection, rows: Sequence[dict[str, Any]], result: Result, launch: Launch
) -> Iterator[dict[str, Any]]:
    """Yields a run's rows again, under each later base time of that day whose run they replace. Earliest first."""
    by_id = {row["id"]: row for row in rows}
    start, end = int(result.base_time.timestamp()), int(next_midnight(result.base_time).timestamp())
    later = sa.select(tables.calendar).where(_DAY.base_time > start, _DAY.base_time < end).order_by(_DAY.base_time)
    for ids in chunks(by_id):
        for day in connection.execute(later.where(_DAY.monitor.in_(ids))).all():
            row = by_id[day.monitor]
            has_same_rows = day.slice_key == row["slice_key"]
            if has_same_rows and launch.replaces(result, day.base_time, was_manual=bool(day.was_manual)):
                yield row | {"base_time": day.base_time, "was_manual": day.was_manual}


def _summary(checks: Sequence[CheckResult]) -> str:
    """One line for a table: its worst check, or that all pass."""
    failing = [check for check in checks if check.status != "pass"]
    if not failing:
        return f"{len(checks)} of {len(checks)} pass"
    first = max(failing, key=lambda check: (SEVERITY_ORDER.index(check.weight), check.blocking))
    causes = [cause["message"] for cause in first.details.get("causes", ())]
    if first.details.get("empty_slice"):
        causes = ["the slice has no rows"] if first.reason != "no_data" else []
    summary = "; ".join([f"{first.title}: {first.message}"[:300], *causes[:1]])
    if first.muted:
        summary += f" (muted until {first.muted['until']})"
    if len(failing) > 1:
        summary += f" (and {len(failing) - 1} more)"
    return summary
