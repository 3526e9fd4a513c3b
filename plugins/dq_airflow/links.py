"""The link from a task instance to its Data quality tab."""

from typing import Any
from urllib.parse import quote

from airflow.sdk import BaseOperatorLink

TAB_ROUTE = "data-quality"


def tab_url(dag_id: str, run_id: str, task_id: str, map_index: int | None) -> str:
    from airflow.sdk.configuration import conf

    base = (conf.get("api", "base_url", fallback="") or "").rstrip("/")
    dag, run, task = (quote(part, safe="") for part in (dag_id, run_id, task_id))
    mapped = f"/mapped/{map_index}" if map_index is not None and map_index >= 0 else ""
    return f"{base}/dags/{dag}/runs/{run}/tasks/{task}{mapped}/plugin/{TAB_ROUTE}"


class DataQualityLink(BaseOperatorLink):
    name = "Data quality"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return tab_url(ti_key.dag_id, ti_key.run_id, ti_key.task_id, ti_key.map_index)
