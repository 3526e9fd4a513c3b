"""A round is "here are statements, give me their rows". All waiting happens here."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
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


@dataclass(frozen=True)
class Answer(Generic[T]):
    # As sent, which an engine may have tuned.
    sql: str
    value: T | RuleError


def session_of(source: Catalog) -> Session:
    assert isinstance(source, Session)
    return source


class Rounds:
    def __init__(self, sessions: Iterable[Session], *, defer: bool, tuned: bool) -> None:
        self._sessions, self._defer, self.tuned = list(sessions), defer, tuned
        self._cancelled = threading.Event()
        self.sent: dict[str, None] = {}

    def run(self, requests: Sequence[Request[T]]) -> list[Answer[T]]:
        """Raises Waiting instead of waiting for jobs, if the caller asked for that."""
        for session in self._sessions:
            statements = [request.statement for request in requests if request.source is session]
            if not statements:
                session.end_snapshot()
            elif session.dialect.bills_by_job:
                for statement in statements:
                    _log(session, statement)
                session.submit(statements)
        # Jobs first, so that no snapshot opens on another source while they queue.
        self._wait()
        by_lane: dict[int, list[int]] = defaultdict(list)
        for position, request in enumerate(requests):
            by_lane[session_of(request.source).open_lane(request.statement.lane)].append(position)
        answers: dict[int, Answer[T]] = {}
        self._side_by_side(
            lambda lane: answers.update((at, self._answer(requests[at])) for at in lane), by_lane.values()
        )
        self.check_cancelled()
        ordered = [answers[position] for position in range(len(requests))]
        self.sent |= dict.fromkeys(answer.sql for answer in ordered)
        return ordered

    def cancel(self) -> None:
        self._cancelled.set()
        for session in self._sessions:
            session.cancelled = True
            session.stop()

    def check_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled

    def _answer(self, request: Request[T]) -> Answer[T]:
        session = session_of(request.source)
        statement = or_error(session.tuned, request.statement) if self.tuned else request.statement
        if isinstance(statement, RuleError):
            return Answer(request.statement.sql, statement)
        answer = _send(session, statement, request.read)
        if statement.has_fallback and isinstance(answer.value, RuleError) and answer.value.reason == "bad_sql":
            return _send(session, request.statement, request.read)
        return answer

    def _side_by_side(self, work: Callable[[list[int]], None], given: Iterable[list[int]]) -> None:
        lanes = list(given)
        if len(lanes) < 2:
            return work(lanes[0] if lanes else [])
        with ThreadPoolExecutor(len(lanes)) as pool:
            # With the caller's context, in which Airflow keeps what its log lines need.
            futures = [pool.submit(copy_context().run, work, lane) for lane in lanes]
            try:
                for future in futures:
                    future.result()
            finally:
                # Again and again, since a thread may have been just about to send its query.
                while not all(future.done() for future in futures):
                    self.cancel()
                    wait(futures, timeout=0.5)
        return None

    def _wait(self) -> None:
        pause = _FIRST_PAUSE
        while jobs := [job for session in self._sessions for job in session.running()]:
            if self._defer:
                raise Waiting(jobs)
            self._cancelled.wait(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE)
        self.check_cancelled()


def _send(session: Session, statement: Statement, read: Callable[[Rows], T]) -> Answer[T]:
    if not session.dialect.bills_by_job:
        _log(session, statement)
    return Answer(statement.sql, or_error(lambda: read(session.rows(statement))))


def _log(session: Session, statement: Statement) -> None:
    log.info("SQL on %s:\n%s", session.identity, statement.sql)
