"""Finds SQL that runs without an error and yet checks other rows than its author meant."""

import re
from collections.abc import Iterator, Sequence

from dq_core.errors import Mistake
from dq_core.sql import tree as t
from dq_core.sql.inspection import columns_in
from dq_core.sql.node import Node
from dq_core.sql.scanner import Token, code
from dq_core.sql.tables import TIMES, TableFacts

_COMPARISONS = frozenset({"=", "==", "<>", "!=", "<", "<=", ">", ">="})
_CLOCK_FUNCTIONS = frozenset(
    "now curdate curtime sysdate getdate today get_current_timestamp transaction_timestamp max_pt".split()
)
CLOCK_WORDS = frozenset(
    "current_date current_time current_timestamp localtime localtimestamp utc_date utc_time utc_timestamp".split()
)
DAY_NAME = re.compile(r"(^|_)(dt|ds|pt|day|date|bizdate|ymd)(_|$)|日期", re.IGNORECASE)


def refuse_null_comparisons(tokens: list[Token]) -> None:
    """Refuses a comparison with NULL.

    `x <> NULL` is neither true nor false, so a filter with it selects nothing and a condition cannot fail.
    """
    keys = ["", "", *(token.key for token in code(tokens)), "", ""]
    # For each open bracket, the word before it.
    brackets: list[str] = []
    for position, key in enumerate(keys):
        if key == "(":
            brackets.append("select" if keys[position + 1] == "select" else keys[position - 1])
        elif key == ")" and brackets:
            brackets.pop()
        elif key == "null" and _is_compared(keys[position - 2 : position + 2], brackets[-1:] == ["in"]):
            raise Mistake("a comparison with NULL is never true, nor false. Write IS NULL or IS NOT NULL.")


def _is_compared(around: list[str], in_a_list: bool) -> bool:
    """Whether a NULL is being compared. `around` is the two tokens before it, itself, and the one after."""
    two_before, before, _, after = around
    if before in ("is", "not"):
        return False
    is_assignment = (two_before, before) == (":", "=")
    if before in (*_COMPARISONS, "between", "and", "like", "when") and not is_assignment:
        return after != "is"
    if (before, after) == ("(", ")") and two_before in _COMPARISONS:
        return True
    return after in _COMPARISONS or (in_a_list and before in ("(", ",") and after in (")", ","))


def clock_readings(tokens: list[Token]) -> tuple[str, ...]:
    """The functions that read the clock or the newest partition, as they are to be named in a message."""
    keys = ["", *(token.key for token in code(tokens)), "", ""]
    found = []
    for before, key, after, two_after in zip(keys, keys[1:], keys[2:], keys[3:], strict=False):
        is_call = key in _CLOCK_FUNCTIONS and after == "("
        is_unix_now = (key, after, two_after) == ("unix_timestamp", "(", ")")
        if is_call or is_unix_now:
            found.append(f"{key.upper()}()")
        elif key in CLOCK_WORDS and before != ".":
            found.append(key.upper())
    return tuple(dict.fromkeys(found))


def newest_day_readings(parts: Sequence[Node], table: TableFacts) -> Iterator[str]:
    """Names each subquery that reads the table's newest day, as `dt = (SELECT MAX(dt) FROM orders)` does.

    Such a filter finds an older day when the run's own is missing.
    """
    for query in (node for part in parts for node in part.walk() if isinstance(node, t.Select)):
        reads_the_table = [source.table for source in query.sources] == [table.name]
        # One that names the outer row finds the newest of each key, which is no slice by time.
        is_correlated = any(column.table == table.name.short for column in columns_in(query))
        if reads_the_table and not is_correlated:
            yield from (f"the newest {column.name}" for column in _greatest_of(query) if _is_day(column, table))


def _greatest_of(query: t.Select) -> list[t.Column]:
    """The columns whose extreme value a query selects, by MAX or by ORDER BY with LIMIT."""
    value = query.items[0].value
    is_max = isinstance(value, t.Call) and value.name.lower() == "max"
    return columns_in(value) if is_max or (query.order_by and query.limit) else []


def _is_day(column: t.Column, table: TableFacts) -> bool:
    return column.kind in TIMES or column.name in table.partition_keys or bool(DAY_NAME.search(column.name))
