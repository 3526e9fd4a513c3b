"""Remembers a task instance's MaxCompute jobs, so that a retry after a worker's death does not pay twice."""

from typing import Any

from airflow.sdk import Context

from dq_core.engines.checkpoint import Checkpoint

_KEY = "dq_core_jobs"


class JobState:
    def __init__(self, context: Context) -> None:
        self._store: Any = context.get("task_state_store")
        self._ti: Any = context["ti"]
        self._used = False

    def checkpoint(self, carried: dict[str, Any] | None) -> Checkpoint:
        """Returns the checkpoint to go on from. `carried` is what a deferral brought along."""
        self._used = carried is not None
        checkpoint = Checkpoint.from_json(carried or self._stored(), self._ti.try_number)
        checkpoint.on_change = self._save if self._store else None
        return checkpoint

    def forget(self) -> None:
        if self._store and self._used:
            self._store.delete(_KEY)

    def discard(self) -> None:
        """Forgets an earlier try's jobs, which read the table before its data came."""
        self._stored()
        self.forget()

    def _stored(self) -> dict[str, Any] | None:
        stored = self._store.get(_KEY) if self._store else None
        self._used |= bool(stored)
        # Clearing a task raises max_tries, and a retry does not. The data may have been fixed before a clear.
        return stored["jobs"] if stored and stored["max_tries"] == self._ti.max_tries else None

    def _save(self, jobs: dict[str, Any]) -> None:
        self._used = True
        self._store.set(_KEY, {"max_tries": self._ti.max_tries, "jobs": jobs})
