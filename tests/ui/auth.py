"""Airflow's simple auth manager has no permissions by DAG, so this adds some."""

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class PerDagAuthManager(SimpleAuthManager):
    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        if user.username == "stranger":
            return False
        if user.username == "demo_only" and not (details and details.id == "dq_demo"):
            return False
        if user.username == "no_xcoms" and access_entity == DagAccessEntity.XCOM:
            return False
        return super().is_authorized_dag(method=method, user=user, access_entity=access_entity, details=details)
