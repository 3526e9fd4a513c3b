"""Checks yesterday's orders in MySQL at 02:00 each day. Needs the `mysql` connection `shop`."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, CronTriggerTimetable

from dq_airflow import DataQualityOperator, trigger_time_param

with DAG(
    "mysql_ledger",
    # No start_date: Airflow marks a run that is triggered for an earlier date successful, without running a task.
    schedule=CronTriggerTimetable("0 2 * * *", timezone="Asia/Shanghai"),
    params=trigger_time_param(),
    default_args={"retries": 2},
    doc_md=__doc__,
):
    DataQualityOperator(task_id="check", spec="specs/ledger.yaml") >> EmptyOperator(task_id="publish")
