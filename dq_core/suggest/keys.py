"""Finds the columns, or the sets of columns, that tell a slice's rows apart."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from dq_core.metrics.measures import Quantity
from dq_core.sql.tables import TIMES, ColumnFacts, Kind
from dq_core.suggest.names import looks_like_a_key
from dq_core.suggest.past import PastSlices, SliceQuery
from dq_core.suggest.slices import typed_name

_KINDS = (Kind.TEXT, Kind.INTEGER, *TIMES)
# Each is one more set of keys in the server's memory: on the latest slice, and then on all of them.
_MAX_TRIED, _MAX_KEPT = 24, 3
_MAX_COLUMNS_COMBINED = 10
_MAX_KEY_COLUMNS = 3
_WIDEST = 8
# A set that repeats in more of the latest slice's rows than this is no key.
_MAX_REPEATS = 0.005


@dataclass(frozen=True)
class Key:
    columns: tuple[ColumnFacts, ...]
    # Its duplicate_percent.
    share: Quantity

    @property
    def names(self) -> str:
        return _names(self.columns)


def key_candidates(
    past: PastSlices, counts: Mapping[ColumnFacts, int], with_nulls: Collection[ColumnFacts], rows: int
) -> list[Key]:
    """The likeliest first, and last a wide one. `counts` are each column's different values in so many `rows`."""
    table = past.subject.table
    # Rows that are loaded twice get new values of a key that the table enforces.
    enforced = [{name.lower() for name in index.columns} for index in table.indexes or () if index.unique]
    varying = [column for column, count in counts.items() if count > 1 and {column.name.lower()} not in enforced]
    named = [column for column in varying if looks_like_a_key(column) and counts[column] == rows]
    if named:
        return [_key(past, (column,)) for column in named[:_MAX_KEPT]]

    def likelihood(columns: Sequence[ColumnFacts]) -> tuple[int, int, int]:
        """Columns that name things beat those that may be amounts. Then a set that could hardly be unique by chance."""
        amounts = sum(each.kind == Kind.INTEGER and not looks_like_a_key(each) for each in columns)
        # NULLs are equal in a key, so a day with many of them would have duplicates.
        doubts = amounts + 2 * sum(each in with_nulls for each in columns)
        return doubts + len(columns), doubts, math.prod(counts[each] for each in columns)

    parts = sorted((each for each in varying if each.kind in _KINDS), key=lambda each: likelihood([each])[0])
    parts = [each for each in varying if each in parts[:_MAX_COLUMNS_COMBINED]]
    sets = [
        columns
        for size in range(1, _MAX_KEY_COLUMNS + 1)
        for columns in combinations(parts, size)
        if math.prod(counts[each] for each in columns) >= rows * (1 - _MAX_REPEATS)
        and not any(index <= {each.name.lower() for each in columns} for index in enforced)
    ]
    tried = [_key(past, columns) for columns in sorted(sets, key=likelihood)[:_MAX_TRIED]]
    kept = []
    if tried:
        cells = past.measure({(): SliceQuery([key.share for key in tried], latest=1)})[()][-1][()]
        kept = [key for key in tried if (key.share.evaluate(cells) or 0) <= _MAX_REPEATS][:_MAX_KEPT]
    widest = sorted(varying, key=lambda column: -counts[column])[:_WIDEST]
    wide = tuple(column for column in varying if column in widest)
    is_enforced = any(index <= {each.name.lower() for each in wide} for index in enforced)
    return [*kept, _key(past, wide)] if wide and not is_enforced else kept


def _key(past: PastSlices, columns: tuple[ColumnFacts, ...]) -> Key:
    return Key(columns, past.compiled(f"duplicate_percent({_names(columns)}) = 0")[0].value)


def _names(columns: Sequence[ColumnFacts]) -> str:
    return ", ".join(typed_name(column.name) for column in columns)
