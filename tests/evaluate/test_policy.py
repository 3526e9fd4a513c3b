"""The no-data policy, with no database."""

import pytest

from dq_core.arguments import base_time
from dq_core.compile.compiler import Compiler
from dq_core.engines.mysql.dialect import MySqlDialect
from dq_core.evaluate.readings import Reading
from dq_core.evaluate.verdicts import judge
from dq_core.plan.scans import measures_of
from dq_core.spec.loading import load_spec
from dq_core.sql.catalog import NoSchema
from tests.support.backends import AT, ZONE

EMPTY, ONLY_NULLS, ROWS = {"COUNT": 0, "SUM": None}, {"COUNT": 5, "SUM": None}, {"COUNT": 5, "SUM": 50}


def verdict(rule, on_empty, **tables):
    """Each table's aggregates have the values that `tables` gives."""
    datasets = [{"tables": name, "name": name, "primary": name == "a", "onEmpty": on_empty} for name in tables]
    [check] = load_spec({"datasets": datasets, "rules": [rule]}).checks
    source = NoSchema(MySqlDialect())
    bound_check = Compiler(lambda _: source, {}).build(check, base_time(AT, ZONE))
    cells = {measure: tables[measure.rows.table.short][measure.function] for measure in measures_of(bound_check)}
    empty = next((count for count in bound_check.presence if not cells[count]), None)
    found = judge(bound_check, Reading(bound_check.value.evaluate(cells), cells, empty))
    return found.status, found.reason or found.value


@pytest.mark.parametrize("on_empty", ["fail", "warn", "pass"])
def test_one_table(on_empty):
    assert verdict("sum(x) > 0", on_empty, a=EMPTY) == (on_empty, "no_data")
    assert verdict("sum(x) > 0", on_empty, a=ONLY_NULLS) == (on_empty, "no_data")
    assert verdict("missing_count(x) = 0", on_empty, a=EMPTY) == (on_empty, "no_data")
    assert verdict("row_count > 0", on_empty, a=EMPTY) == ("fail", 0)
    assert verdict("sum(x) > 0", on_empty, a=ROWS) == ("pass", 50)


COUNTS, SUMS = "diff(row_count, b.row_count)", "diff(sum(x), b.sum(x))"


@pytest.mark.parametrize(
    ("rule", "a", "b", "by_on_empty"),
    [
        (f"{COUNTS} = 0", EMPTY, EMPTY, [("fail", "no_data"), ("warn", "no_data"), ("pass", "no_data")]),
        (f"{COUNTS} = 0", EMPTY, ROWS, [("fail", "no_data"), ("fail", -5), ("fail", -5)]),
        (f"{COUNTS} >= 0", ROWS, EMPTY, [("fail", "no_data"), ("warn", 5), ("pass", 5)]),
        (f"{SUMS} >= 0", ROWS, EMPTY, [("fail", "no_data")] * 3),
        (f"{SUMS} = 0", ONLY_NULLS, ROWS, [("fail", "no_data")] * 3),
        (f"{SUMS} = 0", EMPTY, ONLY_NULLS, [("fail", "no_data")] * 3),
        (f"{SUMS} = 0", ONLY_NULLS, ONLY_NULLS, [("fail", "no_data"), ("warn", "no_data"), ("pass", "no_data")]),
    ],
)
def test_a_comparison(rule, a, b, by_on_empty):
    assert [verdict(rule, on_empty, a=a, b=b) for on_empty in ("fail", "warn", "pass")] == by_on_empty
