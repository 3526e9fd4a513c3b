"""Tells whether a condition gives the same answer each time that it is tested on a row."""

from dq_core.filters.traps import CLOCK_WORDS
from dq_core.sql import tree as t
from dq_core.sql.inspection import column_names_in, has_subquery
from dq_core.sql.node import Node
from dq_core.sql.tables import TableFacts

# Built-in functions whose value depends only on their arguments. Any other may be a stored function, or RAND().
_STEADY_FUNCTIONS = frozenset(
    """
    abs adddate addtime ascii cast ceil ceiling char_length coalesce concat concat_ws convert convert_tz count crc32
    date date_add date_format date_sub datediff day dayofmonth dayofweek dayofyear extract field find_in_set floor
    from_unixtime greatest hour if ifnull instr isnull json_extract json_unquote last_day lcase least left length locate
    lower lpad ltrim max md5 min minute mod month nullif quarter regexp_like replace right round rpad rtrim second
    str_to_date subdate substr substring substring_index subtime sum time timediff timestamp timestampadd timestampdiff
    to_days trim truncate ucase unix_timestamp upper week weekday year yearweek
    """.split()
)
# Other words that may stand before a bracket.
_KEYWORDS = frozenset(
    """
    all and any between binary case char datetime decimal div else exists from in interval join like not on or regexp
    rlike select then using when where xor
    """.split()
)


def may_vary(condition: Node) -> bool:
    """Whether it may give another answer for the same row, so that it must not be tested twice."""
    return any(map(_varies, condition.walk()))


def may_vary_on(node: Node, table: TableFacts) -> bool:
    """The same as `may_vary`, but it also looks at the table's columns that are read.

    On MariaDB, a virtual column may read the clock or RAND(), unless it is in an index.
    """
    indexed = {name for index in table.indexes or () for name in index.columns}
    unsure = {each.name.lower() for each in table.columns or () if each.is_virtual and each.name not in indexed}
    return may_vary(node) or not unsure.isdisjoint(column_names_in(node))


def selects_the_same_rows_twice(condition: Node, table: TableFacts) -> bool:
    """Whether two statements in one snapshot are sure to select the same rows by this condition."""
    return not (has_subquery(condition) or may_vary_on(condition, table))


def _varies(node: Node) -> bool:
    match node:
        case t.Call(name, arguments):
            # With no argument, UNIX_TIMESTAMP reads the clock.
            return name.lower() not in _STEADY_FUNCTIONS or not arguments
        case t.Word(text):
            return text.lower() in CLOCK_WORDS
        case t.Native():
            return bool(node.calls - _STEADY_FUNCTIONS - _KEYWORDS) or node.has_state
    return False
