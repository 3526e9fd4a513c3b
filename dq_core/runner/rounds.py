"""A round is "here are statements, give me their rows". All waiting happens here."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from dq_core.engines.base import Rows, Session, Statement
from dq_core.engines.jobs import Waiting
from dq_core.errors import Cancelled, RuleError, or_error
from dq_core.sql.catalog import Catalog

T = TypeVar("T")
log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0


@dataclass(frozen=True)
class Request(Generic[T]):
    source: Catalog
    statement: Statement
    # Must read the rows to their end, where the engine may still object.
    read: Callable[[Rows], T]


def session_of(source: Catalog) -> Session:
    assert isinstance(source, Session)
    return source


class Rounds:
    def __init__(self, sessions: Iterable[Session], *, defer: bool) -> None:
        self._sessions, self._defer = list(sessions), defer
        self._cancelled = threading.Event()
        self.sent: dict[str, None] = {}

    def run(self, requests: Sequence[Request[T]]) -> list[T | RuleError]:
        """Raises Waiting instead of waiting for jobs, if the caller asked for that."""
        for request in requests:
            log.info("SQL on %s:\n%s", session_of(request.source).identity, request.statement.sql)
            self.sent[request.statement.sql] = None
        for session in self._sessions:
            session.submit([request.statement for request in requests if request.source is session])
        # Jobs first: a snapshot must not stay open on another source while they queue.
        self._wait()
        answers = [or_error(self._answer, request) for request in requests]
        for session in self._sessions:
            session.end_round()
        self.check_cancelled()
        return answers

    def cancel(self) -> None:
        self._cancelled.set()
        for session in self._sessions:
            session.cancelled = True
            session.stop()

    def check_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled

    def _answer(self, request: Request[T]) -> T:
        return request.read(session_of(request.source).rows(request.statement))

    def _wait(self) -> None:
        pause = _FIRST_PAUSE
        while jobs := [job for session in self._sessions for job in session.running()]:
            if self._defer:
                raise Waiting(jobs)
            self._cancelled.wait(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE)
        self.check_cancelled()
