"""Inputs on which the plain statements read or send far more than the answer needs."""

from collections import Counter
from itertools import product

import pymysql
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dq_core.engines.mysql.set_up import NO_LIMIT
from tests.optimizer.plans import answers, both_ways, run
from tests.optimizer.test_look_ups import rows_read
from tests.support.backends import outcomes, spec_of

COPIED = f"LIMIT {NO_LIMIT}"


def fill(db, keys="KEY (status), KEY (at)"):
    rows = [
        (n, "lost" if n % 100 == 0 else "paid", f"2026-03-{1 + n % 5:02} 10:00", f"202603{1 + n % 5:02}", n % 2 or None)
        for n in range(1000)
    ]
    columns = {"n": "int", "status": "text", "at": "datetime", "dt": "text", "shop": "int"}
    db.create("t", columns, rows, extra=keys)
    db.execute("ANALYZE TABLE t")


def test_a_rules_own_selective_filter_is_searched_by_its_index(db):
    fill(db)
    rules = [{"assertion": rule, "filter": "status = 'lost'"} for rule in ("row_count < 5", "sum(n) > 0")]
    result = both_ways(db, spec_of([*rules, "freshness(at) < 9d"]))
    assert outcomes(result)[:2] == [("fail", "10"), ("pass", "4500")]
    assert sum(rows_read(db, sql) for sql in result.statements) < 40


@pytest.mark.parametrize("rules", [[{"assertion": "row_count > 0", "filter": "status = 'paid'"}], ["sum(n) > 0", {"assertion": "row_count > 0", "filter": "status = 'lost'"}]])  # fmt: skip
def test_one_scan_stays_where_most_rows_must_be_read_anyway(db, rules):
    fill(db)
    assert len(both_ways(db, spec_of(rules)).statements) == 1


# A column's type, its rare stored value, and values to look for. The first fits the column.
SEARCHED = [
    ("VARCHAR(6) COLLATE utf8mb4_unicode_ci", "straße", ["'straße'", "'strasse'", "'straße x'"]),
    ("INT", 2, ["2", "1.5", "2.4", "'2'", "99999999999"]),
    ("TINYINT", 127, ["127", "128", "383"]),
    ("YEAR", 2030, [None, "30", "2030"]),
    ("DECIMAL(4,1)", "0.1", [None, "0.14", "0.1"]),
    ("DATETIME", "2026-03-01", ["'2026-03-01'", "'2026-03-01 00:00:00.4'"]),
    ("DATE", "2026-03-01", ["'2026-03-01'", "'2026-03-01 00:00:01'"]),
    ("ENUM('z', '1', '', 'q')", "z", ["'z'", "''", "'nope'", "'Z'"]),
]


@pytest.mark.parametrize(("kind", "rare", "sought"), SEARCHED)
def test_an_index_is_searched_only_for_a_value_that_fits_its_column(db, kind, rare, sought):
    common = {"VAR": "q", "ENU": "q", "DAT": "2020-01-01", "YEA": 2001}.get(kind[:3], 9)
    rows = [(rare, 1), ("no such" if "ENUM" in kind else None, 1), *[(common, 5)] * 300]
    db.create("t", {"k": kind, "n": "int"}, rows, extra="KEY (k), KEY (n)")
    db.execute("ANALYZE TABLE t")
    for value, form in product(
        filter(None, sought), ["k = {}", "k IN ({0}, {0})", "k BETWEEN {0} AND {0}", "n = 1 AND k = {}"]
    ):
        result = both_ways(db, spec_of([{"assertion": "row_count = 0", "filter": form.format(value)}]))
        if value == sought[0] and form == "k = {}":
            assert (result.checks[0].value, "CASE" in result.checks[0].sql) == ("1", False)


@pytest.mark.parametrize("text", ["n = 1.5", "n IN (1.5)", "n BETWEEN 1.5 AND 1.5", "n < 1.5", "n >= 1.4"])
def test_an_indexed_columns_end_is_not_looked_up_by_a_rounded_value(db, text):
    db.create("t", {"n": "INT"}, [(n % 50,) for n in range(300)], extra="KEY (n)")
    db.execute("ANALYZE TABLE t")
    result = both_ways(db, spec_of([{"assertion": f"{end}(n) >= 0", "filter": text} for end in ("min", "max")]))
    assert [check.value for check in result.checks] == {"n < 1.5": ["0", "1"], "n >= 1.4": ["2", "49"]}.get(
        text, [None] * 2
    )


@pytest.mark.parametrize(
    ("view", "by_index"),
    [("SELECT * FROM t", True), ("SELECT at + INTERVAL 1 HOUR AS at FROM t", False), ("SELECT at FROM t UNION ALL SELECT at FROM t", False)],
)  # fmt: skip
def test_freshness_on_a_view_reads_one_row_if_an_index_serves(db, view, by_index):
    fill(db)
    db.execute(f"CREATE OR REPLACE VIEW v AS {view}")
    [sql] = both_ways(db, spec_of(["freshness(at) < 9d"], "v")).statements
    assert (rows_read(db, sql) < 10, "EXISTS" in sql) == (by_index, by_index)


@pytest.mark.parametrize(
    ("rule", "text"),
    list(product(
        ["sum(n, group_by=shop) < 50000", {"assertion": "avg(n, group_by=[shop, status]) > 499", "filter": "n > 3"}, "sum(n) > 0"],
        ["dt = '$[yyyymmdd-1]'", "query: dt = '$[yyyymmdd-1]'", "query: DATE(at) = '$[yyyy-mm-dd-1]' AND n <> 7"],
    )),
)  # fmt: skip
def test_a_backfill_with_no_index_reads_the_table_once(db, monkeypatch, rule, text):
    monkeypatch.setattr("dq_core.engines.mysql.optimizer.grouping.MANY_IN_SAMPLE", 100)
    fill(db, keys="")
    optimized, plain = (run(db, spec_of([rule], filter=text), range(7), optimize=way) for way in ("on", "off"))
    assert [answers(day.checks) for day in optimized] == [answers(day.checks) for day in plain]
    sent = {sql for day in optimized for sql in day.statements}
    # A grouped rule with a filter of its own also counts the slice's rows.
    assert len(sent) == (2 if isinstance(rule, dict) else 1)
    assert {day.checks[0].reason for day in optimized} == {None, "no_data"}


def test_days_that_overlap_share_no_scan(db):
    fill(db, keys="")
    spec = spec_of(["sum(n) > 0"], filter="query: dt >= '$[yyyymmdd-2]' AND dt <= '$[yyyymmdd-1]'")
    assert len({sql for day in run(db, spec, range(3)) for sql in day.statements}) == 3


@pytest.mark.parametrize("prefix", ["", "query: "])
def test_a_random_sample_is_not_drawn_twice(db, prefix):
    fill(db, keys="")
    spec = spec_of(["row_count > 0"], filter=f"{prefix}dt = '$[yyyymmdd-1]' AND RAND(1) < 0.5")
    optimized, plain = (run(db, spec, range(3), optimize=way) for way in ("on", "off"))
    assert list(map(outcomes, optimized)) == list(map(outcomes, plain))


def test_a_key_range_is_not_taken_from_a_random_sample(db):
    rows = [(n, f"202603{1 + n // 200:02}", 1) for n in range(1000)]
    db.create("t", {"id": "int", "dt": "CHAR(8)", "n": "int"}, rows, extra="PRIMARY KEY (id), KEY (dt)")
    db.execute("ANALYZE TABLE t")
    [result] = run(db, spec_of(["sum(n) > 0"], filter="dt = '20260302' AND RAND() < 0.1"))
    [sql] = result.statements
    assert ("BETWEEN 200 AND" in sql, "AND 399" in sql) == (True, True)


@pytest.mark.parametrize(
    ("condition", "statements"),
    [
        ("dt = '$[yyyymmdd-1]' AND coin(dt, '$[yyyymmdd-1]') = 1", 3),
        ("query: dt = '$[yyyymmdd-1]' AND coin /* tossed */ (dt, '$[yyyymmdd-1]')", 3),
        ("query: dt = '$[yyyymmdd-1]' AND `coin`(dt, '$[yyyymmdd-1]')", 3),
        ("query: dt = '$[yyyymmdd-1]' AND (@seen := IFNULL(@seen, 0) + 1) > 0", 3),
        ("query: dt = '$[yyyymmdd-1]' AND LOWER(dt) NOT IN ('a@b', 'coin(')", 1),
    ],
)
def test_days_share_a_scan_only_if_their_filter_cannot_vary(db, condition, statements):
    fill(db, keys="")
    db.execute("DROP FUNCTION IF EXISTS coin")
    db.execute("CREATE FUNCTION coin(a TEXT, b TEXT) RETURNS INT NO SQL RETURN RAND() < 0.5")
    days = run(db, spec_of(["row_count >= 0"], filter=condition), range(3))
    assert len({sql for day in days for sql in day.statements}) == statements


def test_a_text_of_any_length_still_finds_its_equal(db):
    for table, kind, key in (("t", "TEXT", "strasse"), ("u", "VARCHAR(6)", "straße")):
        db.create(table, {"k": f"{kind} COLLATE utf8mb4_unicode_ci"}, [(key,)] * 100)
        db.execute(f"ANALYZE TABLE {table}")
    rules = [
        {"assertion": "violation_count = 0", "condition": "NOT EXISTS (SELECT 1 FROM u WHERE u.k = t.k)"},
        {"assertion": "orphan_count(k) = 0", "references": {"table": "u"}},
    ]
    assert outcomes(both_ways(db, spec_of(rules))) == [("fail", "100"), ("pass", "0")]


KEY_TYPES = {
    "INT": [1, 2, 3, 4],
    "DECIMAL(6,2)": ["1.5", "1.50", "2", "2.01"],
    "DATE": ["2026-03-01", "2026-03-02", "0000-00-00", "2026-03-04"],
    "YEAR": [1999, 2001, 2030, 0],
    "VARCHAR(9)": ["a", "A", "a ", "ß"],
    "VARCHAR(3) COLLATE utf8mb4_bin": ["a", "A", "a ", "ss"],
}
SEARCHES = {
    "EXISTS (SELECT 1 FROM u WHERE u.k = t.k)": True,
    "NOT EXISTS (SELECT * FROM u x WHERE t.k = x.k AND x.n > 20)": True,
    "n < 3 OR EXISTS (SELECT u.n FROM u WHERE u.k = t.k AND u.n = t.n)": True,
    "EXISTS (SELECT 1 FROM t other WHERE other.k = t.k AND other.n > 50)": True,
    "EXISTS (SELECT 1 FROM u WHERE u.k = t.k AND u.n > t.n)": False,
    "EXISTS (SELECT MAX(u.n) FROM u WHERE u.k = t.k)": False,
    "EXISTS (SELECT 1 FROM u WHERE u.k = t.k OR u.n = 5)": False,
}


def test_a_correlated_exists_gives_the_same_from_a_copy_of_the_keys(db):
    copied = Counter()
    places = st.lists(st.sampled_from([None, 0, 1, 2, 3]), min_size=1, max_size=4)

    @settings(max_examples=max(80, settings.default.max_examples // 2))
    @given(st.sampled_from(list(KEY_TYPES)), st.sampled_from(list(SEARCHES)), places, places)
    def compare(kind, search, mine, theirs):
        for table, chosen in (("t", mine), ("u", theirs)):
            keys = [None if place is None else KEY_TYPES[kind][place] for place in chosen]
            db.create(table, {"k": kind, "n": "int"}, [(keys[n % len(keys)], n) for n in range(60)])
            db.execute(f"ANALYZE TABLE {table}")
        rules = [
            {"assertion": "violation_count = 0", "condition": search},
            {"assertion": "sum(n) > 0", "filter": search},
        ]
        for check in both_ways(db, spec_of(rules)).checks:
            assert check.status != "error"
            copied[search] += COPIED in check.sql

    compare()
    assert {search: copied[search] > 0 for search in SEARCHES} == SEARCHES


def test_a_slow_subquerys_time_out_leaves_the_other_rules_their_values(db):
    fill(db)
    slow = {
        "assertion": "row_count >= 0",
        "filter": "query: EXISTS (SELECT 1 FROM t u WHERE u.n = t.n AND SLEEP(0.1) = 0)",
    }
    result = db.run(["row_count > 0", slow, "max(n) > 0"], query_timeout=1)
    assert [(check.value, check.reason) for check in result.checks] == [
        ("1000", None),
        (None, "timeout"),
        ("999", None),
    ]


@pytest.mark.parametrize("rule", [{"assertion": "violation_count = 0", "condition": "n > 9"}, {"assertion": "duplicate_count(k) = 0"}])  # fmt: skip
def test_long_values_in_failed_rows_are_cut_on_the_server(db, monkeypatch, rule):
    columns = {"n": "int", "k": "int", "body": "LONGBLOB", "note": "MEDIUMTEXT", "doc": "JSON"}
    rows = [(1, 7, b"\x01" * 200_000, "订" * 1000, f'["{"x" * 5000}"]'), (2, 7, b"\xff", "订" * 1001, None)]
    db.create("t", columns, rows)
    db.execute("ALTER TABLE t ADD hidden INT INVISIBLE")
    spec = spec_of([rule | {"collectFailedRows": True}])
    [plain] = run(db, spec, optimize="off")[0].checks
    received, read = [], pymysql.Connection._read_bytes
    monkeypatch.setattr(pymysql.Connection, "_read_bytes", lambda self, size: received.append(size) or read(self, size))
    [optimized] = run(db, spec)[0].checks
    assert (optimized.failed_rows, len(plain.failed_rows.rows)) == (plain.failed_rows, 2)
    assert sum(received) < 30_000


def test_fifty_tables_take_few_round_trips(db, monkeypatch):
    names = [f"shard_{number}" for number in range(50)]
    for name in names:
        db.execute(f"CREATE TABLE {name} (id INT PRIMARY KEY, v INT, KEY (v)) SELECT 1 AS id, 2 AS v")
    sent, send = [], pymysql.Connection._execute_command
    monkeypatch.setattr(pymysql.Connection, "_execute_command", lambda *given: sent.append(given) or send(*given))
    spec = {
        "datasets": [{"tables": [*names, "no_such"], "dataSource": {"name": "db"}}],
        "rules": ["duplicate_count(id) = 0"],
    }
    [result] = run(db, spec)
    assert [check.reason for check in result.checks] == [None] * 50 + ["no_table"]
    assert 50 < len(sent) <= 70
