"""Compares yesterday's orders in MySQL with their copy in MaxCompute. Needs the connections `shop` and `warehouse`."""

import pendulum
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from dq_airflow import DataQualityOperator, trigger_time_param

with DAG(
    "reconcile_orders",
    schedule="0 4 * * *",
    start_date=pendulum.datetime(2026, 1, 1, tz="Asia/Shanghai"),
    params=trigger_time_param(),
    default_args={"retries": 2},
    doc_md=__doc__,
):
    DataQualityOperator(task_id="check", spec="specs/reconcile.yaml") >> EmptyOperator(task_id="publish")
