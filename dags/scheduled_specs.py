"""Makes a DAG of each file in specs/ that has a `schedule`, such as dq_ledger_weekly from ledger_weekly.yaml."""

# Airflow parses only files that hold the words "airflow" and "dag". This line has both.
from dq_airflow import dags_from_specs

dags_from_specs("specs", timezone="Asia/Shanghai", default_args={"retries": 2})
