"""The API server's sign-in, permissions and connections."""

from typing import Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import AccessView, DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import get_user as get_user
from airflow.configuration import conf
from airflow.models import Connection, DagModel


def team_of(dag_id: str) -> str | None:
    """The team that owns a DAG, if Airflow runs with several teams."""
    return DagModel.get_team_name(dag_id) if conf.getboolean("core", "multi_team", fallback=False) else None


def listed_dags(user: Any) -> set[str]:
    """The DAGs that the user may see. Auth managers answer this in one go, or from a cache."""
    return get_auth_manager().get_authorized_dag_ids(user=user)


def may_read_dag(user: Any, dag_id: str) -> bool:
    return _may(user, "GET", dag_id, None)


def may_read_xcoms(user: Any, dag_id: str | None) -> bool:
    """Whether the user may read the XComs of one DAG, or of all. Under Keycloak, each call is an HTTP request."""
    return _may(user, "GET", dag_id, DagAccessEntity.XCOM)


def may_edit_runs(user: Any, dag_id: str) -> bool:
    return _may(user, "PUT", dag_id, DagAccessEntity.RUN)


def may_see_plugins(user: Any) -> bool:
    """Whether the user may see plugins.

    Without this, Airflow shows the user neither the tab nor the side bar's item.
    """
    return get_auth_manager().is_authorized_view(access_view=AccessView.PLUGINS, user=user)


def _may(user: Any, method: Any, dag_id: str | None, entity: DagAccessEntity | None) -> bool:
    details = DagDetails(id=dag_id, team_name=team_of(dag_id)) if dag_id else None
    return get_auth_manager().is_authorized_dag(method=method, access_entity=entity, details=details, user=user)


def connection_of(conn_id: str, team: str | None) -> Any:
    # Airflow 3.1 has no connections by team, and no such argument.
    return Connection.get_connection_from_secrets(conn_id, **({"team_name": team} if team else {}))
