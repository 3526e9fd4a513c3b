"""Tells whether a file in this task's AIRFLOW_HOME will be there for the next run.

`[core] executor` alone cannot: pod templates set it to LocalExecutor, and some workers leave it unset, which reads the
same. So the processes above this one are looked at first.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

import psutil

from dq_airflow.internals.names import conf

_LOCAL_WORKER = re.compile(r"airflow worker -- LocalExecutor")
# Kubernetes, ECS, Batch and Lambda all start a task with execute_workload.
_REMOTE_WORKER = re.compile(r"\[celeryd|\b(celery|edge) worker\b|execution_time\.execute_workload")
# Set in containers that are made anew at each restart.
_SHORT_LIVED_CONTAINER = ("KUBERNETES_SERVICE_HOST", "ECS_CONTAINER_METADATA_URI_V4")
# The task's supervisor, its worker, and sudo under run_as_user.
_PROCESSES_ABOVE = 5


def why_files_are_lost(home: Path, task_executor: str | None) -> str | None:
    """Says why a file in `home` would be lost, or gives None if each run of the task sees the same folder."""
    if os.environ.get("AIRFLOW_IS_K8S_EXECUTOR_POD") or not _runs_beside_the_scheduler(task_executor):
        return "a remote worker's file would be lost"
    if any(map(os.environ.get, _SHORT_LIVED_CONTAINER)) and not _is_on_a_volume(home):
        return "AIRFLOW_HOME is on no volume, so a file there would be lost with the container"
    return None


def _runs_beside_the_scheduler(task_executor: str | None) -> bool:
    for title in _titles_above():
        if _LOCAL_WORKER.match(title):
            return True
        if _REMOTE_WORKER.search(title):
            return False
    # As in "CeleryExecutor,here:LocalExecutor;team1=LocalExecutor". Which team is ours is not known here.
    teams = (conf.get("core", "executor", fallback="") or "").split(";")
    return all(_chosen(team.rpartition("=")[2], task_executor).endswith("LocalExecutor") for team in teams)


def _titles_above() -> list[str]:
    titles = []
    # On a hardened system, another user's processes cannot be seen.
    with suppress(psutil.Error):
        for process in psutil.Process().parents()[:_PROCESSES_ABOVE]:
            titles.append(" ".join(process.cmdline()))
    return titles


def _chosen(listed: str, task_executor: str | None) -> str:
    """Returns the class of the task's executor.

    Each listed entry is a class, or alias:class, and the first is the default.
    """
    entries = [entry.strip().split(":") for entry in listed.split(",")]
    return next((entry[-1] for entry in entries if task_executor in entry), task_executor or entries[0][-1])


def _is_on_a_volume(folder: Path) -> bool:
    inside = folder.resolve()
    return any(os.path.ismount(each) for each in (inside, *inside.parents) if each != each.parent)
