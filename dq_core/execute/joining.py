"""Measures diff(rows, ...) within one source by the optimizer's join. Where that cannot finish, the plain plan runs."""

import logging
import random
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

from dq_core.compile.checks import BoundCheck
from dq_core.engines.base import Statement
from dq_core.engines.rows import Rows
from dq_core.errors import RuleError
from dq_core.evaluate.differences import SAMPLE_ROWS
from dq_core.evaluate.readings import Reading
from dq_core.execute import summing
from dq_core.execute.findings import Findings
from dq_core.execute.opened_rows import OpenedRows, parts_of
from dq_core.execute.reconciling import Answers, Reconciliation
from dq_core.execute.rounds import Request
from dq_core.execute.sessions import Sessions
from dq_core.execute.verifying import refuse_other_rows
from dq_core.plan.checksums import BUCKETS
from dq_core.plan.plan import RowJoin
from dq_core.sql import tree as t

T = TypeVar("T")
log = logging.getLogger(__name__)

# With more rows that may differ, the plain plan does better: it can often decide without reading them all.
MAX_ROWS = 100_000

# Each `yield` hands over one round's requests, and gets their answers back.
Steps = Generator[list[Request[Any]], Answers, T]


class _GiveUpError(Exception):
    """The join cannot give the exact count. The message says why."""


@dataclass
class _Listed:
    """What one join has returned."""

    rows: int = 0
    with_no_partner: int = 0


class JoinedReconciliation:
    """Is used as a `Reconciliation` is. All its rounds must share one snapshot."""

    def __init__(self, findings: Findings, join: RowJoin, plain: Reconciliation, sessions: Sessions) -> None:
        self._findings, self._join, self._plain, self._sessions = findings, join, plain, sessions
        self._session = sessions.of(findings.diff.source)
        self._sent: list[str] = []
        # Whether the join has given the exact count.
        self._has_count = False
        # Set if someone has killed the join on the server. No other statement is then sent in its place.
        self._killed: RuleError | None = None
        self._steps = self._all_steps()
        # The join's next round. It is empty once the join is over.
        self._requests = next(self._steps)

    @property
    def is_done(self) -> bool:
        if self._requests:
            return False
        if self._killed or (self._has_count and not self._session.verifies):
            return True
        return self._plain.is_done

    @property
    def needs_snapshot(self) -> bool:
        # Under `optimize=verify`, the plain plan must see the rows that the join saw.
        is_verifying = self._has_count
        return bool(self._requests) or is_verifying or self._plain.needs_snapshot

    @property
    def sql(self) -> list[str]:
        return self._sent if self._has_count or self._killed else self._plain.sql

    def requests(self) -> list[Request[Any]]:
        return self._requests or self._plain.requests()

    def settle(self, answers: Answers) -> None:
        if not self._requests:
            self._plain.settle(answers)
            return
        self._requests = []
        if not self._has_count:
            self._sent += [answer.sql for answer in answers if answer.sql not in self._sent]
        try:
            for answer in answers:
                if isinstance(answer.value, RuleError):
                    raise answer.value
            self._requests = self._steps.send(answers)
        except StopIteration:
            pass
        except (RuleError, _GiveUpError) as error:
            self._steps.close()
            self._give_up(error)

    def reading(self, bound_check: BoundCheck) -> Reading:
        if self._killed:
            raise self._killed.with_traceback(None)
        if not self._has_count:
            return self._plain.reading(bound_check)
        reading = self._findings.reading(bound_check)
        if self._session.verifies:
            refuse_other_rows(reading, self._plain.reading(bound_check))
        return reading

    def _give_up(self, error: Exception) -> None:
        if self._has_count:
            log.info("No cause is looked for, since the equal rows could not be read: %s", error)
        elif isinstance(error, RuleError) and error.reason == "killed":
            self._killed = error
        else:
            log.info("Comparing the rows by their hashes instead of a join: %s", error)

    def _all_steps(self) -> Steps[None]:
        findings, found = self._findings, self._findings.differences
        found.rows = yield from self._count_sides()
        with closing(OpenedRows()) as opened:
            yield from self._read_unequal_rows(opened)
            by_bucket = findings.compare(opened, range(BUCKETS), self._sessions.check_cancelled)
        found.least = found.most = by_bucket.total()
        self._has_count = True
        if any(findings.may_have_a_cause(each, found.least) and not self._passes(each) for each in findings.checks):
            yield from self._sample_equal_rows()

    def _count_sides(self) -> Steps[tuple[int, int]]:
        findings = self._findings
        totals = findings.totals(with_sides=True)
        answers = yield summing.requests_for(list(totals), self._sessions)
        findings.take_totals(totals, summing.merged(answers))
        mine, theirs = (int(count.evaluate(findings.cells) or 0) for count in findings.diff.sides)
        if not (mine and theirs):
            raise _GiveUpError("a side has no rows.")
        _refuse_too_many(abs(mine - theirs))
        return mine, theirs

    def _read_unequal_rows(self, opened: OpenedRows) -> Steps[None]:
        """Starts from the larger side. Then one join is enough, unless each side has keys that the other lacks."""
        counts = self._findings.differences.rows
        larger, smaller = (0, 1) if counts[0] >= counts[1] else (1, 0)
        first = yield from self._ask(self._join.unequal_rows(larger, MAX_ROWS + 1), partial(_store, opened, larger))
        pairs = counts[larger] - first.with_no_partner
        left_over = counts[smaller] - pairs
        _refuse_too_many(first.rows + max(left_over, 0))
        second = _Listed()
        if left_over > 0:
            query = self._join.rows_with_no_partner(smaller, left_over + 1)
            second = yield from self._ask(query, partial(_store, opened, smaller))
        if second != _Listed(rows=left_over, with_no_partner=left_over):
            raise _GiveUpError("the joined rows do not add up to the counts.")

    def _sample_equal_rows(self) -> Steps[None]:
        found = self._findings.differences

        def add_to_sample(result: Rows) -> None:
            for line, _ in result.rows:
                *_, key, text = parts_of(line)
                found.agreeing.add(key, text)

        # Rows fall evenly into the buckets. The seed makes a rerun give the same cause.
        wanted = max(1, min(BUCKETS, BUCKETS * SAMPLE_ROWS // found.rows[0]))
        buckets = random.Random(0).sample(range(BUCKETS), wanted)
        yield from self._ask(self._join.equal_rows(buckets, MAX_ROWS), add_to_sample)

    def _passes(self, bound_check: BoundCheck) -> bool:
        """Whether the count meets the check's thresholds. It is False for a rule over time, which is judged later."""
        rule, value = bound_check.check.rule, self._findings.reading(bound_check).value
        return not rule.over_time and value is not None and rule.thresholds.status(value) == "pass"

    def _ask(self, query: t.Select, read: Callable[[Rows], T]) -> Steps[T]:
        """Sends one query as a round, and returns what `read` made of its rows."""
        statement = Statement(self._session.dialect.statement(query), query=query)
        [answer] = yield [Request(self._session.catalog, statement, read, keep=False)]
        return cast(T, answer.value)


def _refuse_too_many(rows: int) -> None:
    if rows > MAX_ROWS:
        raise _GiveUpError(f"over {MAX_ROWS:,} rows may differ.")


def _store(opened: OpenedRows, side: int, result: Rows) -> _Listed:
    """Stores a join's rows and their partners."""
    listed = _Listed()

    def lines() -> Iterator[Any]:
        for line, partner in result.rows:
            listed.rows += 1
            yield line
            if partner is None:
                listed.with_no_partner += 1
            else:
                yield partner

    opened.add(side, lines())
    return listed


def by_join(plain: Reconciliation, sessions: Sessions) -> JoinedReconciliation | None:
    """Returns the comparison as a join, if its source's optimizer has one for it."""
    findings = Findings(plain.findings.diff, plain.findings.checks)
    session = sessions.of(findings.diff.source)
    is_one_source = all(count.source is session.catalog for count in findings.diff.sides)
    # The join's answer is the user's rows, which no checkpoint may hold. A resumed run would have to send it again.
    results = session.settings.checkpoint.results
    if not (is_one_source and session.optimizer) or results.keeping or results.replies:
        return None
    findings.show_cause_columns()
    join = session.optimizer.row_join(findings.diff, findings.differences.shown)
    return JoinedReconciliation(findings, join, plain, sessions) if join else None
