"""Reads and writes what the store knows of a rule over time: its starts, and its verdicts."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from dq_core.baselines.clock import FOR_EVER
from dq_core.baselines.needs import Known
from dq_core.baselines.points import NewVerdict
from dq_core.baselines.starts import TRUSTED_SECONDS, Failure, PastRule, PastVerdict, Start, start_at
from dq_core.history import tables
from dq_core.history.database import chunks, upsert
from dq_core.history.packing import pack, unpack
from dq_core.history.points import drop_cached_folds
from dq_core.history.series import RuleKey

_RULE, _POINT, _START, _VERDICT = tables.rules.c, tables.points.c, tables.starts.c, tables.verdicts.c
_ACCEPTANCE = tables.acceptances.c


def read_starts(connection: sa.Connection, key: RuleKey) -> list[Start]:
    """The rule's starts, oldest first. It has none until `begin` has been called for it."""
    query = sa.select(tables.starts).join(tables.rules, _RULE.id == _START.rule)
    return sorted(map(_start, connection.execute(query.where(_RULE.id == key.id, _RULE.spec == key.spec))))


def _start(row: sa.Row[Any]) -> Start:
    return Start(row.first_run, row.judged_from, [Failure(*each) for each in unpack(row.failures)])


def begin(connection: sa.Connection, key: RuleKey, name: str, first_run: int, reach: int) -> None:
    """Gives a rule a start that is not after `first_run`. Its baselines lie up to `reach` seconds back."""
    query = sa.select(tables.rules).where((_RULE.topic == key.topic) | (_RULE.series == key.series.id))
    on_topic = connection.execute(query).all()
    alike = [rule for rule in on_topic if rule.series == key.series.id or rule.meaning == key.meaning]
    row = vars(key) | {"series": key.series.id, "name": name, "timezone": key.series.timezone}
    now = time.time_ns()
    upsert(connection, tables.series, [vars(key.series)], replace=False)
    upsert(connection, tables.rules, [row | {"revision": 0, "first_seen": now, "last_seen": now}], replace=False)
    # This also locks the rule, so that runs which begin together take turns.
    connection.execute(tables.rules.update().where(_RULE.id == key.id).values(row))
    starts = read_starts(connection, key)
    if not starts or first_run < starts[0].first_run:
        # Runs that are launched together may begin in any order. The earliest is the first.
        if not connection.scalar(sa.select(_VERDICT.rule).where(_VERDICT.rule == key.id).limit(1)):
            connection.execute(tables.starts.delete().where(_START.rule == key.id))
        verdicts, failures = _past_of(connection, alike, first_run)
        recent = (each.rule.spec for each in verdicts if each.second >= first_run - TRUSTED_SECONDS)
        if key.spec not in recent and len(on_topic) > len(alike):
            # Its filter, its groups or its source may have been edited.
            verdicts, failures = _past_of(connection, on_topic, first_run)
        starts.insert(0, start := start_at(first_run, reach, verdicts, failures))
        upsert(connection, tables.starts, [start._asdict() | {"rule": key.id, "failures": pack(start.failures)}])
    oldest = starts[0].oldest_point(reach)
    if stored := next((rule for rule in alike if rule.id == key.id and rule.spec != key.spec), None):
        # Format 0003 did not record a rule's spec, so the migration has kept its facts under another key.
        _copy_points(connection, key, oldest, [(stored.series, stored.spec)])
        _move_acceptances(connection, key, stored.spec)
    elif not any((rule.series, rule.spec) == (key.series.id, key.spec) for rule in alike):
        _copy_points(connection, key, oldest, [(rule.series, rule.spec) for rule in alike], from_any_spec=True)


def _past_of(
    connection: sa.Connection, rules: Sequence[sa.Row[Any]], until: int
) -> tuple[list[PastVerdict], list[Failure]]:
    """These rules' verdicts up to a base time, with their acceptances and the failures that they began after."""
    by_id = {rule.id: PastRule(rule.id, rule.spec, rule.first_seen, rule.last_seen) for rule in rules}
    verdicts: list[PastVerdict] = []
    failures: list[Failure] = []
    for chunk in chunks(by_id):
        query = sa.select(tables.verdicts).where(_VERDICT.rule.in_(chunk), _VERDICT.base_time <= until)
        verdicts += (PastVerdict(row.base_time, by_id[row.rule], bool(row.failed)) for row in connection.execute(query))
        query = sa.select(tables.starts).where(_START.rule.in_(chunk), _START.first_run <= until)
        for start in map(_start, connection.execute(query)):
            failures += (each._replace(end=min(each.end, start.first_run)) for each in start.failures)
        own = sa.and_(_RULE.series == _ACCEPTANCE.series, _RULE.spec == _ACCEPTANCE.spec)
        accepted = sa.select(_ACCEPTANCE.base_time, _ACCEPTANCE.accepted_by).join(tables.rules, own)
        rows = connection.execute(accepted.where(_RULE.id.in_(chunk), _ACCEPTANCE.base_time < until))
        failures += (Failure(second, second, by) for second, by in rows)
    return verdicts, failures


def distrust_since(connection: sa.Connection, series: str, spec: str, second: int) -> None:
    """Makes the rules that may have passed by a withdrawn acceptance judge its base time, and all that came later."""
    own = sa.select(_RULE.id, _RULE.topic).where(_RULE.series == series, _RULE.spec == spec)
    topics = {row.id: row.topic for row in connection.execute(own)}
    later = sa.select(tables.starts).join(tables.rules, _RULE.id == _START.rule)
    rows = connection.execute(later.where(_RULE.topic.in_(topics.values()), _START.first_run > second))
    # A rule that began after an edit has taken the acceptance over.
    rules = {*topics, *(row.rule for row in rows if _start(row).accepted_by(second))}
    since = (_VERDICT.rule.in_(rules), _VERDICT.base_time >= second)
    connection.execute(tables.verdicts.update().where(*since).values(failed=1))
    trusting = (_START.rule.in_(rules), _START.judged_from > second)
    connection.execute(tables.starts.update().where(*trusting).values(judged_from=second))


def _copy_points(
    connection: sa.Connection,
    key: RuleKey,
    oldest: int,
    owners: Sequence[tuple[str, str]],
    *,
    from_any_spec: bool = False,
) -> None:
    """Gives a spec a copy of the points that it lacks. Those of `owners`, each a series and a spec, come first."""
    series = {key.series.id, *(series for series, _ in owners)}
    query = sa.select(tables.points).where(_POINT.series.in_(series), _POINT.base_time >= oldest)

    def rank(row: sa.Row[Any]) -> tuple[bool, ...]:
        return (row.series, row.spec) in owners, not row.is_measured

    rows = [
        {**row._mapping, "series": key.series.id, "spec": key.spec}
        for row in sorted(connection.execute(query.where(_POINT.value.is_not(None))), key=rank)
        if (row.series, row.spec) in owners or (from_any_spec and row.series == key.series.id)
    ]
    drop_cached_folds(connection, {(key.series.id, key.spec): oldest})
    upsert(connection, tables.points, rows, replace=False)


def _move_acceptances(connection: sa.Connection, key: RuleKey, spec: str) -> None:
    own = (_ACCEPTANCE.series == key.series.id, _ACCEPTANCE.spec == spec)
    rows = connection.execute(sa.select(tables.acceptances).where(*own)).mappings()
    upsert(connection, tables.acceptances, [{**row, "spec": key.spec} for row in rows], replace=False)
    connection.execute(tables.acceptances.delete().where(*own))


def read_known(connection: sa.Connection, key: RuleKey, start: int, end: int) -> dict[int, Known]:
    """Which points the rule's spec has between two Unix times, without their values."""
    query = sa.select(_POINT.base_time, _POINT.value.is_(None), _POINT.is_measured)
    wanted = (_POINT.series == key.series.id, _POINT.base_time.between(start, end), _POINT.spec == key.spec)
    rows = connection.execute(query.where(*wanted))
    return {second: Known(bool(is_empty), bool(is_measured)) for second, is_empty, is_measured in rows}


def last_verdict_before(connection: sa.Connection, key: RuleKey, second: int) -> int | None:
    """The base time of the rule's latest verdict before a Unix time."""
    earlier = (_VERDICT.rule == key.id, _VERDICT.base_time < second)
    found: int | None = connection.scalar(sa.select(sa.func.max(_VERDICT.base_time)).where(*earlier))
    return found


def has_waited(connection: sa.Connection, key: RuleKey, since: int, now: int) -> bool:
    """Whether the rule ran before `since`, and has had no baseline from then until `now`, with any variables."""
    runs = sa.select(_VERDICT.base_time).join(tables.rules, _RULE.id == _VERDICT.rule)
    runs = runs.where(_RULE.definition == key.definition, _VERDICT.base_time < now).order_by(_VERDICT.base_time.desc())
    before = connection.scalar(runs.where(_VERDICT.base_time < since).limit(1))
    had_baseline = runs.where(_VERDICT.base_time >= (before or FOR_EVER), _VERDICT.is_waiting == 0)
    return before is not None and connection.scalar(had_baseline.limit(1)) is None


def note_run(connection: sa.Connection, key: RuleKey) -> int:
    """Records that the rule has run, which locks its row, and returns its revision."""
    connection.execute(tables.rules.update().where(_RULE.id == key.id).values(last_seen=time.time_ns()))
    return revision_of(connection, key)


def revision_of(connection: sa.Connection, key: RuleKey) -> int:
    return int(connection.scalar(sa.select(_RULE.revision).where(_RULE.id == key.id)) or 0)


def write_verdicts(connection: sa.Connection, key: RuleKey, verdicts: Mapping[int, NewVerdict]) -> None:
    rows = [
        {"rule": key.id, "base_time": second, "failed": int(failed), "is_waiting": int(is_waiting)}
        for second, (failed, is_waiting) in verdicts.items()
    ]
    upsert(connection, tables.verdicts, rows)


def failed_times(connection: sa.Connection, series: str, start: int) -> set[int]:
    """The base times, from `start` on, at which some rule over time on this series did not pass."""
    query = sa.select(_VERDICT.base_time).join(tables.rules, _RULE.id == _VERDICT.rule)
    return set(
        connection.scalars(query.where(_RULE.series == series, _VERDICT.base_time >= start, _VERDICT.failed == 1))
    )
