"""dq-core in Airflow. Importing this opens no connection, and loads no driver or SQL parser."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dq_airflow.dags import dags_from_specs
    from dq_airflow.operator import SUMMARY, DataQualityOperator
    from dq_airflow.params import trigger_time_param

__all__ = ["SUMMARY", "DataQualityOperator", "dags_from_specs", "trigger_time_param"]
_HOMES = {
    "SUMMARY": "operator",
    "DataQualityOperator": "operator",
    "dags_from_specs": "dags",
    "trigger_time_param": "params",
}


def __getattr__(name: str) -> object:
    # On first use, since Airflow imports this package while it is still discovering providers.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"dq_airflow.{_HOMES[name]}"), name)
