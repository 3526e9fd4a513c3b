"""`triggerTime` as a field of the trigger form."""

from datetime import UTC

from airflow.sdk import Param

TRIGGER_TIME = "triggerTime"
# The name of a JSON Schema format. The form's refusal is "'202612141' is not a" and then this.
_TIME_FORMAT = "time like 2026-03-05T02:00:00, 20260305, 20260305020000, or Unix seconds of 10 digits"


def trigger_time_param() -> dict[str, Param]:
    """Returns the `triggerTime` field, for `DAG(params=...)`. A time that cannot be read is refused at once."""
    field = Param(
        None,
        type=["null", "string", "integer"],
        format=_TIME_FORMAT,
        title="Trigger time",
        description="The base time for $[...] in filters, such as 2026-03-05T02:00:00 or 20260305, in the business "
        "zone. Leave it empty to use the logical date.",
    )
    return {TRIGGER_TIME: field}


def register_time_format() -> None:
    """Makes the API server check `triggerTime` as a task will. Without this, only the task refuses it."""
    from jsonschema import FormatChecker

    from dq_core.errors import UsageError
    from dq_core.timevars.base import parse_base_time

    def is_time(value: object) -> bool:
        return value in (None, "") or bool(parse_base_time(str(value), UTC))

    FormatChecker.checkers[_TIME_FORMAT] = (is_time, UsageError)
