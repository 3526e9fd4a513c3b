"""The first tables."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGBLOB

revision = "0001"
down_revision = None

_TYPES: dict[str, sa.types.TypeEngine[object] | sa.String | sa.Integer | sa.LargeBinary] = {
    "key": sa.String(32),
    "id": sa.String(250),
    "status": sa.String(8),
    "text": sa.Text(),
    "int": sa.Integer(),
    "second": sa.BigInteger(),
    "packed": sa.LargeBinary().with_variant(LONGBLOB(), "mysql", "mariadb"),
}
# name:type, then * for the primary key, ? for nullable and ^ for an index.
_TABLES = {
    "dq_series": "id:key* source:text table_name:text metric:text filter:text timezone:text",
    "dq_points": "series:key* base_time:second* value:packed? doubtful:int",
    "dq_runs": "id:key* task_key:key^ dag_id:id? run_id:id? task_id:id? map_index:int try_number:int "
    "base_time:second finished_at:second^ status:status result:packed",
    "dq_offending_rows": "run:key* position:int* expires_at:second^ content:packed",
    "dq_monitors": "id:key* dag_id:id? task_id:id? source:text table_name:text base_time:second run:key "
    "status:status summary:text timezone:text",
    "dq_calendar": "monitor:key* base_time:second* run:key^ status:status",
    "dq_outcomes": "check_key:key* base_time:second* run:key^ status:status "
    "value:text? measured:text? expected:text? low:text? high:text?",
}


def upgrade() -> None:
    # MySQL cannot roll DDL back, so a process killed here leaves some of it done.
    inspector = sa.inspect(op.get_bind())
    for table, layout in _TABLES.items():
        columns = dict(column.split(":") for column in layout.split())
        if not inspector.has_table(table):
            op.create_table(
                table, *map(_column, columns, columns.values()), mysql_charset="utf8mb4", mysql_engine="InnoDB"
            )
        indexed = {index["name"] for index in sa.inspect(op.get_bind()).get_indexes(table)}
        for name, kind in columns.items():
            if kind.endswith("^") and f"ix_{table}_{name}" not in indexed:
                op.create_index(f"ix_{table}_{name}", table, [name])


def _column(name: str, kind: str) -> sa.Column[object]:
    flags = {"primary_key": kind.endswith("*"), "nullable": kind.endswith("?")}
    return sa.Column(name, _TYPES[kind.rstrip("*?^")], autoincrement=False, **flags)  # type: ignore[arg-type]
