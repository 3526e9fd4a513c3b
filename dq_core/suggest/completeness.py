"""Rules on what must be there: values in columns, and segments in a slice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from dq_core.sql.tables import ColumnFacts, Kind
from dq_core.suggest.profile import Day, Profile
from dq_core.suggest.slices import typed_name
from dq_core.suggest.suggestion import ENOUGH_DAYS, Suggestion, for_columns, percent_limit
from dq_core.suggest.values import can_be_listed

# Missing values come in bursts, so the limit is this many times the worst ordinary day, and some points more.
_BURST_TIMES, _BURST_POINTS = 3, 0.05
# But it is never further than this part of the way from that day to 100%.
_FURTHEST = 0.6
_SHARED_LIMITS = (10, 20, 30, 50, 70, 90, 95, 99)

# A segment is always there if it has so many rows on every ordinary day, and this part of all rows.
_LEAST_ROWS, _LEAST_SHARE = 5, 0.01
_MAX_LISTED = 20
# A segment that has the same number of rows on this part of the days needs no more than one.
_STEADY_DAYS = 0.8

# For minGroupRows. The first is used at which smaller segments, down to half of it, were far from empty too.
_GROUP_SIZES = (10, 20, 50, 100, 500)
_FAR_FROM_EMPTY = 0.75
# Per-segment rules take five lines each.
_MAX_SEGMENT_RULES = 2


def missing_values(profile: Profile) -> Iterator[Suggestion]:
    by_limit: dict[int, list[ColumnFacts]] = defaultdict(list)
    for column in profile.columns:
        worst = max(profile.missing_share(column, day.cells) for day in profile.ordinary)
        if not worst and (column.nullable or column.kind == Kind.TEXT):
            by_limit[0].append(column)
        elif worst and (limit := _limit_above(worst, profile.usual_rows)):
            by_limit[limit].append(column)
    stray = percent_limit(profile.stray_share)
    for limit, columns in sorted(by_limit.items()):
        keys: dict[str, object] = {"missing": {"values": [""]}} if any(c.kind == Kind.TEXT for c in columns) else {}
        if limit:
            rule = for_columns(f"missing_percent(${{column}}) < {limit}%", columns, **keys)
        elif profile.stray_share:
            rule = for_columns("missing_percent(${column})", columns, **keys, warn="when > 0", fail=f"when > {stray}%")
        else:
            rule = for_columns("missing_count(${column}) = 0", columns, **keys)
        yield Suggestion(rule, "more NULL or blank values than usual")


def _limit_above(worst: float, rows: float) -> int | None:
    """One of few limits, so that columns share rules."""
    wanted = max(min(_BURST_TIMES * worst + _BURST_POINTS, worst + _FURTHEST * (1 - worst)), 4 / rows)
    return next((limit for limit in _SHARED_LIMITS if limit / 100 > wanted), None)


def expected_segments(profile: Profile) -> Iterator[Suggestion]:
    for column in profile.segment_columns if len(profile.ordinary) >= ENOUGH_DAYS else ():
        steady = always_there(profile, column)
        name, catches = typed_name(column.name), "a segment that sends no rows"
        if len(steady) > _MAX_LISTED and len(steady) == len(_values(profile.days, column)):
            yield Suggestion(f"vanished_values({name}) = 0", catches, days_without(profile, column, steady))
        elif listed := sorted(_one_spelling_each(profile, column, list(filter(can_be_listed, steady)))[:_MAX_LISTED]):
            rule: dict[str, object] = {"assertion": f"row_count(group_by={name}) > 0", "expectGroups": listed}
            yield Suggestion(rule, catches, days_without(profile, column, listed))


def _one_spelling_each(profile: Profile, column: ColumnFacts, values: Sequence[str]) -> list[str]:
    """A rule groups by the column's collation, under which 'paid' and 'PAID' may be one group."""
    first: dict[object, str] = {}
    keys = profile.past.session.collation_keys(profile.past.latest.table, column.name, values) if values else ()
    for key, value in zip(keys, values, strict=True):
        first.setdefault(key, value)
    return list(first.values())


def always_there(profile: Profile, column: ColumnFacts) -> list[str]:
    """The values that chance will not take out of a slice, the commonest first."""
    total = sum(day.rows for day in profile.ordinary)
    found = {}
    for value in _values(profile.ordinary, column):
        rows = [profile.rows_in(day.segments[column.name].get(value)) for day in profile.ordinary]
        is_steady = min(rows) > 0 and rows.count(max(rows)) >= _STEADY_DAYS * len(rows)
        is_large = sum(rows) >= _LEAST_SHARE * total
        if is_large and (min(rows) >= _LEAST_ROWS or (is_steady and column is not profile.clock)):
            found[value] = sum(rows)
    return sorted(found, key=lambda value: (-found[value], value))


def days_without(profile: Profile, column: ColumnFacts, values: Sequence[str]) -> list[datetime]:
    return [day.base for day in profile.days if not day.segments[column.name].keys() >= set(values)]


def _values(days: Sequence[Day], column: ColumnFacts) -> set[str]:
    return {value for day in days for value in day.segments[column.name] if value is not None}


def filled_segments(profile: Profile) -> Iterator[Suggestion]:
    """A column that one source leaves empty hides in the NULLs, or the zeros, that the table has anyway."""
    if len(profile.ordinary) < ENOUGH_DAYS:
        return
    found = filter(None, (_filled_in(profile, segment) for segment in profile.fine_columns))
    yield from list(found)[:_MAX_SEGMENT_RULES]


def _filled_in(profile: Profile, segment: ColumnFacts) -> Suggestion | None:
    candidates = [each for each in profile.columns if each is not segment and _may_hide_a_segment(profile, each)]
    groups = [
        (day, cells, profile.rows_in(cells)) for day in profile.days for cells in day.segments[segment.name].values()
    ]
    best: tuple[int, list[ColumnFacts]] = 0, []
    for size in _GROUP_SIZES:
        covered = sum(rows for _, _, rows in groups if rows >= size)
        if 2 * covered < sum(day.rows for day in profile.days):
            break
        near = [cells for day, cells, rows in groups if rows >= size / 2 and not day.is_odd]
        quiet = [
            c for c in candidates if max(profile.missing_share(c, each, "empty") for each in near) <= _FAR_FROM_EMPTY
        ]
        # A larger size must win many more columns, since it loses the small segments.
        if len(quiet) > 1.25 * len(best[1]):
            best = size, quiet
    size, columns = best
    if not columns:
        return None
    judged = ((day, cells) for day, cells, rows in groups if rows >= size)
    fired = {day.base for day, cells in judged if any(profile.missing_share(c, cells, "empty") == 1 for c in columns)}
    assertion = f"missing_percent(${{column}}, group_by={typed_name(segment.name)}) < 100%"
    rule = for_columns(assertion, columns, missing={"values": ["", 0]}, minGroupRows=size, onEmpty="pass")
    return Suggestion(rule, "a column that is NULL, blank or 0 in a whole segment", fired)


def _may_hide_a_segment(profile: Profile, column: ColumnFacts) -> bool:
    if column.kind != Kind.TEXT and "min" in profile.quantities[column.name]:
        return True
    return any(profile.missing_share(column, day.cells) for day in profile.ordinary)
