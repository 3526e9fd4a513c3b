"""Makes a check concrete: the measures behind its value, on one table at one base time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from dq_core.errors import Problem, or_error
from dq_core.filters.binding import column_of
from dq_core.filters.native import FILTER_SLOT
from dq_core.filters.partitions import Partition, pinned_partition, prunes
from dq_core.filters.spellings import Filter
from dq_core.filters.variables import Scope
from dq_core.metrics.catalog import METRICS
from dq_core.metrics.measures import Aggregate, Cell, Constant, Minus, Over, Quantity, Relative, Size, Slice
from dq_core.metrics.relations import differing_keys, same_sides
from dq_core.metrics.subject import Subject
from dq_core.planning.full_scans import full_scan, refuse_full_scans
from dq_core.planning.matching import differing_keys_by_join
from dq_core.planning.offenders import Offenders, offending_rows
from dq_core.planning.reader import Memory, Reader
from dq_core.planning.shortcuts import with_schema_shortcuts
from dq_core.spec.model import Check, SourceName, Term
from dq_core.sql import tree as t
from dq_core.sql.catalog import Catalog
from dq_core.sql.node import Node
from dq_core.sql.tables import TableFacts, TableName
from dq_core.timevars.expressions import TimeVariable


class Groups(Node):
    rows: Slice
    when: tuple[Node, ...]
    by: tuple[t.Column, ...]


@dataclass(frozen=True, eq=False)
class Gauge:
    check: Check
    base: datetime
    source: Catalog
    table: TableName
    value: Quantity
    # Counts of the slices that must hold rows for the value to mean anything. The checked table's comes first.
    presence: tuple[Aggregate, ...] = ()
    # Whether an empty slice is judged as 0 rather than as no data.
    zero_when_empty: bool = False
    # For a count under a rule's filter: how many rows that selects, since a 0 among none is worth pointing out.
    selected: Aggregate | None = None
    groups: Groups | None = None
    offenders: Offenders | None = None
    filter_text: str = ""
    partition: Partition = ()
    # The time variables that decide which rows are measured.
    times: tuple[TimeVariable, ...] = ()
    notes: tuple[Problem, ...] = ()
    # For a schema rule: each column's name and type.
    schema: tuple[tuple[str, str], ...] | None = None


@dataclass
class Gauges:
    """Builds a run's gauges. Raises SpecError for wrong text, and RuleError for what only this rule suffers from."""

    sources: Callable[[SourceName], Catalog]
    variables: Mapping[str, str]
    tuned: bool = True
    refuse_edges: bool = True
    memory: Memory = field(default_factory=Memory)
    slices: dict[object, Slice] = field(default_factory=dict)

    def build(self, check: Check, base: datetime) -> Gauge:
        scope = Scope(base, {**self.variables, **check.rule.parameters})
        sides = [_Side(check, term, self, scope) for term in check.rule.terms]
        if sides[0].compares_rows:
            gauge = _rows_compared(*sides, tuned=self.tuned)
        else:
            gauge = _compared([side.gauge() for side in sides])
        if check.rule.filters and not any(side.uses_filter for side in sides):
            message = "custom SQL gets the rule's `filter` only where it writes ${filter}, and this query does not."
            raise sides[0].reader.located(check.rule.filters[-1], message)
        refuse_full_scans(gauge.value)
        notes = [note for side in sides for note in side.reader.finish(refuse_edges=self.refuse_edges)]
        gauge = replace(gauge, notes=tuple(notes))
        if check.rule.sampling.query:
            # By a side of its own: which rows are listed has no bearing on which are measured.
            gauge = replace(gauge, offenders=_Side(check, check.rule.terms[0], self, scope).own_offenders())
        return replace(gauge, value=with_schema_shortcuts(gauge.value)) if self.tuned else gauge


class _Side:
    """One term of a rule, on its dataset."""

    def __init__(self, check: Check, term: Term, gauges: Gauges, scope: Scope) -> None:
        self.check, self.term, self.base, self._gauges = check, term, scope.base, gauges
        self.dataset = term.dataset or check.dataset
        self.source = gauges.sources(self.dataset.source)
        self.reader = Reader(check, self.source, scope, gauges.memory)
        self.table = self.reader.table_name(self.dataset.tables[0] if term.dataset else check.table)
        self.compares_rows = term.metric == "rows" and not term.query
        self.filter_text = ""
        self.uses_filter = not term.query

    def gauge(self) -> Gauge:
        if self.term.query:
            return self._custom(self.term.query)
        if self.term.metric == "schema":
            columns = self.source.describe(self.table).columns or ()
            return self.plain(Constant(len(columns)), schema=tuple((column.name, column.type) for column in columns))
        metric = METRICS[self.term.metric]
        subject = self.subject(reads_rows=metric.on_no_rows != "unaffected")
        value = metric.value(subject)
        by = tuple(column_of(subject.table, name) for name in self.check.rule.group_by)
        gauge = self.plain(value, subject if metric.on_no_rows != "unaffected" else None)
        return replace(
            gauge,
            zero_when_empty=metric.on_no_rows == "zero",
            selected=subject.aggregate("COUNT") if subject.when and metric.offence and not by else None,
            groups=Groups(subject.rows, subject.when, by) if by else None,
            # Without a rule filter, no groups means no rows: a second scan would add nothing.
            presence=() if by and not subject.when else gauge.presence,
            offenders=offending_rows(subject, metric.offence(subject), self.check) if metric.offence else None,
            # A whole table's size is today's, whichever day the filter names.
            times=() if isinstance(value, Size) and not value.partition else gauge.times,
        )

    def plain(
        self, value: Quantity, subject: Subject | None = None, schema: tuple[tuple[str, str], ...] | None = None
    ) -> Gauge:
        return Gauge(
            self.check,
            self.base,
            self.source,
            self.table,
            value,
            presence=(Aggregate(subject.rows, "COUNT"),) if subject else (),
            filter_text=self.filter_text,
            partition=pinned_partition(subject.rows.understood, subject.table) if subject else (),
            times=tuple(dict.fromkeys(self.reader.times)),
            schema=schema,
        )

    def subject(self, *, reads_rows: bool = True) -> Subject:
        table = self.source.describe(self.table)
        whole = [self.reader.filter(self.dataset.filter, table)] if self.dataset.filter else []
        own = [self.reader.filter(text, table) for text in self.check.rule.filters]
        texts = [each.text for each in (*whole, *own)]
        self.filter_text = " AND ".join(f"({text})" for text in texts) if len(texts) > 1 else "".join(texts)
        key = (*whole, *own, self.dataset, table.name, self.base.timestamp())
        if key not in self._gauges.slices:
            rows = _slice(self.source, table, whole, own, tuned=self._gauges.tuned)
            self._gauges.slices[key] = replace(
                rows, full_scan=self.dataset.allow_full_scan, on_empty=self.dataset.on_empty, at=self.base
            )
        rows = self._gauges.slices[key]
        if table.partition_keys and reads_rows and not (rows.pruning or rows.full_scan):
            raise full_scan(table, self.filter_text)
        columns = tuple(column_of(table, name) for name in self.term.columns)
        when = tuple(dict.fromkeys(part for each in own for part in each.fixed if part not in rows.where))
        return Subject(self.term.metric, table, rows, when, columns, self.check.rule.options, self.base, self.reader)

    def own_offenders(self) -> Offenders:
        assert self.check.rule.sampling.query
        query, _ = self._select(self.check.rule.sampling.query)
        return Offenders(query, self.dataset.allow_full_scan)

    def _custom(self, text: str) -> Gauge:
        query, subject = self._select(text)
        self.uses_filter = subject is not None
        names_the_table = self.table in query.parts or self.table.short.lower() in query.words
        # A query that picks its own day of the checked table is about the slice too, and counts 0 when that is empty.
        if not subject and names_the_table and self.reader.times and "$" in (self.dataset.filter or ""):
            subject = self.subject()
        return self.plain(Cell(self.source, query, self.dataset.allow_full_scan), subject)

    def _select(self, text: str) -> tuple[t.Native, Subject | None]:
        # The query need not read the checked table, but an engine may have to know its columns to send it rightly.
        or_error(self.source.describe, self.table)
        query = self.reader.select(text, self.table)
        if FILTER_SLOT not in query.parts:
            return query, None
        subject = self.subject()
        return query.map(lambda part: t.all_of(subject.where) if part == FILTER_SLOT else part), subject


def _slice(source: Catalog, table: TableFacts, whole: list[Filter], own: list[Filter], *, tuned: bool) -> Slice:
    """The dataset's filter, and the parts of the rule's that hold time variables."""
    where = [part for each in whole for part in each.parts] + [part for each in own for part in each.moving]
    implied = [part for each in whole for part in each.implied]
    pruning = [part for part in (*where, *implied) if prunes(part, table)]
    if not pruning:
        # Partitions that only the rule names are the slice: to count any more would read the whole table.
        pruning = [part for each in own for part in (*each.fixed, *each.implied) if prunes(part, table)]
        where += pruning
    ranges = [bound for part in (*where, *implied) for bound in source.dialect.implied(part)] if tuned else []
    parts = tuple(dict.fromkeys(ranges + where))
    return Slice(source, table.name, parts, pruning=tuple(pruning), understood=(*parts, *implied))


def _compared(sides: list[Gauge]) -> Gauge:
    if len(sides) == 1:
        return sides[0]
    left, right = sides
    if left.value == right.value:
        raise same_sides()
    combine = Minus if left.check.rule.comparison == "diff" else Relative
    # The checked dataset's slice must hold rows even for row_count: nothing against nothing is no agreement.
    presence = [
        count
        for side, term in zip(sides, left.check.rule.terms, strict=True)
        for count in side.presence
        if not (term.dataset and side.zero_when_empty)
    ]
    main = right if left.check.rule.terms[0].dataset else left
    return replace(
        main,
        value=combine(left.value, right.value),
        presence=tuple(dict.fromkeys([*(count for count in main.presence if count in presence), *presence])),
        selected=None,
        zero_when_empty=False,
        offenders=None,
        times=tuple(dict.fromkeys(left.times + right.times)),
    )


def _rows_compared(primary: _Side, reference: _Side, *, tuned: bool) -> Gauge:
    mine, theirs = primary.subject(), reference.subject()
    count, listing = differing_keys(mine, theirs)
    if tuned and (joined := differing_keys_by_join(mine, theirs)):
        count = replace(count, query=joined)
    gauge = primary.plain(
        count if primary.check.rule.comparison == "diff" else Over(count, theirs.count(), endless=True), mine
    )
    offenders = Offenders(replace(listing, limit=primary.check.rule.sampling.limit), count.full_scan)
    return replace(gauge, offenders=offenders, times=tuple(dict.fromkeys([*gauge.times, *reference.reader.times])))
