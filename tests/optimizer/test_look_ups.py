"""Where one row tells, one row is read."""

from datetime import datetime, timedelta

import pytest

from tests.optimizer.plans import both_ways
from tests.support.backends import outcomes, spec_of


def fill(db, kind, values):
    db.create(
        "t", {"v": kind, "other": "int"}, [(value, n) for n, value in enumerate([None, *values])], extra="KEY (v)"
    )
    db.execute("ANALYZE TABLE t")


def rows_read(db, sql):
    db.execute("FLUSH STATUS")
    db.execute(sql)
    return sum(int(count) for _, count in db.execute("SHOW SESSION STATUS LIKE 'Handler_read%'"))


@pytest.mark.parametrize("kind", ["INT", "DECIMAL(9,2)", "FLOAT", "BIT(9)"])
def test_the_ends_of_an_indexed_column(db, kind):
    fill(db, kind, range(5, 300))
    result = both_ways(db, spec_of(["min(v) > 0", "max(v) > 0"], filter="v < 200"))
    assert outcomes(result) == [("pass", "5"), ("pass", "199")]
    assert rows_read(db, *result.statements) < 20


@pytest.mark.parametrize("kind", ["DATETIME", "DATE", "TIMESTAMP NULL"])
def test_freshness_passes_over_later_rows_and_zero_dates(db, kind):
    fill(db, kind, ["0000-00-00", *(datetime(2026, 3, 9) - timedelta(days=back) for back in range(200))])
    [check] = both_ways(db, spec_of(["freshness(v) < 1d"]), zone="UTC").checks
    assert (check.status, check.value) == ("pass", "7200")
    assert rows_read(db, check.sql) < 20


def test_the_newest_instant_of_a_repeated_hour(db):
    """In New York, 05:50 UTC on that day is 01:50 and 06:10 is 01:10."""
    fill(db, "TIMESTAMP NULL", ["2025-11-02 05:50", "2025-11-02 06:10", *["2025-01-01"] * 20])
    [check] = both_ways(db, spec_of(["freshness(v) < 1d"]), at="2025-11-02T07:00Z", zone="America/New_York").checks
    assert (check.value, "LIMIT 1" in check.sql) == ("3000", True)


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("max(v) > 0", "v > 999"),
        ("max(v) > 0", "v IS NULL"),
        ({"assertion": "n = 0", "n": {"query": "SELECT COUNT(*) FROM t WHERE ${filter}"}}, "other < 0"),
    ],
)
def test_no_data_is_still_no_pass(db, rule, text):
    fill(db, "INT", range(50))
    result = both_ways(db, spec_of([rule], filter=text))
    assert [(check.status, check.reason) for check in result.checks] == [("fail", "no_data")]
    assert any(sql.startswith("SELECT EXISTS") for sql in result.statements)


def test_a_count_that_a_rule_needs_is_counted(db):
    fill(db, "INT", range(50))
    assert outcomes(both_ways(db, spec_of(["max(v) > 0", "row_count > 0"]))) == [("pass", "49"), ("pass", "51")]
