"""Every check task that a user may see, table by table, with the worst first."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from dq_airflow.internals import check_dags, database
from dq_airflow.internals.check_dags import CheckDag
from dq_airflow.ui.attempts import Attempt, attempts_of
from dq_airflow.ui.calendars import DAYS_SHOWN, CalendarCell, Scale, Window
from dq_airflow.ui.check_task import CheckTask
from dq_airflow.ui.marks import marks_of
from dq_airflow.ui.paging import Page, page_of
from dq_airflow.ui.standing import GROUPS, WORST_FIRST, Entry, Group, entries_of
from dq_airflow.ui.stores import StoreConnection, StoreReader, dags_with_own_stores, stores_of
from dq_core.history import reading
from dq_core.history.monitors import AHEAD_SECONDS
from dq_core.history.reading import Monitor
from dq_core.report.search import matches
from dq_core.result import Origin

_RANK = {group: rank for rank, group in enumerate(GROUPS)}
_NOT_STORED = (
    "Some results are in no history store that this server can read, so they have no calendar and no charts. If tasks "
    "run on other machines, give them a shared store with history_conn_id."
)


@dataclass(frozen=True)
class Query:
    """What the user asked for in the page's address."""

    search: str = ""
    status: Group | None = None
    scale: Scale = "days"
    until: date | None = None
    page: int = 1


@dataclass(frozen=True)
class OverviewRow:
    """One row on the page."""

    entry: Entry
    cells: Sequence[CalendarCell | None]


@dataclass(frozen=True)
class Overview:
    lines: Sequence[OverviewRow]
    page: Page[Entry]
    # How many of the tasks that match the search are in each group, worst first.
    counts: dict[Group, int]
    window: Window
    notices: Sequence[str]


def overview(readable: Callable[[Iterable[str | None]], set[str]], query: Query) -> Overview:
    """Builds one page of the overview. `readable` picks the DAGs that the user may see."""
    reader, now = StoreReader(), time.time()
    dags = check_dags.all_dags()
    monitored = reader.each(stores_of(readable(dags_with_own_stores())), reading.monitored_dags)
    with_checks = {dag_id for dag_id, dag in dags.items() if dag.definition.check_tasks}
    dags = {dag_id: dags[dag_id] for dag_id in readable(dags.keys() & with_checks.union(*monitored.values()))}
    by_store = reader.each(monitored, lambda connection: reading.monitors(connection, dags))
    stores = [store for store, found in by_store.items() if found]
    monitors = [monitor for found in by_store.values() for monitor in found]

    every = (entry for task in _check_tasks(reader, stores, dags, monitors, now) for entry in entries_of(task))
    entries = sorted((entry for entry in every if matches(_search_text(entry), query.search)), key=_rank)
    # A task is counted once, by its worst table.
    groups: dict[Origin, Group] = {entry.task: entry.group for entry in reversed(entries)}
    counts = Counter(groups.values())
    wanted = [entry for entry in entries if not query.status or query.status == entry.group == groups[entry.task]]
    page = page_of(wanted, query.page)

    window = Window(query.scale, query.until or _last_day(entries, query.scale, now))
    marks = marks_of(reader, stores, page.items, window)
    lines = [OverviewRow(entry, window.cells(own, entry.zone)) for entry, own in zip(page.items, marks, strict=True)]
    is_unstored = any(entry.monitor and not entry.monitor.is_stored for entry in entries)
    notices = reader.problems or ([_NOT_STORED] if is_unstored else [])
    return Overview(lines, page, {group: counts[group] for group in GROUPS if counts[group]}, window, notices)


def _check_tasks(
    reader: StoreReader,
    stores: Sequence[StoreConnection],
    dags: Mapping[str, CheckDag],
    stored: Sequence[Monitor],
    now: float,
) -> list[CheckTask]:
    """The check tasks that the DAGs have today, and those that have left a result."""
    names = {(dag_id, task_id) for dag_id, dag in dags.items() for task_id in dag.definition.check_tasks or ()}
    names |= {_name(monitor.run.origin) for monitor in stored}
    instances = database.recent_instances(names, {monitor.run.origin for monitor in stored}, now + AHEAD_SECONDS)
    attempts: dict[tuple[str, str], list[Attempt]] = defaultdict(list)
    for attempt in attempts_of(reader, stores, instances):
        attempts[_name(attempt.task.origin)].append(attempt)
    monitors: dict[tuple[str, str], list[Monitor]] = defaultdict(list)
    for monitor in stored:
        monitors[_name(monitor.run.origin)].append(monitor)
    return [CheckTask(*name, dags[name[0]], monitors[name], attempts[name], now) for name in names]


def _name(origin: Origin) -> tuple[str, str]:
    return str(origin.dag_id), str(origin.task_id)


def _search_text(entry: Entry) -> str:
    monitor = entry.monitor
    own = [monitor.table, monitor.source, *monitor.labels] if monitor else []
    return " ".join([*_name(entry.task), *own])


def _rank(entry: Entry) -> tuple[object, ...]:
    """The sort key of an entry: the worst first and, among those that do not pass, the newest first."""
    age = 0 if entry.group == "pass" else -(entry.at or 0)
    table = (entry.monitor.table, entry.monitor.id) if entry.monitor else ("", "")
    return _RANK[entry.group], WORST_FIRST.index(entry.standing), age, table, _name(entry.task), entry.task.map_index


def _last_day(entries: Sequence[Entry], scale: Scale, now: float) -> date:
    """Returns the calendar's last day: today, unless that would leave it empty, as after a backfill of last year."""
    latest = {(min(entry.at, now), entry.zone) for entry in entries if entry.at}
    if not latest:
        return date.fromtimestamp(now)
    newest = max(datetime.fromtimestamp(second, zone).date() for second, zone in latest)
    today = max(datetime.fromtimestamp(now, zone).date() for _, zone in latest)
    return today if (today - newest).days < DAYS_SHOWN[scale] else newest
