"""Turns a reading into the value that history keeps."""

from itertools import islice

from dq_core import limits
from dq_core.compile.checks import BoundCheck
from dq_core.errors import RuleError
from dq_core.evaluate.points import PointValue, SchemaColumn
from dq_core.evaluate.readings import Reading


def point_value(bound_check: BoundCheck, reading: Reading) -> PointValue:
    """What is kept of a reading. None if it had no data."""
    if bound_check.schema is not None:
        return tuple(
            SchemaColumn(each.name, each.type, each.declared_not_null, each.charset) for each in bound_check.schema
        )
    if reading.empty:
        return None
    if reading.groups is None:
        return reading.value
    groups = list(islice(reading.groups, limits.GROUPS_WITH_HISTORY + 1))
    if len(groups) > limits.GROUPS_WITH_HISTORY:
        message = f"a rule over time may have {limits.GROUPS_WITH_HISTORY:,} groups, and this has more."
        if bound_check.buckets:
            message = (
                f"{bound_check.check.rule.metric} keeps up to {limits.GROUPS_WITH_HISTORY:,} different values a day, "
                "and there are more. Check an expression with fewer, such as the start of a code."
            )
        raise RuleError(message, "too_many_groups")
    return {key: value for key, value in groups if value is not None} or None
