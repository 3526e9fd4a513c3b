"""The first tables."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGBLOB

revision = "0001"
down_revision = None

_PACKED = sa.LargeBinary().with_variant(LONGBLOB(), "mysql", "mariadb")
_INDEXED_COLUMNS = {
    "dq_runs": ("task_key", "finished_at"),
    "dq_offending_rows": ("expires_at",),
    "dq_calendar": ("run",),
    "dq_outcomes": ("run",),
}


def upgrade() -> None:
    # MySQL cannot roll DDL back, so each step must be safe to run again after a kill.
    op.create_table(
        "dq_series",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("metric", sa.Text, nullable=False),
        sa.Column("filter", sa.Text, nullable=False),
        sa.Column("timezone", sa.Text, nullable=False),
        mysql_charset="utf8mb4",
        mysql_engine="InnoDB",
        if_not_exists=True,
    )
    op.create_table(
        "dq_points",
        sa.Column("series", sa.String(32), primary_key=True),
        sa.Column("base_time", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("value", _PACKED),
        sa.Column("doubtful", sa.Integer, nullable=False),
        mysql_charset="utf8mb4",
        mysql_engine="InnoDB",
        if_not_exists=True,
    )
    op.create_table(
        "dq_runs",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("task_key", sa.String(32), nullable=False),
        sa.Column("dag_id", sa.String(250)),
        sa.Column("run_id", sa.String(250)),
        sa.Column("task_id", sa.String(250)),
        sa.Column("map_index", sa.Integer, nullable=False),
        sa.Column("try_number", sa.Integer, nullable=False),
        sa.Column("base_time", sa.BigInteger, nullable=False),
        sa.Column("finished_at", sa.BigInteger, nullable=False),
        sa.Column("status", sa.String(8), nullable=False),
        sa.Column("result", _PACKED, nullable=False),
        mysql_charset="utf8mb4",
        mysql_engine="InnoDB",
        if_not_exists=True,
    )
    op.create_table(
        "dq_offending_rows",
        sa.Column("run", sa.String(32), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.Column("content", _PACKED, nullable=False),
        mysql_charset="utf8mb4",
        mysql_engine="InnoDB",
        if_not_exists=True,
    )
    op.create_table(
        "dq_monitors",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("dag_id", sa.String(250)),
        sa.Column("task_id", sa.String(250)),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("base_time", sa.BigInteger, nullable=False),
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("status", sa.String(8), nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("timezone", sa.Text, nullable=False),
        mysql_charset="utf8mb4",
        mysql_engine="InnoDB",
        if_not_exists=True,
    )
    op.create_table(
        "dq_calendar",
        sa.Column("monitor", sa.String(32), primary_key=True),
        sa.Column("base_time", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("status", sa.String(8), nullable=False),
        mysql_charset="utf8mb4",
        mysql_engine="InnoDB",
        if_not_exists=True,
    )
    op.create_table(
        "dq_outcomes",
        sa.Column("check_key", sa.String(32), primary_key=True),
        sa.Column("base_time", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("status", sa.String(8), nullable=False),
        sa.Column("value", sa.Text),
        sa.Column("measured", sa.Text),
        sa.Column("expected", sa.Text),
        sa.Column("low", sa.Text),
        sa.Column("high", sa.Text),
        mysql_charset="utf8mb4",
        mysql_engine="InnoDB",
        if_not_exists=True,
    )
    # MySQL has no CREATE INDEX IF NOT EXISTS.
    inspector = sa.inspect(op.get_bind())
    for table, columns in _INDEXED_COLUMNS.items():
        existing = {index["name"] for index in inspector.get_indexes(table)}
        for column in columns:
            if f"ix_{table}_{column}" not in existing:
                op.create_index(f"ix_{table}_{column}", table, [column])
