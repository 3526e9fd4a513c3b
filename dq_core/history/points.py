"""Reads and writes a series' points, which all specs share. Every read is a range of the primary key."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from dq_core.evaluate.points import PointValue
from dq_core.history import tables
from dq_core.history.database import chunks, upsert
from dq_core.history.packing import pack_point, unpack_point
from dq_core.history.series import Series, SeriesPoint

_POINT = tables.points.c


class Stored(NamedTuple):
    value: PointValue
    doubtful: bool
    spec: str | None


def read_points(connection: sa.Connection, series: str, start: int, end: int) -> dict[int, Stored]:
    """Reads the points between two Unix times, both included."""
    wanted = (_POINT.series == series, _POINT.base_time.between(start, end))
    return _stored(connection.execute(sa.select(tables.points).where(*wanted)))


def last_points(connection: sa.Connection, series: str, most: int) -> dict[int, Stored]:
    own = sa.select(tables.points).where(_POINT.series == series)
    return _stored(reversed(connection.execute(own.order_by(_POINT.base_time.desc()).limit(most)).all()))


def _stored(rows: Iterable[sa.Row[Any]]) -> dict[int, Stored]:
    return {row.base_time: Stored(unpack_point(row.value), bool(row.doubtful), row.spec) for row in rows}


def first_base_time(connection: sa.Connection, series: str) -> int | None:
    first: int | None = connection.scalar(sa.select(sa.func.min(_POINT.base_time)).where(_POINT.series == series))
    return first


def is_later(base_time: sa.Column[Any], second: int, until: int) -> sa.ColumnElement[bool]:
    """The condition for a point after `second` and before `until`."""
    # One run at a mistyped time in the future must not hold back every real one.
    tomorrow = int(time.time()) + 86_400
    end = min(until, tomorrow) if second < tomorrow else until
    return (base_time > second) & (base_time < end)


def write_points(connection: sa.Connection, points: Sequence[SeriesPoint]) -> None:
    upsert(connection, tables.series, [vars(each) for each in {point.series for point in points}], replace=False)
    superseded = _superseded(connection, points)
    new: dict[tuple[str, int], SeriesPoint] = {}
    for point in points:
        key = (point.series.id, point.base_time)
        if key not in superseded:
            # Several rules may give one point, and a breach of any of them counts.
            new[key] = replace(point, doubtful=True) if key in new and new[key].doubtful else point
    old = _rows_at(connection, new)
    rows = (_row_to_keep(old.get(key), point) for key, point in new.items())
    upsert(connection, tables.points, [row for row in rows if row])


def _row_to_keep(old: sa.Row[Any] | None, point: SeriesPoint) -> dict[str, Any] | None:
    """Returns the row to write for a point, or None to leave the stored row as it is."""
    row = {
        "series": point.series.id,
        "base_time": point.base_time,
        "value": pack_point(point.value),
        "doubtful": int(point.doubtful),
        "spec": point.spec,
    }
    if old is None or old.value is None:
        return row
    if old.value == row["value"]:
        return row | {"doubtful": old.doubtful or row["doubtful"], "spec": old.spec or point.spec}
    # Only a rerun of the spec that stored a value replaces it, and never with an empty reading.
    is_rerun = point.spec is not None and old.spec in (point.spec, None)
    return row if is_rerun and point.value is not None else None


def _rows_at(connection: sa.Connection, keys: Iterable[tuple[str, int]]) -> dict[tuple[str, int], sa.Row[Any]]:
    wanted = list(keys)
    found: dict[tuple[str, int], sa.Row[Any]] = {}
    for series in chunks({series for series, _ in wanted}):
        for seconds in chunks({second for _, second in wanted}):
            query = sa.select(tables.points).where(_POINT.series.in_(series), _POINT.base_time.in_(seconds))
            found |= {(row.series, row.base_time): row for row in connection.execute(query)}
    return found


def _superseded(connection: sa.Connection, points: Sequence[SeriesPoint]) -> set[tuple[str, int]]:
    """The points whose rows a later point has seen."""
    guarded: dict[tuple[int, int], set[str]] = defaultdict(set)
    for point in points:
        if point.same_rows_until:
            guarded[point.base_time, point.same_rows_until].add(point.series.id)
    found = set()
    for (second, until), series in guarded.items():
        later = sa.select(_POINT.series).distinct().where(is_later(_POINT.base_time, second, until))
        for chunk in chunks(series):
            found |= {(key, second) for key in connection.scalars(later.where(_POINT.series.in_(chunk)))}
    return found


def list_series(connection: sa.Connection) -> list[Series]:
    column = tables.series.c
    query = sa.select(tables.series).order_by(column.table_name, column.metric, column.id)
    return [Series(**row) for row in connection.execute(query).mappings()]
