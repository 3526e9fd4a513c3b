"""Stops a running query from another connection, which a balancer may send to another server."""

import logging
import re
from collections.abc import Callable

import pymysql

from dq_core.engines.mysql.driver import Driver
from dq_core.engines.mysql.set_up import NODE, Backend

log = logging.getLogger(__name__)

# Airflow ends a task's process about five seconds after it has asked it to stop.
_PATIENCE_SECONDS = 3
# Enough for a round robin over eight servers, while other clients take turns too.
_MAX_CONNECTIONS = 24


def kill_query(connect: Callable[[float], Driver], session_id: int, backend: Backend, sql: str) -> bool:
    """Kills `sql` if it is running. Returns False, and logs why, if it could not.

    `session_id` is the id in the connection's greeting. A proxy that gives its own ids takes those in KILL.
    """
    thread = backend.thread or session_id
    cause = f"{_MAX_CONNECTIONS} new connections all reached other servers"
    try:
        for _ in range(_MAX_CONNECTIONS):
            with connect(_PATIENCE_SECONDS) as other, other.cursor() as cursor:
                running = f"SELECT MAX(INFO) FROM information_schema.PROCESSLIST WHERE ID = {thread}"
                cursor.execute(f"SELECT {NODE if backend.node else 'NULL'}, ({running})")
                [(node, info)] = cursor.fetchall()
                if (node.decode() if isinstance(node, bytes) else node) != backend.node:
                    continue
                if not info:
                    return True
                # After a restart, the id may be another client's. A proxy may put a comment before our SQL.
                if _letters(sql)[:40] in _letters(info):
                    cursor.execute(f"KILL QUERY {session_id}")
                    return True
                cause = "it is running another statement"
                break
    except (pymysql.MySQLError, OSError) as error:
        cause = f"error {error.args[0]}" if error.args and isinstance(error.args[0], int) else type(error).__name__
    where = f" on {backend.node}" if backend.node else ""
    log.warning("Could not kill MySQL thread %s%s (%s). Its query ends at query_timeout.", thread, where, cause)
    return False


def _letters(sql: str) -> str:
    """The start of a statement, in characters that every charset keeps."""
    return re.sub(r"[^A-Za-z0-9]", "", sql[:4000])
