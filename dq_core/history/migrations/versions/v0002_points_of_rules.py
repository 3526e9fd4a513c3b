"""Gives each rule over time points of its own, and narrows `doubtful` to the series whose rule breached."""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGBLOB

revision = "0002"
down_revision = "0001"

_PACKED = sa.LargeBinary().with_variant(LONGBLOB(), "mysql", "mariadb")
_RUNS_AT_ONCE = 200


def upgrade() -> None:
    # MySQL cannot roll DDL back, so each step must be safe to run again after a kill.
    op.create_table(
        "dq_rules",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("definition", sa.String(32), nullable=False),
        sa.Column("series", sa.String(32), nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("timezone", sa.Text, nullable=False),
        sa.Column("variables", sa.String(32), nullable=False),
        sa.Column("task", sa.String(32), nullable=False),
        sa.Column("first_run", sa.BigInteger, nullable=False),
        sa.Column("last_run", sa.BigInteger, nullable=False),
        sa.Column("last_with_baseline", sa.BigInteger),
        sa.Column("last_accepted", sa.BigInteger),
        sa.Column("last_breach", sa.BigInteger),
        mysql_charset="utf8mb4",
        mysql_engine="InnoDB",
        if_not_exists=True,
    )
    op.create_table(
        "dq_rule_points",
        sa.Column("rule", sa.String(32), primary_key=True),
        sa.Column("base_time", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("value", _PACKED),
        sa.Column("breaches", _PACKED),
        sa.Column("origin", sa.String(8), nullable=False),
        sa.Column("judged", sa.Integer, nullable=False),
        sa.Column("compared", sa.Integer, nullable=False),
        sa.Column("accepted_by", sa.Text),
        sa.Column("accepted_at", sa.BigInteger),
        mysql_charset="utf8mb4",
        mysql_engine="InnoDB",
        if_not_exists=True,
    )
    connection = op.get_bind()
    inspector = sa.inspect(connection)
    indexed = {index["name"] for index in inspector.get_indexes("dq_rules")}
    for column in ("definition", "series"):
        if f"ix_dq_rules_{column}" not in indexed:
            op.create_index(f"ix_dq_rules_{column}", "dq_rules", [column])
    if "spec" not in {column["name"] for column in inspector.get_columns("dq_points")}:
        op.add_column("dq_points", sa.Column("spec", sa.String(32)))
    _mark_breaches(connection)


def _mark_breaches(connection: sa.Connection) -> None:
    """Finds from the stored runs which points breached.

    Format 0001 marked every point of a table on which any check failed.
    """
    series_ids: dict[tuple[str, str], list[str]] = defaultdict(list)
    for key, source, metric in connection.execute(sa.text("SELECT id, source, metric FROM dq_series")):
        series_ids[source, metric].append(key)
    series_of_check: dict[str, str | None] = {}
    breached = set()
    for base_time, check in checks_that_did_not_pass(connection):
        if check["key"] not in series_of_check:
            candidates = series_ids[check["source"], check["metric"][:1000]]
            series_of_check[check["key"]] = next((key for key in candidates if is_on_series(check, key)), None)
        if series := series_of_check[check["key"]]:
            breached.add((series, base_time))
    connection.execute(sa.text("UPDATE dq_points SET doubtful = 0 WHERE doubtful <> 0"))
    if breached:
        connection.execute(
            sa.text("UPDATE dq_points SET doubtful = 1 WHERE series = :series AND base_time = :base_time"),
            [{"series": series, "base_time": base_time} for series, base_time in sorted(breached)],
        )


def checks_that_did_not_pass(connection: sa.Connection) -> Iterator[tuple[int, dict[str, Any]]]:
    query = sa.text(
        "SELECT id, base_time, result FROM dq_runs WHERE status <> 'pass' AND id > :after ORDER BY id LIMIT :most"
    )
    after = ""
    while runs := connection.execute(query, {"after": after, "most": _RUNS_AT_ONCE}).all():
        after = runs[-1].id
        for run in runs:
            # One damaged run must not keep the whole store from opening.
            with suppress(zlib.error, ValueError):
                for check in json.loads(zlib.decompress(run.result))["checks"]:
                    if check["status"] in ("warn", "fail") and not check["reason"]:
                        yield run.base_time, check


def is_on_series(check: dict[str, Any], series: str) -> bool:
    """Whether a stored check belongs to this series. A check's key is a digest of its series and its rule."""
    text = json.dumps([series, check["identity"] or check["assertion"]], sort_keys=True)
    return bool(hashlib.sha256(text.encode()).hexdigest()[:32] == check["key"])
