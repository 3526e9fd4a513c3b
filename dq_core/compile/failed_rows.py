"""The query that lists a rule's failed rows, from the same condition and filters as its count."""

from dataclasses import dataclass, replace

from dq_core.metrics.measures import Slice
from dq_core.metrics.subject import FailedRows, Subject
from dq_core.spec.model import Check
from dq_core.sql import tree as t
from dq_core.sql.inspection import columns_in
from dq_core.sql.node import Node
from dq_core.sql.tables import TableFacts

_COPIES = "dq_copies"


@dataclass(frozen=True)
class FailedRowsQuery:
    query: t.Select | t.Native
    full_scan: bool
    # Those whose conditions stand in the query.
    slices: tuple[Slice, ...] = ()


def excluded_columns(check: Check) -> set[str]:
    return {name.lower() for name in (*check.dataset.exclude_columns, *check.rule.sampling.exclude_columns)}


def failed_rows_query_for(
    subject: Subject, failed_rows: FailedRows, by: tuple[t.Field, ...], check: Check
) -> FailedRowsQuery:
    excluded = excluded_columns(check)
    shown: list[Node] = [t.STAR]
    if excluded and subject.table.columns:
        shown = [t.Column(column.name) for column in subject.table.columns if column.name.lower() not in excluded]
    query = t.select(*shown or [t.ONE], source=subject.table.name, where=(*subject.where, failed_rows.condition))
    if failed_rows.shared_key:
        # A key that comes once in each of two groups is no duplicate.
        keys = tuple(dict.fromkeys([*by, *failed_rows.shared_key]))
        stored = tuple(map(t.as_stored, keys))
        if subject.rows.source.dialect.has_window_functions:
            counted = replace(query, items=(*query.items, t.Item(t.CountOver(stored), _COPIES)))
        else:
            counted = _joined_to_repeated_keys(query, stored, subject.table)
        query = t.select(t.STAR, source=counted, where=[t.Compare(">", t.Column(_COPIES), t.ONE)])
        # Rows with one key stand together.
        shown_keys = (key for key in keys if not any(each.name.lower() in excluded for each in columns_in(key)))
        query = replace(query, order_by=tuple(shown_keys))
    return FailedRowsQuery(replace(query, limit=check.rule.sampling.limit), subject.rows.full_scan, (subject.rows,))


def _joined_to_repeated_keys(query: t.Select, keys: tuple[Node, ...], table: TableFacts) -> t.Select:
    """The query's rows whose key is repeated, each with its number of copies. It reads the slice twice."""
    names = [f"dq_key_{number}" for number in range(len(keys))]
    items = (*map(t.Item, keys, names), t.Item(t.COUNT_ALL, _COPIES))
    repeated = replace(query, items=items, group_by=keys, having=t.Compare(">", t.COUNT_ALL, t.ONE))
    same_key = t.all_of(t.Compare("<=>", key, t.Column(name)) for key, name in zip(keys, names, strict=True))
    shown = query.items
    if shown == (t.Item(t.STAR),):
        shown = tuple(t.Item(t.Column(column.name)) for column in table.columns or ())
    sources = (*query.sources, t.From(repeated, "dq_keys", "JOIN", same_key))
    return replace(query, items=(*shown, t.Item(t.Column(_COPIES))), sources=sources)
