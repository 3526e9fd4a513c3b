"""Measures diff(rows, ...) within one source by the optimizer's join. Where that cannot finish, the plain plan runs."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from dq_core.compile.checks import BoundCheck
from dq_core.engines.base import Statement
from dq_core.engines.rows import Rows
from dq_core.errors import RuleError, or_error
from dq_core.evaluate.differences import SAMPLE_ROWS
from dq_core.evaluate.readings import Reading
from dq_core.execute import summing
from dq_core.execute.findings import Findings, Totals
from dq_core.execute.opened_rows import OpenedRows, parts_of
from dq_core.execute.reconciling import Answers, Reconciliation
from dq_core.execute.rounds import Request
from dq_core.execute.sessions import Sessions
from dq_core.execute.verifying import refuse_other_rows
from dq_core.plan.checksums import BUCKETS
from dq_core.plan.plan import RowJoin
from dq_core.sql import tree as t

T = TypeVar("T")

# With more rows that may differ, the plain plan does better: it can often decide without reading them all.
MOST_ROWS = 100_000


class JoinedReconciliation:
    """Is used as a `Reconciliation` is. All its rounds must share one snapshot.

    1. Count both sides.
    2. Read the larger side's rows that have no equal on the other, each with its partner.
    3. If the counts show that the smaller side has rows with no partner, read those.
    4. If a check does not pass, read a sample of equal rows, for its cause.
    """

    def __init__(self, findings: Findings, join: RowJoin, plain: Reconciliation, sessions: Sessions) -> None:
        self._findings, self._join, self._plain, self._sessions = findings, join, plain, sessions
        self._session = sessions.of(findings.diff.source)
        self._opened: OpenedRows | None = None
        self._sent: list[str] = []
        self._error: RuleError | None = None
        # Whether the join has given the exact count.
        self._has_count = False
        # The next round, and what to do with its answers. With no requests left, the join is over.
        totals = findings.totals(with_sides=True)
        self._requests: list[Request[Any]] = summing.requests_for(list(totals), sessions)
        self._on_answers: Callable[[Answers], None] = partial(self._take_counts, totals)

    @property
    def is_done(self) -> bool:
        return not self._requests and (self._plain.is_done or not self._needs_plain)

    @property
    def needs_snapshot(self) -> bool:
        return bool(self._requests) or self._has_count or self._plain.needs_snapshot

    @property
    def sql(self) -> list[str]:
        return self._sent if self._has_count or self._error else self._plain.sql

    @property
    def _needs_plain(self) -> bool:
        return self._session.verifies if self._has_count else not self._error

    def requests(self) -> list[Request[Any]]:
        return self._requests or self._plain.requests()

    def settle(self, answers: Answers) -> None:
        if not self._requests:
            self._plain.settle(answers)
            return
        self._requests = []
        if not self._has_count:
            self._sent += [answer.sql for answer in answers if answer.sql not in self._sent]
        errors = (answer.value for answer in answers if isinstance(answer.value, RuleError))
        error = next(errors, None) or or_error(self._on_answers, answers)
        # The plain plan will meet any other fault again. A fault in the sample costs only the cause.
        if error and error.reason in ("timeout", "killed") and not self._has_count:
            self._error = error
        if self._opened and not self._requests:
            self._opened.close()

    def reading(self, bound_check: BoundCheck) -> Reading:
        if self._error:
            raise self._error.with_traceback(None)
        if not self._has_count:
            return self._plain.reading(bound_check)
        reading = self._findings.reading(bound_check)
        if self._session.verifies:
            refuse_other_rows(reading, self._plain.reading(bound_check))
        return reading

    def _take_counts(self, totals: Totals, answers: Answers) -> None:
        findings = self._findings
        findings.take_totals(totals, summing.merged(answers))
        mine, theirs = (int(count.evaluate(findings.cells) or 0) for count in findings.diff.sides)
        findings.differences.rows = mine, theirs
        if mine and theirs and abs(mine - theirs) <= MOST_ROWS:
            larger = int(theirs > mine)
            self._opened = OpenedRows()
            query = self._join.unequal_rows(larger, MOST_ROWS + 1)
            self._ask(query, partial(self._open, larger), partial(self._take_unequal_rows, larger))

    def _take_unequal_rows(self, larger: int, listed: tuple[int, int]) -> None:
        rows, with_no_partner = listed
        counts, smaller = self._findings.differences.rows, 1 - larger
        pairs = counts[larger] - with_no_partner
        left_over = counts[smaller] - pairs
        if left_over < 0 or rows + left_over > MOST_ROWS:
            return
        if left_over:
            query = self._join.rows_with_no_partner(smaller, left_over + 1)
            self._ask(query, partial(self._open, smaller), partial(self._take_left_over, left_over))
        else:
            self._compare()

    def _take_left_over(self, expected: int, listed: tuple[int, int]) -> None:
        # Every row of both sides must be accounted for.
        if listed == (expected, expected):
            self._compare()

    def _compare(self) -> None:
        assert self._opened
        findings, found = self._findings, self._findings.differences
        found.least = found.most = findings.compare(
            self._opened, range(BUCKETS), self._sessions.check_cancelled
        ).total()
        self._has_count = True
        if any(findings.may_have_a_cause(each, found.least) and not self._passes(each) for each in findings.checks):
            # Rows fall evenly into the buckets. The seed makes a rerun give the same cause.
            wanted = max(1, min(BUCKETS, BUCKETS * SAMPLE_ROWS // found.rows[0]))
            buckets = random.Random(0).sample(range(BUCKETS), wanted)
            self._ask(self._join.equal_rows(buckets, MOST_ROWS), self._add_to_sample, lambda _: None)

    def _passes(self, bound_check: BoundCheck) -> bool:
        """Whether the count meets the check's thresholds. It is False for a rule over time, which is judged later."""
        rule, value = bound_check.check.rule, self._findings.reading(bound_check).value
        return not rule.over_time and value is not None and rule.thresholds.status(value) == "pass"

    def _ask(self, query: t.Select, read: Callable[[Rows], T], then: Callable[[T], None]) -> None:
        statement = Statement(self._session.dialect.statement(query), query=query)
        self._requests = [Request(self._session.catalog, statement, read, keep=False)]
        self._on_answers = lambda answers: then(answers[0].value)  # type: ignore[arg-type]

    def _open(self, side: int, result: Rows) -> tuple[int, int]:
        """Stores a join's rows. Gives how many there are, and how many of them have no partner."""
        assert self._opened
        rows = with_no_partner = 0

        def lines() -> Iterator[Any]:
            nonlocal rows, with_no_partner
            for line, partner in result.rows:
                rows += 1
                yield line
                if partner is None:
                    with_no_partner += 1
                else:
                    yield partner

        self._opened.add(side, lines())
        return rows, with_no_partner

    def _add_to_sample(self, result: Rows) -> None:
        for line, _ in result.rows:
            *_, key, text = parts_of(line)
            self._findings.differences.agreeing.add(key, text)


def by_join(plain: Reconciliation, sessions: Sessions) -> JoinedReconciliation | None:
    """The comparison by a join, if its source's optimizer has one for it."""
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
