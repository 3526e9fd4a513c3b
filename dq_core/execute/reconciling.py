"""Measures diff(rows, ...) in at most three rounds: sums by bucket, perhaps sums of their parts, and then rows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from dq_core import limits
from dq_core.compile.checks import BoundCheck
from dq_core.engines.base import Statement
from dq_core.engines.rows import Rows
from dq_core.errors import RuleError, or_error
from dq_core.evaluate import policy, row_verdicts
from dq_core.evaluate.buckets import Buckets
from dq_core.evaluate.differences import SAMPLE_ROWS
from dq_core.evaluate.readings import Reading
from dq_core.execute import summing
from dq_core.execute.findings import Findings, Totals
from dq_core.execute.opened_rows import OpenedRows
from dq_core.execute.rounds import Answer, Request
from dq_core.execute.sessions import Sessions
from dq_core.metrics.row_diffs import DifferingKeys
from dq_core.plan import checksums
from dq_core.plan.breakdowns import Breakdown
from dq_core.sql import tree as t
from dq_core.sql.catalog import Catalog

_MAX_ROUNDS = 3
# Buckets with more rows are divided before they are opened. On MaxCompute that keeps a result out of the tunnel.
_MAX_UNDIVIDED_ROWS = 9000
# Where not all rows that may differ are opened, this many show what the differences are like.
_EVIDENCE_ROWS = 100_000
_MAX_CHANGED_KEYS = 100_000

Answers = Sequence[Answer[Any]]


class Reconciliation:
    """One comparison of rows, for all the checks that share it. Call `requests` and `settle` until it `is_done`."""

    def __init__(self, diff: DifferingKeys, bound_checks: Sequence[BoundCheck], sessions: Sessions) -> None:
        self._diff, self._checks, self._sessions = diff, bound_checks, sessions
        self.findings = Findings(diff, bound_checks)
        self._differences = self.findings.differences
        self._buckets: Buckets | None = None
        self._error: RuleError | None = None
        self._rounds_done = 0
        self._on_answers: Callable[[Answers], None] = lambda _: None
        # The reason of the error for a verdict that is left in doubt.
        self._reason = "too_many_rows"
        self.is_done = self._has_sums = False
        # The first round's statements. Later ones list thousands of buckets.
        self.sql: list[str] = []

    @property
    def needs_snapshot(self) -> bool:
        """Whether a row that changes before the next round could leave a verdict in doubt."""
        return self._buckets is not None and not self._is_decided()

    def first_statements(self) -> list[tuple[Catalog, Statement | RuleError]]:
        """Returns the first round's statements, for a dry run."""
        requests = or_error(self._for_first_sums)
        if isinstance(requests, RuleError):
            return [(self._diff.source, requests)]
        return [(request.source, request.statement) for request in requests if request.statement.query]

    def requests(self) -> list[Request[Any]]:
        requests = or_error(self._next_requests)
        if isinstance(requests, RuleError):
            self._error, requests = requests, []
        if not requests:
            self._finish()
        return requests

    def settle(self, answers: Answers) -> None:
        if self.is_done:
            return
        if not self._rounds_done:
            self.sql = list(dict.fromkeys(answer.sql for answer in answers))
        self._rounds_done += 1
        errors = (answer.value for answer in answers if isinstance(answer.value, RuleError))
        self._error = next(errors, None) or or_error(self._on_answers, answers)
        if self._buckets:
            self._differences.least, self._differences.most = self._buckets.bounds()
            self._differences.opened_rows = self._buckets.opened_rows
        if self._error or self._rounds_done == _MAX_ROUNDS:
            self._finish()

    def _finish(self) -> None:
        """Ends the comparison. It lets go of the sums, which a backfill of many days could not hold."""
        self.is_done, self._has_sums = True, self._buckets is not None
        found = self._differences
        if self._error:
            found.doubt = f"the rows could not be read: {str(self._error).rstrip('.')}"
            self._reason = self._error.reason
        elif self._buckets and self._buckets.moved:
            found.doubt, self._reason = "rows changed while they were compared", "busy"
        else:
            found.doubt = "too many rows differ to compare them all"
        self._buckets, self._on_answers = None, lambda _: None

    def reading(self, bound_check: BoundCheck) -> Reading:
        """Returns the check's reading. Raises RuleError if what is known allows more than one verdict."""
        if not self._has_sums:
            assert self._error
            raise self._error.with_traceback(None)
        reading, found = self.findings.reading(bound_check), self._differences
        if not row_verdicts.is_decided(bound_check, reading):
            raise RuleError(f"from {found.least:,} to {found.most:,} keys differ, and {found.doubt}.", self._reason)
        return reading

    def _is_decided(self) -> bool:
        return all(row_verdicts.is_decided(each, self.findings.reading(each)) for each in self._checks)

    def _next_requests(self) -> list[Request[Any]]:
        buckets = self._buckets
        if not buckets:
            return self._for_first_sums()
        if not buckets.closed or all(policy.no_data(each, self.findings.reading(each)) for each in self._checks):
            return []
        rows = buckets.rows_in(buckets.closed)
        if self._rounds_done == 1 and rows > _MAX_UNDIVIDED_ROWS and (modulus := buckets.finer_modulus()):
            return self._for_finer_sums(buckets, modulus)
        chosen = self._to_open(buckets, rows)
        return self._for_rows(buckets, chosen) if chosen else []

    def _to_open(self, buckets: Buckets, rows: int) -> list[int]:
        """Picks the buckets to open: some at first, then the rest if a verdict needs them or they take little time."""
        has_another_round = self._rounds_done + 1 < _MAX_ROUNDS
        if has_another_round and (some := buckets.to_open(_EVIDENCE_ROWS)):
            return some
        if not self._is_decided():
            return buckets.to_open(limits.ROWS_COMPARED_TO_DECIDE)
        # Finding the fields of a changed key takes far longer than matching a row.
        changed = self._differences.kinds["changed"] * rows / (buckets.opened_rows or 1)
        if rows <= limits.ROWS_COMPARED and changed <= _MAX_CHANGED_KEYS:
            return buckets.closed
        return [] if buckets.opened_rows else buckets.to_open(_EVIDENCE_ROWS)

    def _for_first_sums(self) -> list[Request[Any]]:
        totals = self.findings.totals(with_sides=False)
        sums = [checksums.sums_by_bucket(self._diff, side) for side in (0, 1)]
        self._on_answers = partial(self._take_first_sums, sums, totals)
        return summing.requests_for([*sums, *totals], self._sessions)

    def _take_first_sums(self, sums: list[Breakdown], totals: Totals, answers: Answers) -> None:
        lines = summing.merged(answers)
        buckets = Buckets((lines[sums[0]], lines[sums[1]]), is_strict=self._diff.is_strict)
        self._differences.rows = buckets.totals
        self.findings.cells |= zip(self._diff.sides, buckets.totals, strict=True)
        self.findings.take_totals(totals, lines)
        self._buckets = buckets

    def _for_finer_sums(self, buckets: Buckets, modulus: int) -> list[Request[Any]]:
        sides = [side for side in (0, 1) if buckets.rows_in(buckets.closed, side)]
        sums = {side: checksums.sums_by_bucket(self._diff, side, modulus, buckets.closed) for side in sides}

        def take(answers: Answers) -> None:
            lines = summing.merged(answers)
            mine, theirs = (lines[sums[side]] if side in sums else {} for side in (0, 1))
            buckets.divide(modulus, (mine, theirs))

        self._on_answers = take
        return summing.requests_for(list(sums.values()), self._sessions)

    def _for_rows(self, buckets: Buckets, chosen: list[int]) -> list[Request[Any]]:
        sample = [] if buckets.opened_rows else self._prepare_causes(buckets, chosen)
        listed = None if buckets.is_all([*chosen, *sample]) else [*chosen, *sample]
        by_source: dict[Catalog, list[int]] = defaultdict(list)
        for side, count in enumerate(self._diff.sides):
            if buckets.rows_in([*chosen, *sample], side):
                by_source[count.source].append(side)
        statements = {source: self._opening(sides, buckets.modulus, listed) for source, sides in by_source.items()}
        opened = OpenedRows()
        self._on_answers = lambda _: self._compare(opened, buckets, set(chosen))
        # The user's rows must not reach Airflow's database by way of the checkpoint.
        return [
            Request(source, statement, partial(_read_rows, opened, by_source[source][0]), keep=False)
            for source, statement in statements.items()
        ]

    def _prepare_causes(self, buckets: Buckets, chosen: list[int]) -> list[int]:
        """Adds the columns that may name a cause to what is read. Gives the buckets to open as a sample."""
        self.findings.show_cause_columns()
        wants_sample = any(self.findings.may_have_a_cause(each, len(chosen)) for each in self._checks)
        return buckets.sample_beside(chosen) if wants_sample else []

    def _opening(self, sides: Sequence[int], modulus: int, listed: Collection[int] | None) -> Statement:
        session = self._sessions.of(self._diff.sides[sides[0]].source)
        selects = []
        for side in sides:
            rows = self._diff.sides[side].rows
            rows = session.optimizer.stand_in_slice(rows) if session.optimizer else rows
            selects.append(checksums.rows_of_buckets(self._diff, side, rows, modulus, listed, self._differences.shown))
        query: t.Select | t.UnionAll = t.UnionAll(tuple(selects)) if len(selects) > 1 else selects[0]
        counted = session.dialect.truncates_silently
        if counted:
            query = t.select(t.STAR, t.Item(t.CountOver(), "dq_count"), source=query)
        full_scan = any(self._diff.sides[side].rows.full_scan for side in sides)
        return Statement(session.dialect.statement(query), full_scan, counted=counted, query=query)

    def _compare(self, opened: OpenedRows, buckets: Buckets, chosen: set[int]) -> None:
        with closing(opened):
            found = self.findings.compare(opened, chosen, self._sessions.check_cancelled)
            for key, text in opened.matched(SAMPLE_ROWS) if self.findings.explaining else ():
                self._differences.agreeing.add(key, text)
            buckets.note_opened(chosen, opened.sums(), found)


def _read_rows(opened: OpenedRows, part: int, result: Rows) -> None:
    opened.add(part, (line for (line,) in result.rows))


def reconciliations(bound_checks: Sequence[BoundCheck], sessions: Sessions) -> dict[BoundCheck, Reconciliation]:
    """Gives each check that compares rows its comparison. Rules that differ only in their thresholds share one."""
    sharing: dict[DifferingKeys, list[BoundCheck]] = defaultdict(list)
    for bound_check in bound_checks:
        if bound_check.row_diff:
            sharing[bound_check.row_diff].append(bound_check)
    shared = {diff: Reconciliation(diff, checks, sessions) for diff, checks in sharing.items()}
    return {check: shared[diff] for diff, checks in sharing.items() for check in checks}
