"""Reading and writing a series' points. Every read is a range of the primary key."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from dq_core.history import tables
from dq_core.history.database import chunks, upsert
from dq_core.history.packing import pack_point, unpack_point
from dq_core.history.series import Series
from dq_core.judging.timeline import Points, PointValue

FOR_EVER = 2**62
_POINT = tables.points.c


@dataclass(frozen=True)
class Point:
    series: Series
    base_time: int
    value: PointValue
    # `fill` is for a baseline measured after the fact, which replaces only a point that was empty or doubtful.
    mode: Literal["replace", "fill"]
    # A later point before this second saw the same rows, and today's state of them says nothing of this point's time.
    same_rows_until: int | None = None
    doubtful: bool = False


def read_points(
    connection: sa.Connection, series: str, spans: Iterable[tuple[int, int]], *, doubtful: bool = False
) -> Points:
    """Each span is in Unix seconds, and includes both ends. With `doubtful`, only such points are read."""
    found: Points = {}
    own = sa.select(_POINT.base_time, _POINT.value).where(_POINT.series == series, _POINT.doubtful >= int(doubtful))
    for start, end in spans:
        rows = connection.execute(own.where(_POINT.base_time.between(start, end)))
        found |= {second: unpack_point(value) for second, value in rows}
    return found


def last_before(connection: sa.Connection, series: str, second: int) -> int | None:
    earlier = sa.select(_POINT.base_time).where(_POINT.series == series, _POINT.base_time < second)
    newest = earlier.where(_POINT.value.is_not(None)).order_by(_POINT.base_time.desc())
    found: int | None = connection.scalar(newest.limit(1))
    return found


def with_later_points(connection: sa.Connection, series: Sequence[str], second: int, until: int = FOR_EVER) -> set[str]:
    # One run at a mistyped time in the future must not hold back every real one.
    tomorrow = int(time.time()) + 86_400
    end = min(until, tomorrow) if second < tomorrow else until
    later = sa.select(_POINT.series).distinct().where(_POINT.base_time > second, _POINT.base_time < end)
    return {key for chunk in chunks(series) for key in connection.scalars(later.where(_POINT.series.in_(chunk)))}


def write_points(connection: sa.Connection, points: Sequence[Point]) -> None:
    upsert(connection, tables.series, [vars(each) for each in {point.series for point in points}], replace=False)
    guarded: dict[tuple[int, int], list[str]] = defaultdict(list)
    for point in points:
        if point.same_rows_until:
            guarded[point.base_time, point.same_rows_until].append(point.series.id)
    superseded = {
        (key, span[0]) for span, keys in guarded.items() for key in with_later_points(connection, keys, *span)
    }
    fills = [_row(point) for point in points if point.mode == "fill"]
    upsert(connection, tables.points, fills, replace=False)
    for row in (row for row in fills if row["value"] is not None):
        same = (_POINT.series == row["series"], _POINT.base_time == row["base_time"])
        weak = _POINT.value.is_(None) | (_POINT.doubtful == 1)
        connection.execute(
            tables.points.update().where(*same, weak).values(value=row["value"], doubtful=row["doubtful"])
        )
    own = [point for point in points if point.mode != "fill" and (point.series.id, point.base_time) not in superseded]
    upsert(connection, tables.points, list(map(_row, own)))


def _row(point: Point) -> dict[str, object]:
    key = {"series": point.series.id, "base_time": point.base_time}
    return key | {"value": pack_point(point.value), "doubtful": int(point.doubtful)}


def list_series(connection: sa.Connection) -> list[Series]:
    column = tables.series.c
    query = sa.select(tables.series).order_by(column.table_name, column.metric, column.id)
    return [Series(**row) for row in connection.execute(query).mappings()]


def last_points(connection: sa.Connection, series: str, most: int) -> Points:
    newest = sa.select(_POINT.base_time, _POINT.value).where(_POINT.series == series).order_by(_POINT.base_time.desc())
    return {second: unpack_point(value) for second, value in reversed(connection.execute(newest.limit(most)).all())}
