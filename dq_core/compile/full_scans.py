"""Refuses, before anything is billed, to read every partition of a table."""

from dq_core.errors import RuleError
from dq_core.filters.partitions import prunes
from dq_core.metrics.measures import Aggregate, Quantity
from dq_core.sql import tree as t
from dq_core.sql.catalog import Catalog
from dq_core.sql.inspection import has_subquery
from dq_core.sql.tables import TableFacts, TableName


def full_scan(table: TableFacts, filter_text: str) -> RuleError:
    cause = f"the filter {filter_text} would read every partition of" if filter_text else "there is no filter for"
    fix = f"Restrict a key, as in {table.partition_keys[0]} = '$[yyyymmdd-1]'"
    if source := table.partition_source:
        fix = f"Give a range of {source}, as in {source} >= '$[yyyy-mm-dd-1]' AND {source} < '$[yyyy-mm-dd]'"
    return RuleError(
        f"{cause} {table.name}, which is partitioned by {', '.join(table.partition_keys)}. {fix}, "
        "or set `allowFullScan: true` on the dataset.",
        "full_scan",
    )


def refuse_full_scans(value: Quantity) -> None:
    """Refuses a subquery or a reference that would read every partition.

    The checked table's own filter is tested when its slice is built.
    """
    for measure in value.measures():
        if isinstance(measure, Aggregate) and measure.rows.source.dialect.bills_by_job and not measure.rows.full_scan:
            for part in filter(has_subquery, measure.rows.where + measure.when):
                for query in (node for node in part.walk() if isinstance(node, t.Select)):
                    _check(query, measure.rows.source)


def _check(query: t.Select, catalog: Catalog) -> None:
    conditions = [*query.where, *(source.on for source in query.sources if source.on)]
    for source in query.sources:
        table = catalog.describe(source.table) if isinstance(source.table, TableName) else None
        if table and table.partition_keys and not any(prunes(part, table, source.alias) for part in conditions):
            raise full_scan(table, catalog.dialect.write(t.all_of(conditions)) if conditions else "")
