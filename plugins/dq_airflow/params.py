"""`triggerTime` as a field of the trigger form."""

from airflow.sdk import Param

TRIGGER_TIME = "triggerTime"
_FORMS = r"^(\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?|\d{8}|\d{10}|\d{13,14})?$"


def trigger_time_param() -> dict[str, Param]:
    """For `DAG(params=...)`. A time of the wrong form is refused when the run is triggered."""
    field = Param(
        None,
        type=["null", "string", "integer"],
        pattern=_FORMS,
        title="Trigger time",
        description="The base time for $[...] in filters, such as 2026-03-05T02:00:00 or 20260305, in the business "
        "zone. Leave it empty to use the logical date.",
    )
    return {TRIGGER_TIME: field}
