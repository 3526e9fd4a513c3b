"""Reading and writing a series' points. Every read is a range of the primary key."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import sqlalchemy as sa

from dq_core.history import tables
from dq_core.history.database import upsert
from dq_core.history.packing import pack_point, unpack_point
from dq_core.history.series import Series
from dq_core.judging.timeline import Points, PointValue

_POINT = tables.points.c


@dataclass(frozen=True)
class Point:
    series: Series
    base_time: int
    value: PointValue
    # `if_latest` is for a filter that does not move: today's table says nothing of the past.
    # `fill` is for a baseline measured after the fact, which must not replace what a run saw.
    mode: Literal["replace", "if_latest", "fill"]


def read_points(connection: sa.Connection, series: str, spans: Iterable[tuple[int, int]]) -> Points:
    """Each span is in Unix seconds, and includes both ends."""
    found: Points = {}
    for start, end in spans:
        query = sa.select(_POINT.base_time, _POINT.value).where(
            _POINT.series == series, _POINT.base_time.between(start, end)
        )
        found |= {second: unpack_point(value) for second, value in connection.execute(query)}
    return found


def last_before(connection: sa.Connection, series: str, second: int) -> int | None:
    earlier = sa.select(_POINT.base_time).where(_POINT.series == series, _POINT.base_time < second)
    newest = earlier.where(_POINT.value.is_not(None)).order_by(_POINT.base_time.desc())
    found: int | None = connection.scalar(newest.limit(1))
    return found


def with_later_points(connection: sa.Connection, series: Sequence[str], second: int) -> set[str]:
    later = sa.select(_POINT.series).distinct().where(_POINT.base_time > second)
    chunks = (series[start : start + 500] for start in range(0, len(series), 500))
    return {key for chunk in chunks for key in connection.scalars(later.where(_POINT.series.in_(chunk)))}


def write_points(connection: sa.Connection, points: Sequence[Point]) -> None:
    upsert(connection, tables.series, [asdict(point.series) for point in points], replace=False)
    guarded = [point for point in points if point.mode == "if_latest"]
    superseded = {
        (key, second)
        for second in {point.base_time for point in guarded}
        for key in with_later_points(connection, [point.series.id for point in guarded], second)
    }
    fills = [_row(point) for point in points if point.mode == "fill"]
    upsert(connection, tables.points, fills, replace=False)
    for row in (row for row in fills if row["value"] is not None):
        was_empty = (_POINT.series == row["series"], _POINT.base_time == row["base_time"], _POINT.value.is_(None))
        connection.execute(tables.points.update().where(*was_empty).values(value=row["value"]))
    own = [point for point in points if point.mode != "fill" and (point.series.id, point.base_time) not in superseded]
    upsert(connection, tables.points, list(map(_row, own)))


def _row(point: Point) -> dict[str, object]:
    return {"series": point.series.id, "base_time": point.base_time, "value": pack_point(point.value)}


def list_series(connection: sa.Connection) -> list[Series]:
    column = tables.series.c
    query = sa.select(tables.series).order_by(column.table_name, column.metric, column.id)
    return [Series(**row) for row in connection.execute(query).mappings()]


def last_points(connection: sa.Connection, series: str, most: int) -> Points:
    newest = sa.select(_POINT.base_time, _POINT.value).where(_POINT.series == series).order_by(_POINT.base_time.desc())
    return {second: unpack_point(value) for second, value in reversed(connection.execute(newest.limit(most)).all())}
