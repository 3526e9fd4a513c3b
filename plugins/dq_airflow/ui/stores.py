"""The history stores that pages read. One that is down or slow costs a line of text, not the page."""

import threading
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

import sqlalchemy as sa

from dq_airflow import connections
from dq_airflow.internals import database
from dq_airflow.internals.names import AirflowNotFoundException
from dq_airflow.internals.server import connection_of, team_of
from dq_core.engines.sources import Address
from dq_core.errors import RuleError, UsageError
from dq_core.history.reading import Viewer

T = TypeVar("T")

PATIENCE_SECONDS = 5
_LOOK_UP_SECONDS = 120


@dataclass(frozen=True)
class StoreConnection:
    """A history store, known by its Airflow connection."""

    # None is the local file.
    conn_id: str | None = None
    team: str | None = None

    def __str__(self) -> str:
        return f'The history store "{self.conn_id}"' if self.conn_id else "The local history file"

    def address(self) -> Address:
        if not self.conn_id:
            return connections.local_history()
        try:
            return connections.address_of(connection_of(self.conn_id, self.team))
        except AirflowNotFoundException:
            raise UsageError("the API server has no such connection.") from None


class _NamedStores:
    """Which DAGs have named which connection. The look-up takes seconds, so only the first page waits for it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._looked_up_at: float | None = None
        self._pairs: frozenset[tuple[str, str]] = frozenset()

    def add(self, conn_id: str, dag_id: str) -> None:
        self._pairs |= {(conn_id, dag_id)}

    def pairs(self) -> frozenset[tuple[str, str]]:
        with self._lock:
            if self._looked_up_at is None:
                self._look_up()
                self._looked_up_at = time.monotonic()
            elif time.monotonic() - self._looked_up_at > _LOOK_UP_SECONDS:
                self._looked_up_at = time.monotonic()
                threading.Thread(target=self._look_up, daemon=True).start()
        return self._pairs

    def _look_up(self) -> None:
        self._pairs = database.named_stores()


_named = _NamedStores()


def store_of(dag_id: str, conn_id: object) -> StoreConnection:
    """The store that a task names in its XCom."""
    if not (conn_id and isinstance(conn_id, str)):
        return StoreConnection()
    _named.add(conn_id, dag_id)
    return StoreConnection(conn_id, team_of(dag_id))


def dags_with_own_stores() -> set[str]:
    return {dag_id for _, dag_id in _named.pairs()}


def stores_of(dag_ids: Collection[str]) -> list[StoreConnection]:
    """Every store that may hold runs of these DAGs."""
    named = (
        StoreConnection(conn_id, team_of(dag_id)) for conn_id, dag_id in sorted(_named.pairs()) if dag_id in dag_ids
    )
    return list(dict.fromkeys([StoreConnection(), StoreConnection(connections.default_history_conn_id()), *named]))


class StoreReader:
    """Reads stores for one page, and keeps a line for each that could not be read."""

    def __init__(self) -> None:
        self._problems: dict[StoreConnection, str] = {}

    @property
    def problems(self) -> list[str]:
        return [f"{store} could not be read: {problem}" for store, problem in self._problems.items()]

    def one(self, store: StoreConnection, work: Callable[[sa.Connection], T]) -> T | None:
        return self.each([store], work).get(store)

    def each(
        self, stores: Iterable[StoreConnection], work: Callable[[sa.Connection], T | None]
    ) -> dict[StoreConnection, T]:
        """Runs `work` on all the stores at once. A store that is empty or cannot be read has no entry."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        started = {store: _start(store, work) for store in stores if store not in self._problems}
        found = {}
        for store, future in started.items():
            try:
                if (answer := future.result(max(deadline - time.monotonic(), 0))) is not None:
                    found[store] = answer
            except TimeoutError:
                self._problems[store] = f"it did not answer within {PATIENCE_SECONDS} s."
            except (RuleError, UsageError) as error:
                self._problems[store] = str(error).removeprefix("cannot use the history store: ")
        return found


def _start(store: StoreConnection, work: Callable[[sa.Connection], T]) -> "Future[T | None]":
    """Starts `work` on a store, in a thread of its own."""
    future: Future[T | None] = Future()

    def read() -> None:
        try:
            with Viewer(store.address()) as viewer:
                future.set_result(viewer.view(work))
        except Exception as error:
            future.set_exception(error)

    # Not a pool, which a store that hangs would fill, and which would hold up the server's exit.
    threading.Thread(target=read, daemon=True).start()
    return future
