"""What Airflow's own database says of task instances. It alone knows which try is the current one."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from airflow.models import DagRun, TaskInstance
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session

from dq_airflow.links import TELLTALE_FIELD
from dq_airflow.outputs import HISTORY_KEY
from dq_core.history.reading import StoredRun
from dq_core.result import Origin

# In any other state, whatever result there is belongs to a try that is over.
_MAY_HAVE_RESULT = ("running", "success", "failed")
_COLUMNS = tuple(
    getattr(TaskInstance, name)
    for name in "dag_id run_id task_id map_index try_number state start_date end_date operator".split()
)


@dataclass(frozen=True)
class Instance:
    """The current try of a task instance."""

    origin: Origin
    state: str | None
    started: datetime | None
    ended: datetime | None
    operator: str | None

    def wrote(self, second: float) -> bool:
        """Whether something written at that time is of this try. A deleted DAG run starts again from try 1."""
        return self.state in _MAY_HAVE_RESULT and self.started is not None and second >= int(self.started.timestamp())

    def made(self, run: StoredRun) -> bool:
        return run.origin == self.origin and self.wrote(run.finished_at)


def _instances(conditions: Iterable[sa.ColumnElement[bool]]) -> list[Instance]:
    with create_session() as session:
        rows = [row for each in conditions for row in session.execute(sa.select(*_COLUMNS).where(each))]
    return [Instance(Origin(*row[:5]), *row[5:]) for row in rows]


def instance(origin: Origin) -> Instance | None:
    """None too for a task in a loop, where one map index stands for several instances."""
    names = ("dag_id", "run_id", "task_id", "map_index")
    found = _instances([sa.and_(*(getattr(TaskInstance, name) == getattr(origin, name) for name in names))])
    # MySQL may match an id that differs in case, which is not the one that access was granted to.
    return found[0] if len(found) == 1 and found[0].origin.dag_id == origin.dag_id else None


def checks_quality(origin: Origin) -> bool:
    """False only where the DAG says that the task is something else."""
    dag = SerializedDagModel.get_dag(str(origin.dag_id))
    task = dag.task_dict.get(str(origin.task_id)) if dag else None
    return task is None or TELLTALE_FIELD in task.template_fields


def xcom(task: Instance, key: str) -> Any:
    """As plain JSON, and only if the current try pushed it."""
    origin = task.origin
    query = XComModel.get_many(
        run_id=str(origin.run_id), key=key, task_ids=origin.task_id, dag_ids=origin.dag_id, map_indexes=origin.map_index
    )
    with create_session() as session:
        entry = session.scalar(query.limit(1))
        # Before 3.4, Airflow keeps a cleared task's XComs until its next try starts.
        return _decoded(entry.value) if entry and task.state in _MAY_HAVE_RESULT else None


def _decoded(value: Any) -> Any:
    """Depending on who wrote it, a value is JSON or is JSON in a string."""
    with suppress(ValueError, TypeError):
        if isinstance(inner := json.loads(value), dict | str):
            return inner
    return value


def named_stores() -> dict[str, set[str]]:
    """Each history connection that a task has used, with the DAGs of those tasks. It scans all XComs."""
    query = sa.select(sa.cast(XComModel.value, sa.Text), XComModel.dag_id).where(XComModel.key == HISTORY_KEY)
    found = defaultdict(set)
    with create_session() as session:
        for value, dag_id in session.execute(query.distinct()):
            if isinstance(conn_id := _decoded(_decoded(value)), str):
                found[conn_id].add(dag_id)
    return found


def recent_instances(origins: Collection[Origin]) -> list[Instance]:
    """Those instances, and their tasks' in each DAG's running runs and its last finished one."""
    tasks = {(origin.dag_id, origin.task_id) for origin in origins}
    dag_ids = {dag_id for dag_id, _ in tasks}
    last = sa.select(sa.func.max(DagRun.id)).where(DagRun.state.in_(("success", "failed"))).group_by(DagRun.dag_id)
    runs = {(origin.dag_id, origin.run_id) for origin in origins}
    with create_session() as session:
        for recent in (DagRun.id.in_(last), DagRun.state == "running"):
            listed = session.execute(sa.select(DagRun.dag_id, DagRun.run_id).where(recent))
            runs |= {(dag_id, run_id) for dag_id, run_id in listed if dag_id in dag_ids}
    found = _instances(_any_of(TaskInstance.run_id, runs))
    return [each for each in found if (each.origin.dag_id, each.origin.task_id) in tasks]


def repeated_instances(origins: Iterable[Origin]) -> list[Instance]:
    """Every instance of those tasks that has been cleared or retried."""
    repeated = sa.or_(TaskInstance.try_number > 1, TaskInstance.state.is_(None), TaskInstance.state == "restarting")
    tasks = {(origin.dag_id, origin.task_id) for origin in origins}
    return _instances(sa.and_(condition, repeated) for condition in _any_of(TaskInstance.task_id, tasks))


def _any_of(column: Any, pairs: Collection[tuple[str | None, str | None]]) -> Iterator[sa.ColumnElement[bool]]:
    """Pairs of a DAG and a value, as ORs: SQLite uses no index for an IN of tuples."""
    listed = list(pairs)
    for start in range(0, len(listed), 200):
        yield sa.or_(
            *(sa.and_(TaskInstance.dag_id == dag, column == value) for dag, value in listed[start : start + 200])
        )
