"""Stores only facts for rules over time: each spec's points and acceptances, and each rule's starts and verdicts."""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGBLOB

from dq_core.history.migrations.versions.v0002_points_of_rules import checks_that_did_not_pass, is_on_series

revision = "0004"
down_revision = "0003"

_PACKED = sa.LargeBinary().with_variant(LONGBLOB(), "mysql", "mariadb")
_KEY = sa.String(32)
_FOR_EVER = 2**62
_TRUSTED_SECONDS = 84 * 86_400
# In the order in which they are dropped.
_OLD_TABLES = ("dq_rule_points", "dq_rules", "dq_points")


def upgrade() -> None:
    # MySQL cannot roll DDL back, so each step must be safe to run again after a kill.
    connection = op.get_bind()
    _create_tables(connection)
    present = [name for name in _OLD_TABLES if sa.inspect(connection).has_table(name)]
    # The first DROP commits the copy, so that is complete once a table is gone.
    if len(present) == len(_OLD_TABLES):
        _copy_points(connection)
        _copy_rules(connection)
        _copy_failures_of_format_0001(connection)
    for name in present:
        op.drop_table(name)


def _create_tables(connection: sa.Connection) -> None:
    def key(name: str) -> sa.Column[Any]:
        kind = sa.BigInteger if name in ("base_time", "first_run") else _KEY
        return sa.Column(name, kind, primary_key=True, autoincrement=False)

    def create(table: str, keys: Sequence[str], **columns: Any) -> None:
        others = (
            sa.Column(each, kind, nullable=(table, each) == ("dq_series_points", "value"))
            for each, kind in columns.items()
        )
        op.create_table(
            table, *map(key, keys), *others, mysql_charset="utf8mb4", mysql_engine="InnoDB", if_not_exists=True
        )

    of_a_point = ("series", "base_time", "spec")
    create("dq_series_points", of_a_point, value=_PACKED, is_measured=sa.Integer)
    create("dq_acceptances", of_a_point, value=_PACKED, accepted_by=sa.Text, accepted_at=sa.BigInteger)
    keys = dict.fromkeys(("series", "spec", "definition", "meaning", "topic"), _KEY)
    numbers = dict.fromkeys(("revision", "first_seen", "last_seen"), sa.BigInteger)
    create("dq_rules_over_time", ["id"], **keys, name=sa.Text, timezone=sa.Text, **numbers)
    create("dq_starts", ["rule", "first_run"], judged_from=sa.BigInteger, failures=_PACKED)
    create("dq_verdicts", ["rule", "base_time"], failed=sa.Integer, is_waiting=sa.Integer)
    create("dq_fold_cache", ["rule", "base_time"], inputs=_KEY, state=_PACKED)
    indexed = {index["name"] for index in sa.inspect(connection).get_indexes("dq_rules_over_time")}
    for column in ("series", "definition", "topic"):
        if f"ix_dq_rules_over_time_{column}" not in indexed:
            op.create_index(f"ix_dq_rules_over_time_{column}", "dq_rules_over_time", [column])


def _copy_points(connection: sa.Connection) -> None:
    """Format 0003 did not record a rule's spec, so its points and acceptances go under its own id.

    The rule's next run moves them to its spec.
    """
    of_rules = "FROM dq_rule_points p JOIN dq_rules r ON r.id = p.rule"
    for statement in (
        "INSERT INTO dq_series_points (series, base_time, spec, value, is_measured) "
        "SELECT series, base_time, COALESCE(spec, ''), value, 0 FROM dq_points",
        "INSERT INTO dq_series_points (series, base_time, spec, value, is_measured) "
        f"SELECT r.series, p.base_time, r.id, p.value, CASE WHEN p.origin = 'measured' THEN 1 ELSE 0 END {of_rules}",
        "INSERT INTO dq_acceptances (series, base_time, spec, value, accepted_by, accepted_at) "
        f"SELECT r.series, p.base_time, r.id, p.value, p.accepted_by, p.accepted_at {of_rules} "
        "WHERE p.accepted_at IS NOT NULL AND p.value IS NOT NULL",
    ):
        connection.execute(sa.text(statement))


def _copy_rules(connection: sa.Connection) -> None:
    """Each rule starts again after its last run, and so judges again only the points that it had found bad."""
    rules = "SELECT r.*, s.table_name, s.metric FROM dq_rules r JOIN dq_series s ON s.id = r.series"
    points = sa.text(
        "SELECT base_time, breaches, accepted_at, judged, compared, origin FROM dq_rule_points "
        "WHERE rule = :rule AND value IS NOT NULL ORDER BY base_time"
    )
    for rule in connection.execute(sa.text(rules)).all():
        own = connection.execute(points, {"rule": rule.id}).all()
        failed = {point.base_time: _is_bad(point) for point in own}
        waiting = {p.base_time for p in own if p.origin == "run" and not p.compared and p.accepted_at is None}
        _insert_rule(connection, rule._asdict(), failed, waiting)
        first_run = rule.last_run + 1
        failures = [span for span in _spans(failed) if span[1] > first_run - _TRUSTED_SECONDS]
        start = {"rule": rule.id, "first_run": first_run, "judged_from": first_run}
        _insert(connection, "dq_starts", [start | {"failures": zlib.compress(json.dumps(failures).encode())}])


def _is_bad(point: sa.Row[Any]) -> bool:
    if point.accepted_at is not None:
        return False
    try:
        return not point.judged or bool(point.breaches and json.loads(zlib.decompress(point.breaches))["breaches"])
    except (zlib.error, ValueError):
        # One damaged point must not keep the whole store from opening.
        return True


def _spans(failed: dict[int, bool]) -> list[list[int]]:
    spans: list[list[int]] = []
    for second, is_bad in failed.items():
        is_open = bool(spans) and spans[-1][1] == _FOR_EVER
        if is_bad and not is_open:
            spans.append([second, _FOR_EVER])
        elif is_open and not is_bad:
            spans[-1][1] = second
    return spans


def _copy_failures_of_format_0001(connection: sa.Connection) -> None:
    """Format 0001 knew no rules. A series on which one had failed gets a rule that stands for it."""
    query = (
        "SELECT * FROM dq_series WHERE id IN (SELECT series FROM dq_points WHERE doubtful = 1 AND spec IS NULL) "
        "AND id NOT IN (SELECT series FROM dq_rules)"
    )
    doubted = defaultdict(list)
    for series in connection.execute(sa.text(query)):
        doubted[series.source, series.metric].append(series)
    failed_series = {}
    for _, check in checks_that_did_not_pass(connection) if doubted else ():
        if check["details"].keys() & {"baselines", "band", "changes"}:
            for series in doubted[check["source"], check["metric"][:1000]]:
                if is_on_series(check, series.id):
                    failed_series[series.id] = series._asdict() | {"name": check["name"]}
    points = sa.text("SELECT base_time, doubtful FROM dq_points WHERE series = :series AND value IS NOT NULL")
    for key, series_row in failed_series.items():
        failed = {second: bool(doubtful) for second, doubtful in connection.execute(points, {"series": key})}
        runs = {"first_run": min(failed), "last_run": max(failed)}
        _insert_rule(connection, series_row | {"series": key, "definition": key} | runs, failed, set(), spec="")


def _insert_rule(
    connection: sa.Connection, rule: dict[str, Any], failed: dict[int, bool], waiting: set[int], spec: str | None = None
) -> None:
    topic = json.dumps([rule["table_name"].lower().rpartition(".")[2], rule["metric"].lower().partition(" by ")[0]])
    row = {name: rule[name] for name in ("id", "series", "definition", "name", "timezone")}
    row |= {"spec": rule["id"] if spec is None else spec, "meaning": rule["series"], "revision": 0}
    # The clock was not recorded, and base times are near it.
    row |= {"first_seen": rule["first_run"] * 10**9, "last_seen": rule["last_run"] * 10**9 + 1}
    _insert(connection, "dq_rules_over_time", [row | {"topic": hashlib.sha256(topic.encode()).hexdigest()[:32]}])
    verdicts = [
        {"rule": rule["id"], "base_time": second, "failed": int(is_bad), "is_waiting": int(second in waiting)}
        for second, is_bad in failed.items()
    ]
    _insert(connection, "dq_verdicts", verdicts)


def _insert(connection: sa.Connection, table: str, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(sa.table(table, *map(sa.column, rows[0])).insert(), rows)
