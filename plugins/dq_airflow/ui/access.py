"""Who may see what. A result is an XCom, so seeing one takes the permission to read that DAG's XComs."""

from typing import Annotated

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.configuration import conf
from airflow.models import DagModel
from fastapi import Depends, HTTPException


def team_of(dag_id: str) -> str | None:
    """The team that owns a DAG, if Airflow runs with several teams."""
    return DagModel.get_team_name(dag_id) if conf.getboolean("core", "multi_team", fallback=False) else None


def _may_read(user: GetUserDep, dag_id: str, entity: DagAccessEntity | None) -> bool:
    details = DagDetails(id=dag_id, team_name=team_of(dag_id))
    return get_auth_manager().is_authorized_dag(method="GET", access_entity=entity, details=details, user=user)


def _readable_dag(dag_id: str, user: GetUserDep) -> str:
    if not (_may_read(user, dag_id, None) and _may_read(user, dag_id, DagAccessEntity.XCOM)):
        raise HTTPException(403, "You need the permission to read this DAG and its XComs.")
    return dag_id


def _readable_dags(user: GetUserDep) -> set[str]:
    listed = get_auth_manager().get_authorized_dag_ids(user=user)
    readable = {dag_id for dag_id in listed if _may_read(user, dag_id, DagAccessEntity.XCOM)}
    # A new Airflow has no DAG to be allowed to read.
    if not readable and not get_auth_manager().is_authorized_dag(
        method="GET", access_entity=DagAccessEntity.XCOM, user=user
    ):
        raise HTTPException(403, "You need the permission to read a DAG and its XComs.")
    return readable


ReadableDag = Annotated[str, Depends(_readable_dag)]
ReadableDags = Annotated[set[str], Depends(_readable_dags)]
