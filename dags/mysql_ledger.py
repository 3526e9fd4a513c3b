"""Checks yesterday's orders in MySQL at 02:00 each day. Needs the `mysql` connection `shop`."""

import pendulum
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from dq_airflow import DataQualityOperator, trigger_time_param

with DAG(
    "mysql_ledger",
    schedule="0 2 * * *",
    start_date=pendulum.datetime(2026, 1, 1, tz="Asia/Shanghai"),
    params=trigger_time_param(),
    default_args={"retries": 2},
    doc_md=__doc__,
):
    DataQualityOperator(task_id="check", spec="specs/ledger.yaml") >> EmptyOperator(task_id="publish")
