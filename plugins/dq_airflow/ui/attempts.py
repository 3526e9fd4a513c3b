"""Pairs task instances with what they found: runs in a store, a result that is only in an XCom, or nothing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from functools import lru_cache

from dq_airflow.internals import database
from dq_airflow.internals.database import Instance
from dq_airflow.outputs import RESULT_KEY
from dq_airflow.ui.stores import StoreConnection, StoreReader
from dq_core.errors import UsageError
from dq_core.history import reading
from dq_core.history.monitors import AHEAD_SECONDS
from dq_core.history.reading import Monitor, StoredRun
from dq_core.result import SEVERITY_ORDER, Origin, Result
from dq_core.timevars.base import is_date_alone, parse_base_time

_OVER = ("success", "failed", "skipped", "upstream_failed")


@dataclass(frozen=True)
class Attempt:
    """The current try of a task instance, with what it found."""

    task: Instance
    runs: Sequence[StoredRun] = ()
    # The tables of a result that no readable store has.
    unstored: Sequence[Monitor] = ()
    # Why no rule ran.
    refusal: str | None = None

    @property
    def has_result(self) -> bool:
        return bool(self.runs or self.unstored)

    @property
    def is_over(self) -> bool:
        return self.task.state in _OVER


def day_of(task: Instance, zone: tzinfo) -> float:
    """The Unix time that a task instance is about, as far as Airflow knows. For a rerun, that is not when it ran."""
    day = (_given_time(task, zone) or task.logical_date or task.run_after).timestamp()
    # A mistyped date in the future must not make every real run look old.
    ran_at = (task.ended or task.run_after).timestamp()
    return ran_at if day > ran_at + AHEAD_SECONDS else day


def is_recheck(task: Instance) -> bool:
    """Whether a person gave its base time as a date alone."""
    return is_date_alone(task.trigger_time or "")


def _given_time(task: Instance, zone: tzinfo) -> datetime | None:
    with suppress(UsageError):
        return parse_base_time(task.trigger_time, zone) if task.trigger_time else None
    return None


def any_try(origin: Origin) -> Origin:
    """The task instance without its try number, so that all its tries compare equal."""
    return replace(origin, try_number=0)


def stored_runs(
    reader: StoreReader, stores: Iterable[StoreConnection], tasks: Sequence[Instance]
) -> dict[Origin, list[StoredRun]]:
    """The runs that every try of these tasks has stored, by task instance."""
    runs = defaultdict(list)
    origins = [task.origin for task in tasks]
    for found in reader.each(stores if origins else (), lambda each: reading.runs_of(each, origins)).values():
        for run in found:
            runs[any_try(run.origin)].append(run)
    return runs


def attempts_of(reader: StoreReader, stores: Iterable[StoreConnection], tasks: Sequence[Instance]) -> list[Attempt]:
    runs = stored_runs(reader, stores, tasks)
    attempts = []
    for task in tasks:
        own = [run for run in runs[any_try(task.origin)] if task.made(run)]
        attempts.append(_from_xcom(task) if not own and task.state in ("success", "failed") else Attempt(task, own))
    return attempts


def is_result(value: object) -> bool:
    """Whether an XCom's value is one of our results.

    Any task may push an XCom called `result`, and a custom XCom backend that cannot be read leaves only a reference.
    """
    if not (isinstance(value, dict) and value.get("status") in SEVERITY_ORDER and value.get("checks") is not None):
        return False
    return "error" in value or {"base_time", "timezone", "spec", "notes", "statements"} <= value.keys()


# A try that is over keeps its XCom, and a site with no store has one of these for each task.
@lru_cache(maxsize=10_000)
def _from_xcom(task: Instance) -> Attempt:
    pushed = database.xcom(task, RESULT_KEY)
    if not is_result(pushed):
        return Attempt(task)
    if pushed.get("error"):
        return Attempt(task, refusal=str(pushed["error"])[:300])
    ended = (task.ended or task.run_after).timestamp()
    return Attempt(task, unstored=reading.unstored_monitors(Result.from_json(pushed), task.origin, ended))
