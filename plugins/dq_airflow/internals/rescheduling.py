"""Lets an operator that is no sensor be rescheduled. Airflow 3.1 would start it again at once, with no pause."""

from typing import Any

from airflow.sdk import BaseOperator, BaseSensorOperator


class ReschedulableOperator(BaseOperator):
    """An operator that can be rescheduled as a sensor is.

    It is no subclass of BaseSensorOperator, whose `soft_fail` and `timeout` would come in through default_args.
    """

    # The scheduler reads these two from the serialized DAG.
    _is_sensor = True
    reschedule = True

    @classmethod
    def get_serialized_fields(cls) -> Any:
        return super().get_serialized_fields() | {"reschedule", "_is_sensor"}  # type: ignore[no-untyped-call]


# For a mapped task, Airflow asks issubclass instead.
BaseSensorOperator.register(ReschedulableOperator)
