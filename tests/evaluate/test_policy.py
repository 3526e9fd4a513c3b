"""The no-data and no-baseline policy, with no database."""

from dataclasses import replace

import pytest

from dq_core.arguments import base_time
from dq_core.compile.compiler import Compiler
from dq_core.engines.mysql.dialect import MySqlDialect
from dq_core.evaluate.policy import Usage, no_baseline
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


# Times are days here. Today is day 10, and a rule that first ran before day 9 should have a baseline.
NEW = Usage("host", "UTC", "v", "task", first_run=10, last_run=10)
SETTLED = replace(NEW, first_run=1, last_run=9, last_with_baseline=9)


@pytest.mark.parametrize(
    ("own", "others", "status", "cause"),
    [
        (NEW, [], "warn", "new"),
        (replace(NEW, first_run=9), [], "warn", "new"),
        (replace(NEW, first_run=8), [], "error", "long enough"),
        (replace(NEW, first_run=1, last_accepted=9), [], "warn", "new"),
        (NEW, [replace(SETTLED, source="old host")], "error", "had a baseline on old host"),
        (NEW, [replace(SETTLED, timezone="Asia/Tokyo")], "error", "in the zone Asia/Tokyo"),
        (replace(NEW, last_accepted=10), [replace(SETTLED, source="old host")], "warn", "new"),
        # A second shard: another task checks the first, or the first is still being checked.
        (NEW, [replace(SETTLED, source="shard 1", task="another")], "warn", "new"),
        (NEW, [replace(SETTLED, source="shard 1", last_run=10)], "warn", "new"),
        (NEW, [replace(SETTLED, variables="east")], "warn", "new"),
        (NEW, [replace(NEW, variables=str(day), first_run=day, last_run=day) for day in (8, 9)], "error", "variable"),
    ],
)
def test_no_baseline(own, others, status, cause):
    decision = no_baseline(own, others, 9, was_failing=False)
    assert (decision.status, cause in decision.cause) == (status, True)
    assert decision.held_back == ("had a baseline" in decision.cause)


def test_a_failing_rule_that_loses_its_baseline_stays_red():
    decision = no_baseline(NEW, [], 9, was_failing=True)
    assert (decision.status, decision.held_back) == ("error", True)
