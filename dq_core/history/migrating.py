"""Brings a store to this release's format on first use, safely when many tasks start at once."""

from pathlib import Path

import sqlalchemy as sa

from dq_core.errors import RuleError
from dq_core.history.tables import REVISION, VERSION_TABLE

_ADVISORY_LOCK = 0x64715F636F7265


def is_current(connection: sa.Connection) -> bool:
    """Whether the store has this release's format. Raises RuleError if it has a newer one."""
    if not connection.dialect.has_table(connection, VERSION_TABLE):
        return False
    found = connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE)))
    # Revisions are numbered in order, so a newer one is known without loading Alembic.
    if found and found > REVISION:
        raise RuleError(
            f"the history store has format {found}, from a newer dq-core; this one knows {REVISION}. Upgrade dq-core.",
            "history_newer",
        )
    return bool(found == REVISION)


def migrate(connection: sa.Connection) -> None:
    """Takes the migration lock and upgrades the store.

    Call it within a writing transaction, which on SQLite is already the lock.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    elif connection.dialect.name != "sqlite":
        # Held until the connection closes.
        lock = sa.func.get_lock(sa.func.concat("dq_core:", sa.func.left(sa.func.database(), 50)), 120)
        if not connection.scalar(sa.select(lock)):
            raise RuleError(
                "another process has held the history store's migration lock for 120 s.", "history_unreachable"
            )
    if is_current(connection):
        return
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
    command.upgrade(config, "head")
