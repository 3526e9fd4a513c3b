"""Checks each hour's partition in MaxCompute. Needs the `maxcompute` connection `warehouse_prod` or `warehouse`."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, CronTriggerTimetable

from dq_airflow import DataQualityOperator, trigger_time_param

with DAG(
    "maxcompute_events",
    schedule=CronTriggerTimetable("0 * * * *", timezone="Asia/Shanghai"),
    params=trigger_time_param(),
    default_args={"retries": 2},
    doc_md=__doc__,
):
    check = DataQualityOperator(task_id="check", spec="specs/events.yaml", deferrable=True, max_bytes="50GB")
    check >> EmptyOperator(task_id="publish")
