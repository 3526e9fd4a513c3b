"""The `dq accept` command that a failed rule over time prints."""

import shlex
from datetime import datetime

from dq_core.engines.sources import Address
from dq_core.history.addresses import sqlite_file
from dq_core.history.series import SHORT_ID


def accept_command(rule_id: str, base: datetime, store: Address) -> str:
    """Writes the `dq accept` command for a failure.

    It names the rule by its id, so it needs neither the spec's file nor the source's password.
    """
    return shlex.join(
        ["dq", "accept", "--rule", rule_id[:SHORT_ID], "--at", base.isoformat(), "--history", _url(store)]
    )


def _url(store: Address) -> str:
    if store.engine == "sqlite":
        return str(sqlite_file(store).absolute())
    port = f":{store.port}" if store.port else ""
    return f"{store.engine}://USER:PASSWORD@{store.host or 'localhost'}{port}/{store.path or ''}"
