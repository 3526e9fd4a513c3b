"""Builds the links that the templates use."""

from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request

from dq_airflow.internals import server
from dq_airflow.links import TAB_ROUTE, airflow_path, page_path, pages_path, stored_path, task_path
from dq_core.result import Origin


class PageUrls:
    def __init__(self, request: Request, user: Any) -> None:
        self._request, self._user = request, user
        self._root, self._given = pages_path(), dict(request.query_params)

    def changed(self, **changes: object) -> str:
        """Returns this page's URL with other parameters. None drops one."""
        kept = {name: value for name, value in (self._given | changes).items() if value}
        return "?" + urlencode(kept, quote_via=quote)

    def kept(self, *dropped: str) -> dict[str, str]:
        """The parameters that a form must send along with its own. A new search starts at the first page."""
        return {name: value for name, value in self._given.items() if name not in (*dropped, "page")}

    def overview(self) -> str:
        return f"{self._root}/"

    def stored(self, dag_id: str, run: str) -> str:
        return stored_path(dag_id, run)

    def of_task(self, page: str, origin: Origin) -> str:
        return self._root + page_path(page, *_names(origin))

    def in_airflow(self, origin: Origin) -> str:
        """The task's tab. For a user to whom Airflow shows no plugins, the same page by itself."""
        return f"{self.task(origin)}/plugin/{TAB_ROUTE}" if self._sees_plugins else self.of_task("task", origin)

    def task(self, origin: Origin) -> str:
        """Airflow's own page for the task instance."""
        return task_path(*_names(origin))

    def dag(self, dag_id: str) -> str:
        return f"{airflow_path()}/dags/{quote(dag_id, safe='')}"

    def sign_in(self) -> str:
        here = self._request.url
        query = urlencode({"next": f"{here.path}?{here.query}"})
        return f"{airflow_path()}/api/v2/auth/login?{query}"

    @cached_property
    def _sees_plugins(self) -> bool:
        return server.may_see_plugins(self._user)


def _names(origin: Origin) -> tuple[str, str, str, int]:
    return str(origin.dag_id), str(origin.run_id), str(origin.task_id), origin.map_index
