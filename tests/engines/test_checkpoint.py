"""A deferred run goes on from its checkpoint, and sends no statement twice."""

import json
from collections import Counter
from dataclasses import replace
from datetime import UTC

import pymysql
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dq_core import api
from dq_core.arguments import base_time
from dq_core.engines.checkpoint import Checkpoint, Waiting
from dq_core.engines.rows import cell_from_json, cell_to_json
from dq_core.execute.run import Run
from dq_core.spec.loading import load_spec
from tests.support.backends import AT, ZONE

DAY = "dt = '$[yyyymmdd-1]'"
SPEC = [
    {
        "datasets": [{"tables": ["t"], "filter": DAY, "dataSource": {"name": "shop"}}],
        "rules": [
            "sum(amount, group_by=city) > 2",
            "freshness(at) < 2d",
            "table_size >= 0",
            {"assertion": "row_count > 0", "filter": "no_such_function(amount) = 1"},
            {"assertion": "violation_count = 0", "condition": "city <> 'Private Street'", "collectFailedRows": True},
        ],
    },
    {"datasets": [{"tables": ["missing"], "dataSource": {"name": "shop"}}], "rules": ["row_count > 0"]},
    {
        "datasets": [
            {"tables": ["t"], "filter": DAY, "primary": True, "dataSource": {"name": "warehouse"}},
            {"tables": ["t"], "name": "origin", "filter": DAY, "dataSource": {"name": "shop"}},
        ],
        "rules": [
            "diff(sum(amount), sum(origin.amount)) = 0",
            {"assertion": "violation_count = 0", "condition": "amount < 2", "collectFailedRows": True},
        ],
    },
]
# These set up a connection and a snapshot, and read nothing.
# What each connection and each transaction starts with. None of it reads a table.
SET_UP = ("SET ", "SELECT VERSION()", "SELECT FROM_UNIXTIME(", "START TRANSACTION", "ROLLBACK")


@pytest.fixture
def both(mysql, maxcompute, monkeypatch):
    rows = [("20260305", "Hangzhou", "1.25", "2026-03-05 10:00"), ("20260305", "Wuhan", "2.5", "2026-03-05 11:00")]
    mysql.create("t", {"dt": "text", "city": "text", "amount": "decimal", "at": "datetime"}, rows)
    maxcompute.create("t", {"dt": "text", "amount": "double"}, [("20260305", 1.25), ("20260305", 2.5)])
    return Deferring(mysql, maxcompute, monkeypatch)


class Deferring:
    def __init__(self, mysql, maxcompute, monkeypatch):
        self.mysql, self.service = mysql, maxcompute.service
        self.urls = {"shop": mysql.url, "warehouse": maxcompute.url}
        self.sent, self.state = Counter(), "{}"
        query = pymysql.Connection.query

        def counted(connection, sql, **rest):
            if connection is not mysql.connection and not sql.startswith(SET_UP):
                self.sent[sql] += 1
            return query(connection, sql, **rest)

        monkeypatch.setattr(pymysql.Connection, "query", counted)

    def go(self, defer=True):
        """The result, or None if the run defers. Only JSON text passes from one go to the next."""
        spec = load_spec(SPEC)
        sources, options = api.prepare(spec, self.urls, None, False, 60, None)
        checkpoint = Checkpoint.from_json(json.loads(self.state), 1)
        try:
            return Run(
                spec, [base_time(AT, ZONE)], sources, replace(options, checkpoint=checkpoint, defer=defer)
            ).execute()[0]
        except Waiting:
            self.state = json.dumps(checkpoint.to_json(), allow_nan=False)
            return None

    def defer_twice(self):
        """Once for the values, and once for the failed rows. MySQL is measured in between."""
        for _ in range(2):
            self.service.hold()
            assert self.go() is None
            self.service.release()


def told(result):
    return [(check.status, check.value, check.message, check.sql, check.failed_rows) for check in result.checks]


def test_a_deferred_run_over_mysql_and_maxcompute_sends_no_statement_twice(both):
    both.defer_twice()
    assert any("SUM(`amount`)" in sql for sql in both.sent)
    deferred = both.go()
    assert [sql for sql, times in both.sent.items() if times > 1] == []
    assert len(both.service.jobs) == 2
    both.state = "{}"
    assert told(deferred) == told(both.go(defer=False))
    assert [check.status for check in deferred.checks] == [
        "fail",
        "pass",
        "pass",
        "error",
        "pass",
        "error",
        "pass",
        "fail",
    ]


def test_verifying_mysql_costs_no_further_job(both):
    both.urls["shop"] += "?optimize=verify"
    assert (both.go(defer=False).checks[6].value, len(both.service.jobs)) == ("0", 2)


def test_the_checkpoint_holds_no_failed_row_and_no_secret(both):
    both.mysql.execute("INSERT INTO t VALUES ('20260305', 'Private Street', NULL, '2026-03-05 07:07:07')")
    both.defer_twice()
    assert both.go().checks[4].failed_rows.rows == [["20260305", "Private Street", None, "2026-03-05 07:07:07"]]
    assert ("07:07:07" in both.state, "standin-" in both.state, "3.75" in both.state) == (False, False, True)


def test_a_table_that_is_swapped_during_a_deferral_is_measured_again(both):
    both.defer_twice()
    both.mysql.execute("ALTER TABLE t MODIFY amount DECIMAL(9,2)")
    both.mysql.execute("UPDATE t SET amount = 3")
    while not (result := both.go()):
        pass
    assert (result.checks[0].status, result.checks[6].value) == ("pass", "-2.25")


def test_results_too_big_to_keep_make_the_run_wait_rather_than_ask_again(both, monkeypatch):
    monkeypatch.setattr("dq_core.engines.checkpoint.MAX_KEPT_BYTES", 100)
    assert both.go() is not None
    assert max(both.sent.values()) == 1


@given(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.decimals(allow_nan=False)
    | st.text()
    | st.binary()
    | st.dates()
    | st.times()
    | st.timedeltas()
    | st.datetimes(timezones=st.sampled_from([None, UTC]))
)
def test_a_cell_comes_back_from_json_as_it_was(cell):
    text = json.dumps(cell_to_json(cell), allow_nan=False)
    back = cell_from_json(json.loads(text))
    assert (back, type(back), str(back)) == (cell, type(cell), str(cell))
