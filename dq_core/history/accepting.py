"""Records that a person takes what a rule found as the new normal."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from dq_core.evaluate.points import Acceptance
from dq_core.history import tables

_RULE, _POINT = tables.rules.c, tables.rule_points.c


class StoredRule(NamedTuple):
    id: str
    series: str
    name: str
    table: str
    timezone: str


def rules_with_ids(connection: sa.Connection, prefixes: Iterable[str]) -> list[StoredRule]:
    query = sa.select(_RULE.id, _RULE.series, _RULE.name, tables.series.c.table_name, _RULE.timezone)
    query = query.join_from(tables.rules, tables.series, _RULE.series == tables.series.c.id)
    found = (connection.execute(query.where(_RULE.id.startswith(prefix))) for prefix in dict.fromkeys(prefixes))
    return [StoredRule(*row) for rows in found for row in rows]


def accept(connection: sa.Connection, rule: StoredRule, start: int, end: int, acceptance: Acceptance) -> bool:
    """Accepts the rule's points between two Unix times, and says whether it has any."""
    within = (_POINT.rule == rule.id, _POINT.base_time.between(start, end), _POINT.value.is_not(None))
    points = connection.execute(sa.select(_POINT.base_time, _POINT.value).where(*within)).all()
    if not points:
        return False
    accepted = {"accepted_by": acceptance.by, "accepted_at": acceptance.at, "judged": 1}
    connection.execute(tables.rule_points.update().where(*within, _POINT.accepted_at.is_(None)).values(accepted))
    last = max(point.base_time for point in points)
    older = _RULE.last_accepted.is_(None) | (_RULE.last_accepted < last)
    connection.execute(tables.rules.update().where(_RULE.id == rule.id, older).values(last_accepted=last))
    # So that the rule still finds them sound after its threshold is edited.
    shared = tables.points.c
    for point in points:
        same = (shared.series == rule.series, shared.base_time == point.base_time, shared.value == point.value)
        connection.execute(tables.points.update().where(*same, shared.doubtful == 1).values(doubtful=0))
    return True


def nearest_runs(connection: sa.Connection, rule: str, second: int) -> list[int]:
    """The base times of the rule's runs just before and just after a Unix time."""
    runs = (_POINT.rule == rule, _POINT.origin == "run")
    before = connection.scalar(sa.select(sa.func.max(_POINT.base_time)).where(*runs, _POINT.base_time < second))
    after = connection.scalar(sa.select(sa.func.min(_POINT.base_time)).where(*runs, _POINT.base_time > second))
    return [each for each in (before, after) if each is not None]


def acceptances(connection: sa.Connection, series: str, start: int) -> dict[int, Acceptance]:
    """Reads who accepted each point of this series, for any rule. The keys are base times, from `start` on."""
    query = sa.select(_POINT.base_time, _POINT.accepted_by, _POINT.accepted_at)
    query = query.join_from(tables.rules, tables.rule_points, _RULE.id == _POINT.rule)
    rows = connection.execute(
        query.where(_RULE.series == series, _POINT.base_time >= start, _POINT.accepted_at.is_not(None))
    )
    return {second: Acceptance(by, at) for second, by, at in rows}


def acceptance_of(connection: sa.Connection, rule: str, second: int) -> Acceptance | None:
    """Who accepted the rule's point at a Unix time, if anyone has."""
    query = sa.select(_POINT.accepted_by, _POINT.accepted_at).where(_POINT.accepted_at.is_not(None))
    row = connection.execute(query.where(_POINT.rule == rule, _POINT.base_time == second)).first()
    return Acceptance(*row) if row else None
