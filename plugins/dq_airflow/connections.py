"""Airflow connections as sources and as the history store."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from airflow.sdk import BaseHook
from airflow.sdk.configuration import conf
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from dq_core.engines.base import Source
from dq_core.engines.sources import Address, source_at
from dq_core.errors import UsageError
from dq_core.source_names import compute_notes, mapped
from dq_core.spec.model import SourceName, Spec

log = logging.getLogger(__name__)

CONFIG_SECTION = "dq_core"


def address_of(connection: Any) -> Address:
    """Turns an Airflow connection into an Address."""
    try:
        # Not extra_dejson, which logs bad JSON and goes on without it, TLS options and all.
        extras = dict(json.loads(connection.extra or "{}"))
    except (ValueError, TypeError):
        raise UsageError("its extras are not a JSON object.") from None
    scheme = (connection.conn_type or "").removeprefix("dq_").removeprefix("dq-")
    return Address(
        scheme, connection.host, connection.port, connection.login, connection.password, connection.schema, extras
    )


@contextmanager
def _about(conn_id: str) -> Iterator[None]:
    """Adds the connection's id to an error raised in the block."""
    try:
        yield
    except AirflowNotFoundException:
        raise UsageError(f'there is no Airflow connection "{conn_id}".') from None
    except UsageError as error:
        raise UsageError(f'connection "{conn_id}": {error}') from None


class Connections:
    """Finds the connection for each of a spec's sources."""

    def __init__(self, spec: Spec, conn_id: str | None, mapping: Mapping[Any, str] | None) -> None:
        self._mapping = {str(name): target for name, target in (mapping or {}).items()}
        self._conn_id = conn_id
        self._fetched: dict[str, Any] = {}
        rest = {name.candidates[0] for name in spec.sources if not mapped(name, self._mapping)}
        if conn_id and len(rest) > 1:
            names = ", ".join(sorted(rest))
            raise UsageError(f"conn_id would stand for several dataSources ({names}). Map each in `connections`.")
        self.sources: dict[SourceName, Source] = {}
        # By each source's identity.
        self.conn_ids: dict[str, str] = {}
        for name in spec.sources:
            chosen = self._choose(name)
            with _about(chosen):
                source = source_at(address_of(self._fetched.get(chosen) or BaseHook.get_connection(chosen)))
            log.info("Connection %s is %s", chosen, source.identity)
            for secret in filter(None, source.secrets):
                mask_secret(secret)
            self.sources[name], self.conn_ids[source.identity] = source, chosen
        known = {key for name in spec.sources for key in (name.compute_resource, *name.candidates)}
        self.notes = compute_notes(spec, self._mapping.__contains__) + [
            f'`connections` maps "{key}", which this spec does not name.' for key in self._mapping if key not in known
        ]

    def _choose(self, name: SourceName) -> str:
        """Returns the id of a source's connection: from `connections`, else `conn_id`, else by the source's name."""
        if chosen := mapped(name, self._mapping) or self._conn_id:
            return chosen
        if not name.name:
            raise UsageError("a dataset has no `dataSource`, so the operator needs conn_id.")
        # Twice each, since Airflow reports a secrets backend's passing fault as a connection that does not exist.
        for candidate in (each for each in name.candidates for _ in range(2)):
            try:
                self._fetched[candidate] = self._fetched.get(candidate) or BaseHook.get_connection(candidate)
                return candidate
            except AirflowNotFoundException:
                continue
        tried = " or ".join(f'"{candidate}"' for candidate in name.candidates)
        raise UsageError(f"there is no Airflow connection {tried}. Add one, or give conn_id or `connections`.")


def default_history_conn_id() -> str | None:
    return conf.get(CONFIG_SECTION, "history_conn_id", fallback=None) or None


def history_at(conn_id: str) -> Address:
    with _about(conn_id):
        return address_of(BaseHook.get_connection(conn_id))


def local_history() -> Address:
    """The SQLite history store in AIRFLOW_HOME."""
    home = os.environ.get("AIRFLOW_HOME") or "~/airflow"
    return Address("sqlite", path=str(Path(home).expanduser() / "dq_history.db"))


def runs_locally(task_executor: str | None) -> bool:
    """Whether each run of a task sees the same AIRFLOW_HOME."""
    # Each entry is a class, or alias:class. The first is the default.
    entries = [entry.strip().split(":") for entry in (conf.get("core", "executor", fallback="") or "").split(",")]
    chosen = next((entry[-1] for entry in entries if task_executor in entry), task_executor or entries[0][-1])
    return chosen.endswith("LocalExecutor")
