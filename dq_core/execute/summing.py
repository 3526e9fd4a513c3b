"""Asks for a comparison's sums: one statement for each source, and so one job."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial

from dq_core.engines.rows import Rows
from dq_core.errors import RuleError
from dq_core.evaluate.buckets import MAX_PARTS
from dq_core.execute.breaking_down import statement_of
from dq_core.execute.rounds import Answer, Request
from dq_core.execute.sessions import Sessions
from dq_core.plan.breakdowns import Breakdown
from dq_core.sql.catalog import Catalog

# Both sides of one source, with room to spare.
_MAX_LINES = 3 * MAX_PARTS

# By breakdown and bucket, its values. A breakdown that has no key is under the bucket 0.
Summed = Mapping[Breakdown, Mapping[int, tuple[int, ...]]]


def requests_for(breakdowns: Sequence[Breakdown], sessions: Sessions) -> list[Request[Summed]]:
    by_source: dict[Catalog, list[Breakdown]] = defaultdict(list)
    for breakdown in breakdowns:
        by_source[breakdown.slices[0].source].append(breakdown)
    requests = []
    for source, own in by_source.items():
        session = sessions.of(source) if source.identity else None
        statements = [statement_of(own, session.optimizer if session else None, _MAX_LINES)]
        if session and session.verifies:
            statements.append(replace(statement_of(own, None, _MAX_LINES), query=None))
        requests += [Request(source, statement, partial(_read, own)) for statement in statements]
    return requests


def merged(answers: Sequence[Answer[Summed]]) -> Summed:
    """Puts the answers together. Under `optimize=verify` a breakdown is answered twice, and the answers must agree."""
    found: dict[Breakdown, Mapping[int, tuple[int, ...]]] = {}
    for answer in answers:
        assert not isinstance(answer.value, RuleError)
        for breakdown, lines in answer.value.items():
            if found.setdefault(breakdown, lines) != lines:
                raise RuleError(
                    "the optimized statement and the plain one read different rows. "
                    "Set the connection's `optimize` to off, and report this as a bug.",
                    "optimizer",
                )
    return found


def _read(breakdowns: Sequence[Breakdown], result: Rows) -> Summed:
    found: list[dict[int, tuple[int, ...]]] = [{} for _ in breakdowns]
    widths = [len(each.values) for each in breakdowns]
    has_keys = [bool(each.keys) for each in breakdowns]
    has_null_sum = False
    for part, *cells in result.rows:
        number = int(part)
        bucket = int(cells.pop(0)) if has_keys[number] else 0
        has_null_sum |= has_keys[number] and None in cells
        found[number][bucket] = tuple([_whole_number(cell) for cell in cells[: widths[number]]])
    if has_null_sum:
        raise RuleError("the engine could not hash the rows. `dq doctor` shows which form it lacks.", "bad_value")
    return dict(zip(breakdowns, found, strict=True))


def _whole_number(text: str | bytes | None) -> int:
    """Reads a sum. An engine may write a DECIMAL with a point or an exponent."""
    return int(Decimal(text.decode() if isinstance(text, bytes) else text or 0))
