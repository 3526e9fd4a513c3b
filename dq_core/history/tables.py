"""The store's tables. They change only by a migration, which a test compares with them."""

import sqlalchemy as sa

REVISION = "0003"
VERSION_TABLE = "dq_alembic_version"

metadata = sa.MetaData()

_KEY = sa.String(32)
_STATUS = sa.String(8)
# Compressed JSON. On MySQL the migrations make it a LONGBLOB. Saying so here would load that dialect for every run.
_PACKED = sa.LargeBinary()


def _table(name: str, *parts: sa.schema.SchemaItem) -> sa.Table:
    return sa.Table(name, metadata, *parts)


def _second(name: str, *, primary_key: bool = False, index: bool = False) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, primary_key=primary_key, index=index, autoincrement=False)


series = _table(
    "dq_series",
    sa.Column("id", _KEY, primary_key=True),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("table_name", sa.Text, nullable=False),
    sa.Column("metric", sa.Text, nullable=False),
    sa.Column("filter", sa.Text, nullable=False),
    sa.Column("timezone", sa.Text, nullable=False),
)

points = _table(
    "dq_points",
    sa.Column("series", _KEY, primary_key=True),
    _second("base_time", primary_key=True),
    # NULL marks a window that was empty.
    sa.Column("value", _PACKED),
    # 1 where a rule on this series breached its threshold. A new rule judges such a point before it trusts it.
    sa.Column("doubtful", sa.Integer, nullable=False),
    # The key of the spec that stored it. NULL lets any spec's run replace it.
    sa.Column("spec", _KEY),
)

# A row for each rule over time and series. history/series.py and evaluate/policy.py explain the columns.
rules = _table(
    "dq_rules",
    sa.Column("id", _KEY, primary_key=True),
    sa.Column("definition", _KEY, nullable=False, index=True),
    sa.Column("series", _KEY, nullable=False, index=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("timezone", sa.Text, nullable=False),
    sa.Column("variables", _KEY, nullable=False),
    sa.Column("task", _KEY, nullable=False),
    _second("first_run"),
    _second("last_run"),
    sa.Column("last_with_baseline", sa.BigInteger),
    sa.Column("last_accepted", sa.BigInteger),
    sa.Column("last_breach", sa.BigInteger),
)

# Each such rule's own points. evaluate/points.py explains the columns.
rule_points = _table(
    "dq_rule_points",
    sa.Column("rule", _KEY, primary_key=True),
    _second("base_time", primary_key=True),
    sa.Column("value", _PACKED),
    sa.Column("breaches", _PACKED),
    sa.Column("origin", sa.String(8), nullable=False),
    sa.Column("judged", sa.Integer, nullable=False),
    sa.Column("compared", sa.Integer, nullable=False),
    sa.Column("accepted_by", sa.Text),
    sa.Column("accepted_at", sa.BigInteger),
)

runs = _table(
    "dq_runs",
    sa.Column("id", _KEY, primary_key=True),
    # A digest of the four columns that name a task instance.
    sa.Column("task_key", _KEY, nullable=False, index=True),
    sa.Column("dag_id", sa.String(250)),
    sa.Column("run_id", sa.String(250)),
    sa.Column("task_id", sa.String(250)),
    sa.Column("map_index", sa.Integer, nullable=False),
    sa.Column("try_number", sa.Integer, nullable=False),
    _second("base_time"),
    _second("finished_at", index=True),
    sa.Column("status", _STATUS, nullable=False),
    sa.Column("result", _PACKED, nullable=False),
)

offending_rows = _table(
    "dq_offending_rows",
    sa.Column("run", _KEY, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    _second("expires_at", index=True),
    sa.Column("content", _PACKED, nullable=False),
)

# A monitor is one table as one task checks it. Its row holds the run with the latest base time.
monitors = _table(
    "dq_monitors",
    sa.Column("id", _KEY, primary_key=True),
    sa.Column("dag_id", sa.String(250)),
    sa.Column("task_id", sa.String(250)),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("table_name", sa.Text, nullable=False),
    _second("base_time"),
    sa.Column("run", _KEY, nullable=False),
    sa.Column("status", _STATUS, nullable=False),
    sa.Column("summary", sa.Text, nullable=False),
    # The business zone, which says on which day of the calendar a base time falls.
    sa.Column("timezone", sa.Text, nullable=False),
    # Its rules' owners and tags, one on each line.
    sa.Column("labels", sa.Text),
    # 1 if a check on this table failed the task.
    sa.Column("blocked", sa.Integer),
)

# The latest run of each monitor and base time.
calendar = _table(
    "dq_calendar",
    sa.Column("monitor", _KEY, primary_key=True),
    _second("base_time", primary_key=True),
    sa.Column("run", _KEY, nullable=False, index=True),
    sa.Column("status", _STATUS, nullable=False),
    # A digest of the rendered table and filters. Two runs with the same one checked the same rows.
    sa.Column("slice_key", _KEY),
    # 1 if the base time is that of a run which a person triggered.
    sa.Column("was_manual", sa.Integer),
)

# The latest outcome of each check and base time, for charts. Numbers are decimal text, "inf" or "-inf".
outcomes = _table(
    "dq_outcomes",
    sa.Column("check_key", _KEY, primary_key=True),
    _second("base_time", primary_key=True),
    sa.Column("run", _KEY, nullable=False, index=True),
    sa.Column("status", _STATUS, nullable=False),
    *(sa.Column(name, sa.Text) for name in ("value", "measured", "expected", "low", "high")),
)

# For each task and notified connection: its open incidents and unsent alerts. alerts/outbox.py explains the state.
alerts = _table(
    "dq_alerts",
    sa.Column("id", _KEY, primary_key=True),
    sa.Column("state", _PACKED, nullable=False),
)
