"""Finds the views, columns and indexes whose values the server computes in the session's time zone."""

import re
from collections.abc import Callable, Collection

from dq_core.errors import RuleError, or_error
from dq_core.sql.tables import Kind, TableFacts, TableName, unquote_name

_NAME = r"`(?:[^`]|``)+`"
_ZONE_FUNCTION = re.compile(r"\b(from_unixtime|unix_timestamp)\(|time_zone", re.IGNORECASE)
# How the server prints a view's column that only passes a table's column on.
_PASSED_ON = re.compile(rf"(?:(?<=^select )|(?<=^select distinct )|(?<=,))(?:{_NAME}\.)+{_NAME} AS {_NAME}")
_NULL_TEST = re.compile(rf"{_NAME} is (?:not )?null")
_TABLE = re.compile(rf"(?:\b(?:from|join|straight_join) \(*)({_NAME})(?:\.({_NAME}))?")


def follows_zone(expression: str, columns: Collection[str]) -> bool:
    """Whether an expression's value depends on the session's zone.

    `columns` are those, in lower case, whose own values follow the zone.
    """
    names = {unquote_name(name).lower() for name in re.findall(_NAME, expression)}
    return bool(_ZONE_FUNCTION.search(expression) or names.intersection(columns))


def view_follows_zone(definition: str, describe: Callable[[TableName], TableFacts]) -> bool | None:
    """Whether a view computes anything from a TIMESTAMP or a Unix time. None where the account may not see."""
    if not definition:
        return None
    names = (TableName(tuple(unquote_name(part) for part in parts if part)) for parts in _TABLE.findall(definition))
    found = [or_error(describe, name) for name in names]
    tables = [table for table in found if not isinstance(table, RuleError)]
    columns = [column for table in tables for column in table.columns or ()]
    instants = {column.name.lower() for column in columns if column.kind == Kind.TIMESTAMP}
    computed = {column.name.lower() for column in columns if column.follows_zone}
    if follows_zone(definition, computed) or follows_zone(_NULL_TEST.sub("", _PASSED_ON.sub("", definition)), instants):
        return True
    if any(table.follows_zone for table in tables):
        return True
    return None if len(tables) < len(found) or any(table.follows_zone is None for table in tables) else False
