"""From a spec and a table's facts to statements, with no database."""

import pytest

from dq_core.arguments import base_time
from dq_core.compile.compiler import Compiler
from dq_core.engines.maxcompute.dialect import MaxComputeDialect
from dq_core.engines.mysql.dialect import MySqlDialect
from dq_core.errors import RuleError
from dq_core.execute.statements import statement_for
from dq_core.plan.plan import plan
from dq_core.spec.loading import load_spec
from dq_core.sql.catalog import Catalog, NotDescribed
from dq_core.sql.tables import ColumnFacts, Kind, TableFacts, TableName
from tests.support.backends import AT, ZONE, spec_of

DAY = "dt = '$[yyyymmdd-1]'"
TABLE = TableName(("t",))
COLUMNS = (ColumnFacts("dt", "string", Kind.TEXT), ColumnFacts("n", "bigint", Kind.INTEGER), ColumnFacts("city", "string", Kind.TEXT))  # fmt: skip


def compiled(rules, dialect=None, times=(AT,), partition_keys=(), **dataset):
    catalog = Catalog(dialect or MySqlDialect(), "somewhere", str, {TABLE: TableFacts(TABLE, COLUMNS, partition_keys)})
    compiler = Compiler(lambda _: catalog, {})
    checks = load_spec(spec_of(rules, **dataset)).checks
    return [compiler.build(check, base_time(at, ZONE)) for at in times for check in checks]


def statements(bound_checks):
    [lane] = plan(bound_checks)
    return [statement_for(work).sql for work in lane.work]


def test_a_tables_rules_share_one_scan_and_equal_measures_are_computed_once():
    rules = [
        "row_count > 0",
        "avg(n) > 0",
        "sum(n) > 0",
        "missing_count(n) = 0",
        {"assertion": "max(n) < 9", "filter": "city = 'a'"},
    ]
    assert statements(compiled(rules, filter=DAY)) == [
        "SELECT COUNT(*), SUM(`n`), COUNT(`n`), MAX(CASE WHEN `city` = 'a' THEN `n` END) FROM `t` WHERE `dt` = '20260305'"
    ]


def test_a_metric_is_exact_arithmetic_over_its_measures():
    [check] = compiled(["avg(n) > 0"])
    total, count = check.value.measures()
    assert str(check.value.evaluate({total: 1, count: 3})) == "1/3"


def test_rules_on_the_same_groups_share_a_scan():
    rules = ["sum(n, group_by=city) > 0", "max(n, group_by=city) > 0", "max(n, group_by=dt) > 0"]
    assert [sql.partition("GROUP BY ")[2] for sql in statements(compiled(rules))] == ["`city`", "`dt`"]


@pytest.mark.parametrize(("dialect", "count"), [(MySqlDialect(), 3), (MaxComputeDialect(), 1)])
def test_base_times_share_a_statement_only_where_each_is_a_billed_job(dialect, count):
    checks = compiled(["row_count > 0"], dialect, ["20260301", "20260302", "20260303"], filter=DAY)
    assert len(statements(checks)) == count


@pytest.mark.parametrize(
    ("rule", "options", "reason"),
    [("sum(m) > 0", {}, "no_column"), ("sum(city) > 0", {}, "wrong_type"), ("row_count > 0", {"partition_keys": ("dt",)}, "full_scan")],
)  # fmt: skip
def test_what_the_facts_rule_out_is_that_rules_error(rule, options, reason):
    with pytest.raises(RuleError) as raised:
        compiled([rule], **options)
    assert raised.value.reason == reason


def test_compiling_asks_for_a_table_that_the_catalog_lacks():
    with pytest.raises(NotDescribed) as raised:
        compiled(["row_count > 0"], filter="n IN (SELECT n FROM other)")
    assert str(raised.value.table) == "other"
