"""Reads and writes what each rule over time keeps for itself: its points, and when it has run."""

from dataclasses import asdict, fields, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from dq_core.compile.checks import BoundCheck
from dq_core.evaluate.needs import needs_older_points, reach
from dq_core.evaluate.points import Acceptance, Point, Points
from dq_core.evaluate.policy import Usage
from dq_core.evaluate.rule_history import RuleHistory
from dq_core.history import points as series_points
from dq_core.history import tables
from dq_core.history.accepting import acceptances
from dq_core.history.database import upsert
from dq_core.history.packing import pack_breaches, pack_point, unpack_breaches, unpack_point
from dq_core.history.series import RuleKey

_RULE, _POINT = tables.rules.c, tables.rule_points.c
_USAGE = [_RULE[each.name] for each in fields(Usage)]
# How many times further back each read goes, while the points so far give no baseline.
_WIDENING = 4


def read_history(
    connection: sa.Connection, key: RuleKey, first: BoundCheck, last_base: datetime, unused: Usage
) -> RuleHistory:
    """Reads what is needed to judge from the base time of `first` to `last_base`. `unused` is for a new rule."""
    rows = connection.execute(sa.select(_RULE.id, *_USAGE).where(_RULE.definition == key.definition))
    usages = {rule: Usage(*rest) for rule, *rest in rows}
    stored = usages.pop(key.id, None)
    usage = replace(stored, task=unused.task) if stored else unused
    history = RuleHistory(usage, others=list(usages.values()), has_run=stored is not None)
    rule, now = first.check.rule, int(first.base.timestamp())
    distance, end = reach(rule, first.base), int(last_base.timestamp())
    shared: Points = {}
    while True:
        start = now - distance
        history.points |= _read_points(connection, key.id, start, end)
        if not history.has_run:
            shared |= _points_of_series(connection, key, start, min(end, int(last_base.timestamp()) - 1))
            history.start_from(shared)
        if not needs_older_points(rule, history.timeline(first), start):
            return history
        if not _has_points_before(connection, key, start, shared=not history.has_run):
            return history
        distance, end = distance * _WIDENING, start - 1


def _points_of_series(connection: sa.Connection, key: RuleKey, start: int, end: int) -> Points:
    """What all rules have stored. A point at which one of them did not pass is not yet judged."""
    accepted = acceptances(connection, key.series.id, start)
    return {
        second: Point(
            stored.value,
            accepted=accepted.get(second),
            origin="stored" if stored.spec in (key.spec, None) else "borrowed",
            judged=not stored.doubtful,
        )
        for second, stored in series_points.read_points(connection, key.series.id, start, end).items()
    }


def _read_points(connection: sa.Connection, rule: str, start: int, end: int) -> Points:
    query = sa.select(tables.rule_points).where(_POINT.rule == rule, _POINT.base_time.between(start, end))
    return {row.base_time: _point(row) for row in connection.execute(query)}


def _point(row: sa.Row[Any]) -> Point:
    breaches, excused = unpack_breaches(row.breaches)
    accepted = None if row.accepted_at is None else Acceptance(row.accepted_by, row.accepted_at)
    return Point(unpack_point(row.value), breaches, excused, accepted, row.origin, bool(row.judged), bool(row.compared))


def _has_points_before(connection: sa.Connection, key: RuleKey, second: int, *, shared: bool) -> bool:
    firsts = [connection.scalar(sa.select(sa.func.min(_POINT.base_time)).where(_POINT.rule == key.id))]
    if shared:
        firsts.append(series_points.first_base_time(connection, key.series.id))
    return any(first is not None and first < second for first in firsts)


def has_later_run(connection: sa.Connection, rule: str, second: int, until: int) -> bool:
    later = (_POINT.rule == rule, _POINT.origin == "run", series_points.is_later(_POINT.base_time, second, until))
    return connection.scalar(sa.select(_POINT.base_time).where(*later).limit(1)) is not None


def write_history(connection: sa.Connection, key: RuleKey, name: str, history: RuleHistory) -> None:
    if history.has_run:
        # Read again, since another run of the rule may have ended meanwhile.
        stored = connection.execute(sa.select(*_USAGE).where(_RULE.id == key.id)).first()
        usage = Usage(*stored).joined(history.usage) if stored else history.usage
        row = {"id": key.id, "definition": key.definition, "series": key.series.id, "name": name}
        upsert(connection, tables.rules, [row | asdict(usage)])
    own = _POINT.rule == key.id
    if history.undermined:
        later = (_POINT.base_time > min(history.undermined), _POINT.value.is_not(None), _POINT.accepted_at.is_(None))
        connection.execute(tables.rule_points.update().where(own, *later).values(judged=0))
    if not history.changed:
        return
    written = _POINT.base_time.between(min(history.changed), max(history.changed))
    runs = set(connection.scalars(sa.select(_POINT.base_time).where(own, written, _POINT.origin == "run")))
    points = {second: history.points[second] for second in history.changed}
    # A run that has ended meanwhile knows its base time better than a baseline that this one measured.
    rows = [
        _row(key.id, second, point) for second, point in points.items() if point.origin == "run" or second not in runs
    ]
    upsert(connection, tables.rule_points, rows)


def _row(rule: str, second: int, point: Point) -> dict[str, object]:
    return {
        "rule": rule,
        "base_time": second,
        "value": pack_point(point.value),
        "breaches": pack_breaches(point.breaches, point.excused),
        "origin": point.origin,
        "judged": int(point.judged),
        "compared": int(point.compared),
        "accepted_by": point.accepted.by if point.accepted else None,
        "accepted_at": point.accepted.at if point.accepted else None,
    }
