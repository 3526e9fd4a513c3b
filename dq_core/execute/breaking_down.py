"""Sends breakdowns: one statement for each table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from dq_core.engines.base import Statement
from dq_core.engines.rows import Rows
from dq_core.errors import RuleError, or_error
from dq_core.execute.rounds import Request, Rounds
from dq_core.execute.sessions import Sessions
from dq_core.plan.breakdowns import Breakdown, Line, stacked, unstacked
from dq_core.plan.plan import Optimizer

Found = Mapping[Breakdown, list[Line] | RuleError]


def break_down(breakdowns: Sequence[Breakdown], sessions: Sessions, rounds: Rounds, max_lines: int) -> Found:
    by_table: dict[object, list[Breakdown]] = defaultdict(list)
    for breakdown in dict.fromkeys(breakdowns):
        by_table[breakdown.slices[0].source, breakdown.slices[0].table].append(breakdown)
    found: dict[Breakdown, list[Line] | RuleError] = {}
    asked, requests = [], []
    for own in by_table.values():
        statement = or_error(statement_of, own, sessions.of(own[0].slices[0].source).optimizer, max_lines)
        if isinstance(statement, RuleError):
            found |= dict.fromkeys(own, statement)
        else:
            asked.append(own)
            requests.append(Request(own[0].slices[0].source, statement, partial(_read, own, max_lines)))
    for own, answer in zip(asked, rounds.run(requests), strict=True):
        if isinstance(answer.value, RuleError):
            found |= dict.fromkeys(own, answer.value)
        else:
            found |= zip(own, answer.value, strict=True)
    return found


def statement_of(breakdowns: Sequence[Breakdown], optimizer: Optimizer | None, max_lines: int) -> Statement:
    """Builds one statement for breakdowns that are all on one source."""
    if optimizer:
        breakdowns = [replace(each, slices=tuple(map(optimizer.stand_in_slice, each.slices))) for each in breakdowns]
    query = stacked(breakdowns, max_lines)
    full_scan = any(rows.full_scan for each in breakdowns for rows in each.slices)
    dialect = breakdowns[0].slices[0].source.dialect
    return Statement(dialect.statement(query), full_scan, counted=dialect.truncates_silently, query=query)


def _read(breakdowns: Sequence[Breakdown], max_lines: int, result: Rows) -> list[list[Line]]:
    return unstacked(breakdowns, result.rows, max_lines)
