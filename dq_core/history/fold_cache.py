"""Keeps a fold's state, so that a run folds only its latest points. Deleting it changes no verdict."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import sqlalchemy as sa

from dq_core.baselines.clock import Clock
from dq_core.baselines.fold import Fold
from dq_core.baselines.groups import GroupState, NewLevel, OldLevel
from dq_core.baselines.past import Past, PastValue
from dq_core.baselines.points import SchemaColumn
from dq_core.errors import or_error
from dq_core.history import tables
from dq_core.history.database import upsert
from dq_core.history.packing import pack, unpack
from dq_core.history.series import digest
from dq_core.timevars.expressions import DAY

# Raise it with any change to what a fold keeps, or to what it finds good.
_VERSION = 1
_WEEK = 7 * DAY
# One state is kept for each of so many weeks, so that a rerun of a recent day is quick too.
_WEEKS_KEPT = 5
_CACHE = tables.fold_cache.c


class CachedFold(NamedTuple):
    # The state is that of the points before this Unix time.
    base_time: int
    inputs: str
    state: bytes


def cached(fold: Fold, base_time: int) -> CachedFold:
    """The state of a fold that has had all the points before `base_time`."""
    groups = [
        [
            key,
            _past_to_json(group.past),
            [group.is_failing, group.is_first, group.is_established],
            group.new_level,
            [[_past_to_json(old.past), old.until, old.new_level] for old in group.old_levels],
        ]
        for key, group in fold.groups.items()
    ]
    return CachedFold(base_time, _inputs(fold), pack([fold.day, groups]))


def restore(connection: sa.Connection, rule: str, fold: Fold, not_after: int) -> int | None:
    """Gives a new fold the latest cached state, and returns the Unix time from which it needs points."""
    wanted = (_CACHE.rule == rule, _CACHE.base_time <= not_after, _CACHE.inputs == _inputs(fold))
    query = sa.select(_CACHE.base_time, _CACHE.state).where(*wanted).order_by(_CACHE.base_time.desc())
    row = connection.execute(query.limit(1)).first()
    state = or_error(unpack, row.state) if row else None
    # A damaged state is folded anew.
    if not (row and isinstance(state, list)):
        return None
    fold.day, groups = state
    for key, past, (is_failing, is_first, is_established), new_level, old_levels in groups:
        fold.groups[tuple(key)] = GroupState(
            _past_from_json(past, fold.clock),
            is_failing,
            is_first,
            is_established,
            _level_from_json(new_level),
            [
                OldLevel(_past_from_json(old, fold.clock), until, _level_from_json(level))
                for old, until, level in old_levels
            ],
        )
    return int(row.base_time)


def save(connection: sa.Connection, rule: str, state: CachedFold) -> None:
    this_week = _CACHE.base_time.between(state.base_time // _WEEK * _WEEK, state.base_time)
    is_old = _CACHE.base_time < state.base_time - _WEEKS_KEPT * _WEEK
    connection.execute(tables.fold_cache.delete().where(_CACHE.rule == rule, this_week | is_old))
    upsert(connection, tables.fold_cache, [state._asdict() | {"rule": rule}])


def _inputs(fold: Fold) -> str:
    """A digest of what a fold depends on, beside its rule's id and its facts."""
    bound_check = fold.comparison.bound_check
    calendar = bound_check.check.calendar
    return digest([_VERSION, fold.start, str(bound_check.base.tzinfo), calendar and calendar.edition])


def _level_from_json(level: list[Any] | None) -> NewLevel | None:
    return NewLevel(*level) if level else None


def _past_to_json(past: Past) -> list[object]:
    return [[entry.time.second, _value_to_json(entry.value), entry.grade, entry.is_measured] for entry in past]


def _past_from_json(entries: list[Any], clock: Clock) -> Past:
    return Past(PastValue(clock.at(second), _value_from_json(value), *rest) for second, value, *rest in entries)


def _value_to_json(value: object) -> object:
    if isinstance(value, Mapping):
        return {"counts": list(value.items())}
    return str(value) if isinstance(value, Fraction) else value


def _value_from_json(value: Any) -> object:
    if isinstance(value, dict):
        return dict(value["counts"])
    if isinstance(value, list):
        return tuple(SchemaColumn(*column) for column in value)
    return Fraction(value) if isinstance(value, str) else value
