"""Alembic's entry point. history/migrating.py hands it a connection that already holds the lock."""

from alembic import context

from dq_core.history.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
