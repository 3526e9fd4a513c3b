"""Airflow's audit log, which a plugin has no public way to write to."""

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from airflow.models.log import Log
from airflow.utils.session import create_session
from sqlalchemy.exc import SQLAlchemyError

from dq_airflow.internals.database import try_id
from dq_core.result import Origin

log = logging.getLogger(__name__)


def record(event: str, user: str, origin: Origin, facts: Mapping[str, str]) -> bool:
    """Logs what a user did to a task's try. Returns False if it cannot, since the act itself is already done."""
    extra = json.dumps(facts)
    try:
        # Without the id, Airflow 3.4 lists the entry once for each try. Older releases ignore it.
        task: dict[str, Any] = asdict(origin) | {"task_instance_id": try_id(origin)}
        with create_session() as session:
            session.add(Log(event, owner=user, owner_display_name=user, extra=extra, **task))
    except SQLAlchemyError:
        log.exception("Could not write to the audit log: %s by %r in %s, %s", event, user, origin, extra)
        return False
    return True
