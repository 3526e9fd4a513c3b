"""Finds the runs that a page's calendars show: those in a store, and those that left nothing there."""

from collections import defaultdict
from collections.abc import Sequence

from dq_airflow.internals import database
from dq_airflow.internals.database import Instance
from dq_airflow.ui.attempts import any_try, day_of, stored_runs
from dq_airflow.ui.calendars import Mark, Window
from dq_airflow.ui.standing import Entry, Standing
from dq_airflow.ui.stores import StoreConnection, StoreReader
from dq_core.history import reading
from dq_core.history.reading import CalendarEntry
from dq_core.result import Origin

_WENT = {"fail": "failed", "error": "errored", "warn": "warned", "pass": "passed"}
# By the task's state.
_UNSTORED: dict[str, tuple[Standing, str]] = {
    "failed": ("error", "failed with no verdict to show why"),
    "success": ("unknown", "green with no stored result"),
    "skipped": ("unknown", "skipped"),
    "upstream_failed": ("unknown", "held up by a failed task"),
}


def marks_of(
    reader: StoreReader, stores: Sequence[StoreConnection], entries: Sequence[Entry], window: Window
) -> list[list[Mark]]:
    """The marks of each entry."""
    stored = _stored(reader, stores, entries, window)
    unstored = _unstored(reader, stores, entries, window)
    marks = []
    for entry in entries:
        own = stored[entry.monitor.id] if entry.monitor else []
        if entry.standing != "gone":
            for task in unstored[entry.task]:
                own.append(Mark(day_of(task, entry.zone), *_UNSTORED[str(task.state)], task=task.origin))
        marks.append(own)
    return marks


def _stored(
    reader: StoreReader, stores: Sequence[StoreConnection], entries: Sequence[Entry], window: Window
) -> dict[str, list[Mark]]:
    """Reads the calendar's marks from the stores, by monitor."""
    ids = [entry.monitor.id for entry in entries if entry.monitor]
    found = reader.each(stores, lambda connection: reading.calendar(connection, ids, *window.span()))
    oldest_first = sorted((each for listed in found.values() for each in listed), key=lambda each: each.run)
    superseded = _superseded(reader, stores, entries, oldest_first[0].run) if oldest_first else set()
    latest: dict[tuple[str, int], CalendarEntry] = {(each.monitor, each.base_time): each for each in oldest_first}
    marks = defaultdict(list)
    for each in latest.values():
        if each.run in superseded and each.status in ("pass", "warn"):
            marks[each.monitor].append(Mark(each.base_time, "unknown", "cleared since", each.run))
        else:
            marks[each.monitor].append(Mark(each.base_time, each.status, _WENT[each.status], each.run))
    return marks


def _superseded(
    reader: StoreReader, stores: Sequence[StoreConnection], entries: Sequence[Entry], oldest: str
) -> set[str]:
    """The stored runs of these entries' tasks, from the run `oldest` on, that are not of a current try."""
    # A worker's clock may be ahead of that of Airflow's servers.
    since = reading.written_at(oldest) - 3600
    instances = database.repeated_instances((entry.task for entry in entries), since)
    runs = stored_runs(reader, stores, instances)
    return {run.id for task in instances for run in runs[any_try(task.origin)] if not task.made(run)}


def _unstored(
    reader: StoreReader, stores: Sequence[StoreConnection], entries: Sequence[Entry], window: Window
) -> dict[Origin, list[Instance]]:
    """The task instances that have ended in a way that no stored run explains, by task."""
    with_store = {entry.task for entry in entries if entry.monitor and entry.monitor.is_stored}
    # Green instances are nearly all of them, and are left out where the store already has their runs.
    instances = database.ended_instances(with_store, *window.span(), with_green=False)
    instances += database.ended_instances({entry.task for entry in entries} - with_store, *window.span())
    runs = stored_runs(reader, stores, instances)
    found = defaultdict(list)
    for task in {task.id: task for task in instances}.values():
        own = [run for run in runs[any_try(task.origin)] if task.made(run)]
        # A task that passed and was then marked failed is red in Airflow.
        if not own or (task.state == "failed" and all(run.status == "pass" for run in own)):
            found[task.origin.task].append(task)
    return found
