"""Waits for MaxCompute jobs in the triggerer. It is serialized with connection ids, never with credentials."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypedDict

from airflow.sdk import BaseHook

from dq_airflow.internals.names import BaseTrigger, TriggerEvent

if TYPE_CHECKING:
    from dq_core.engines.checkpoint import Job
    from dq_core.engines.maxcompute.service import Service

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 15.0
# Polls that may fail in a row, each after its own retries, before a worker takes over.
_MAX_FAILED_POLLS = 3


class Watched(TypedDict):
    """A MaxCompute job that the trigger waits for."""

    conn_id: str
    instance: str
    deadline: float


def watched(jobs: Sequence["Job"], conn_ids: dict[str, str]) -> list[Watched]:
    return [
        Watched(conn_id=conn_ids[job.source], instance=job.instance, deadline=job.deadline)
        for job in jobs
        if job.instance and job.source in conn_ids
    ]


def _service(connection: Any) -> "Service":
    from dq_airflow.connections import address_of
    from dq_core.engines.maxcompute.service import Service
    from dq_core.engines.maxcompute.source import MaxComputeSource

    return Service(MaxComputeSource.at(address_of(connection)))


def stop_jobs(jobs: Sequence[Watched]) -> None:
    for job in jobs:
        _service(BaseHook.get_connection(job["conn_id"])).stop(job["instance"])


class JobsTrigger(BaseTrigger):
    """Fires when every job has ended. It stops a job at its deadline, and all of them at `expiry`.

    PyODPS blocks, even to be imported, so all of it runs in threads.
    """

    def __init__(self, jobs: list[Watched], expiry: float | None = None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.jobs, self.expiry = jobs, expiry
        self._services: dict[str, Service] = {}

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "dq_airflow.trigger.JobsTrigger", {"jobs": self.jobs, "expiry": self.expiry}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        yield TriggerEvent({"outcome": await self._watch()})

    async def on_kill(self) -> None:
        """Stops every job. This is not in cleanup(), which also runs when the triggerer restarts."""
        await asyncio.gather(*map(self._stop, self.jobs))

    async def _watch(self) -> str:
        """Polls the jobs, and returns "finished", "expired" or "unreachable"."""
        running, pause, failed_polls = self.jobs, _FIRST_PAUSE, 0
        while True:
            if self.expiry and time.time() >= self.expiry:
                await self.on_kill()
                return "expired"
            try:
                running = [job for job in running if not await self._has_ended(job)]
                failed_polls = 0
            except Exception as error:
                failed_polls += 1
                self.log.warning("Cannot poll MaxCompute: %s", error)
                # STS tokens expire, and the connection may hold a new one by now.
                self._services.clear()
            if not running or failed_polls == _MAX_FAILED_POLLS:
                return "unreachable" if running else "finished"
            soonest = min(job["deadline"] for job in running)
            if self.expiry:
                soonest = min(soonest, self.expiry)
            await asyncio.sleep(max(0.1, min(pause, soonest - time.time())))
            pause = min(pause * 1.5, _LONGEST_PAUSE)

    async def _has_ended(self, job: Watched) -> bool:
        """Whether a job has ended. One that is past its deadline is stopped, and counts as ended."""
        if await asyncio.to_thread((await self._service(job)).is_finished, job["instance"]):
            return True
        overdue = time.time() > job["deadline"]
        if overdue:
            await self._stop(job)
        return overdue

    async def _stop(self, job: Watched) -> None:
        with suppress(Exception):
            await asyncio.to_thread((await self._service(job)).stop, job["instance"])

    async def _service(self, job: Watched) -> "Service":
        conn_id = job["conn_id"]
        if conn_id not in self._services:
            self._services[conn_id] = await asyncio.to_thread(_service, await BaseHook.aget_connection(conn_id))
        return self._services[conn_id]
