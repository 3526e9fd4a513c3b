"""No optimisation may change an answer."""

import logging
import random
import threading
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta
from itertools import count, takewhile
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dq_core.engines.mysql.optimizer import lanes, narrowing
from tests.conftest import EVERY_MYSQL
from tests.engines.test_mysql_faults import account
from tests.optimizer.plans import answers, run
from tests.support.backends import outcomes, spec_of

RANGE = "at >= '$[yyyy-mm-dd-1]' AND at < '$[yyyy-mm-dd]'"
FILTERS = [
    RANGE,
    f"query: {RANGE}",
    f"{RANGE} AND a > 1",
    "dt = '$[yyyymmdd-1]'",
    "dt = $[yyyymmdd-1] AND b IS NOT NULL",
    "dt BETWEEN '$[yyyymmdd-2]' AND '$[yyyymmdd-1]'",
    "dt = '$[yyyymmdd-1]' OR a = 1",
    "DATE(at) = '$[yyyy-mm-dd-1]'",
    "query: DATE(at) = '$[yyyy-mm-dd-1]' AND a <> 2",
    "NOT DATE(at) = '$[yyyy-mm-dd-1]'",
    "'$[yyyy-mm-dd-1]' <= CAST(at AS DATE)",
    "DATE(at) < '$[yyyy-mm-dd-9]'",
    "DATE(at) IN ('$[yyyy-mm-dd-3]', '$[yyyy-mm-dd-1]')",
    "DATE_FORMAT(at, '%Y%m%d') = $[yyyymmdd-1]",
    "DATE_FORMAT(at, '%Y-%m-%d %H') BETWEEN '$[yyyy-mm-dd hh24-9/24]' AND '$[yyyy-mm-dd hh24]'",
    "DATE_FORMAT(at, '%Y%m') = '${yyyymm}'",
    "DATE_FORMAT(at, '%Y%m%d') > '${yyyymm}'",
    "DATE_FORMAT(at, '%d%m%Y') >= '$[ddmmyyyy-1]'",
    "YEAR(at) = ${yyyy} AND LEFT(at, 10) <= '$[yyyy-mm-dd-1]'",
    "at LIKE '$[yyyy-mm-dd-1]%'",
    "query: DATE(at) = '$[yyyy-mm-dd-1]' || a = 1",
    "query: dt = '$[yyyymmdd-1]' AND a = 2 || b = 7",
    "query: dt = $[yyyymmdd-1]",
    "dt || '' = '$[yyyymmdd-1]' AND DATE(at) <= '$[yyyy-mm-dd]'",
]
METRICS = ["row_count", "sum(id)", "avg(a)", "min(b)", "missing_percent(a)", "missing_count(b)", "missing_count(at)"]
METRICS += [f"duplicate_count({key})" for key in ("id", "a", "code", "a, b", "id, a", "code, b", "dt")]
METRICS += ["distinct_percent(code)", "sum(id, group_by=a)", "duplicate_count(code, group_by=b)"]
METRICS += ["max(id)", "min(id)", "freshness(at)", "missing_percent(b, group_by=code)", "avg(a, group_by=[dt, a])"]
METRICS += ["min(y)", "max(y, group_by=dt)", "sum(id, group_by=y)", "row_count(group_by=code)", "duplicate_count(y, a)"]
RULES = st.builds(
    lambda metric, text: {"assertion": f"{metric} < 0.5"} | ({"filter": text} if text else {}),
    st.sampled_from(METRICS),
    st.sampled_from(
        [None, None, "a = 1", "b IS NULL OR a > 2", "at < '$[yyyy-mm-dd hh24:mi:ss-1/2]'", "y = 2030", "code = 'c7'"]
    ),
)
SHORTCUTS = ["USE INDEX", "dq_window", "SELECT EXISTS", "SQL_BIG_RESULT", "AS `dq_0`"]
SCHEMAS = st.fixed_dictionaries(
    {
        "primary": st.sampled_from(["id", "id", "id", "id, dt", "dt, id", None]),
        "indexes": st.sets(
            st.sampled_from(
                ["KEY (at)", "KEY (dt)", "KEY (dt, a)", "KEY (dt(6))", "KEY (y)", "UNIQUE (code)", "UNIQUE (code, b)"]
            )
        ),
        "time": st.sampled_from(["DATETIME", "DATETIME(6) NOT NULL", "TIMESTAMP NULL", "DATE"]),
        "a": st.sampled_from(["INT", "INT NOT NULL"]),
        "order": st.sampled_from(["by time", "by time", "a few late", "shuffled"]),
        "pads": st.booleans(),
        "seed": st.integers(0, 99),
    }
)


def no_pad_collation(db):
    return "utf8mb4_nopad_bin" if "MariaDB" in db.version else "utf8mb4_0900_bin"


def fill(db, schema):
    chance = random.Random(schema["seed"])
    # MySQL 5.7 has no NO PAD collation.
    pads = schema["pads"] or db.version.startswith("5.7")
    edges = [timedelta(), timedelta(hours=23, minutes=59, seconds=59), timedelta(hours=16)]
    times = sorted(
        datetime(2026, 2, 20)
        + timedelta(days=day)
        + chance.choice([*edges, timedelta(seconds=chance.randrange(86_400))])
        for day in range(20)
        for _ in range(0 if day == 11 else 15)
    )
    ids = [3 * n for n in range(len(times))]
    for _ in range({"by time": 0, "a few late": 4, "shuffled": 900}[schema["order"]]):
        first, second = chance.sample(range(len(ids)), 2)
        ids[first], ids[second] = ids[second], ids[first]
    unique = "UNIQUE (code)" in schema["indexes"]
    odd = [
        "0000-00-00",
        *([] if "TIMESTAMP" in schema["time"] else ["2026-03-00 10:00:00"]),
        *([] if "NOT" in schema["time"] else [None]),
    ]
    rows = []
    for n, (key, at) in enumerate(zip(ids, times, strict=True)):
        b = chance.choice([None, n])
        code = chance.choice([None, f"c{n}", f"c{n}" if unique else "same"])
        if code == "same" and not pads:
            code += ["", " ", "\0"][n % 3]
        a = chance.choice([1, 2, 3, *([] if "NOT" in schema["a"] else [None])])
        rows.append(
            (key, f"{at:%Y%m%d}", chance.choice(odd) if n % 37 == 0 else at, a, b, code, [1970, 2030, 2069, 0][n % 4])
        )
    columns = {
        "id": "INT NOT NULL",
        "dt": "CHAR(8) NOT NULL",
        "at": schema["time"],
        "a": schema["a"],
        "b": "int",
        "code": "text" if pads else f"VARCHAR(80) COLLATE {no_pad_collation(db)}",
        "y": "YEAR",
    }
    keys = [f"PRIMARY KEY ({schema['primary']})"] * bool(schema["primary"]) + sorted(schema["indexes"])
    db.create("t", columns, rows, extra=", ".join(keys))
    db.execute("ANALYZE TABLE t")


@pytest.mark.parametrize("db", EVERY_MYSQL, indirect=True)
def test_the_tuned_plan_gives_the_plain_plans_answers(db):
    taken = Counter()

    @settings(max_examples=max(60, settings.default.max_examples // 2))
    @given(
        SCHEMAS,
        st.sampled_from(FILTERS),
        st.lists(RULES, min_size=1, max_size=8),
        st.sampled_from([[0], [0], [0, 1, 2, 7], range(10)]),
    )
    def compare(schema, text, rules, days):
        fill(db, schema)
        spec = spec_of(rules, filter=text)
        tuned, plain = (run(db, spec, days, optimize=way) for way in ("on", "off"))
        ours, theirs = ([check for result in results for check in result.checks] for results in (tuned, plain))
        spared = [n for n, check in enumerate(theirs) if check.status == "error" and ours[n].status != "error"]
        if spared:
            # The plain plan met an impossible date that the tuned one never read, so its answer is the one without it.
            assert all("had to guess" in theirs[n].message for n in spared)
            db.execute("DELETE FROM t WHERE CONCAT(at) LIKE '0000%' OR CONCAT(at) LIKE '2026-03-00%'")
            cleaned = [check for result in run(db, spec, days, optimize="off") for check in result.checks]
            theirs = [cleaned[n] if n in spared else check for n, check in enumerate(theirs)]
        assert answers(ours) == answers(theirs)
        taken.update("errors" if check.status == "error" else "compared" for check in theirs)
        sent = " ".join(sql for result in tuned for sql in result.statements)
        taken.update(sign for sign in SHORTCUTS if sign in sent)

    compare()
    assert [sign for sign in SHORTCUTS if not taken[sign]] == []
    assert taken["errors"] < taken["compared"] / 5


IN_ORDER = {
    "primary": "id",
    "indexes": {"KEY (at)", "UNIQUE (code)"},
    "time": "DATETIME(6) NOT NULL",
    "a": "INT NOT NULL",
    "order": "by time",
    "pads": True,
    "seed": 1,
}


def test_what_the_schema_proves_is_left_out_and_a_date_function_becomes_a_key_range(db):
    fill(db, IN_ORDER)
    rules = [
        "missing_count(a) = 0",
        "duplicate_count(id) = 0",
        "duplicate_count(code) = 0",
        "duplicate_count(id, b) = 0",
    ]
    [result] = run(db, spec_of(rules, filter="DATE(at) = '$[yyyy-mm-dd-1]'"), [0])
    assert result.statements == [
        "SELECT COUNT(*), COUNT(`code`), COUNT(DISTINCT COALESCE(`code`)) FROM `t` USE INDEX (`PRIMARY`) "
        "WHERE `id` BETWEEN 540 AND 582 AND `at` >= '2026-03-05 00:00:00' AND `at` < '2026-03-06 00:00:00' AND DATE(`at`) = '2026-03-05'"
    ]


KEYS = {
    "BIGINT UNSIGNED": lambda n: 2**64 - 1000 + n,
    "VARCHAR(9)": lambda n: f"{'aB_d'[n // 100]}{n:03}",
    "VARCHAR(9) COLLATE utf8mb4_bin": lambda n: f"{'Ba'[n // 200]}'\\{n:03}",
    "BINARY(3)": lambda n: n.to_bytes(2),
}


@pytest.mark.parametrize("kind", KEYS)
def test_a_key_range_misses_no_row_of_the_slice(db, kind):
    narrowed = Counter()

    @settings(max_examples=settings.default.max_examples // 4)
    @given(st.integers(0, 380), st.sets(st.integers(0, 399), max_size=3))
    def compare(first, strays):
        chosen = {*range(first, first + 20), *strays}
        # The strays lie in the middle of the index, where its ends do not show them.
        times = {n: f"2026-03-05 12:{(30 if n in strays else n - first) % 60}" for n in chosen}
        times |= {first + 19: "2026-03-05 23:00"}
        rows = [(KEYS[kind](n), times.get(n, "2026-03-01"), n) for n in range(400)]
        db.create("t", {"k": kind, "at": "datetime", "n": "int"}, rows, extra="PRIMARY KEY (k), KEY (at)")
        db.execute("ANALYZE TABLE t")
        check = db.check("sum(n) >= 0", filter=RANGE)
        assert check.value == str(sum(chosen))
        narrowed[check.sql.count("BETWEEN")] += 1

    with mock.patch.object(narrowing, "_SAMPLE", 1):
        compare()
    assert narrowed[1] > 0 < narrowed[2]


def test_a_key_that_the_charset_may_have_changed_gives_no_range(db):
    rows = [(f"订{n:03}", f"2026-03-{1 + n // 20:02}", 1) for n in range(400)]
    db.create("t", {"k": "text", "at": "datetime", "n": "int"}, rows, extra="PRIMARY KEY (k), KEY (at)")
    db.execute("ANALYZE TABLE t")
    [check] = run(db, spec_of(["sum(n) > 0"], filter=RANGE), url=f"{db.url}?charset=latin1")[0].checks
    assert (check.value, "BETWEEN" in check.sql) == ("20", False)


def test_scattered_rows_are_not_narrowed(db):
    fill(db, IN_ORDER | {"order": "shuffled"})
    assert "USE INDEX" not in db.check("max(a) > 0", filter=RANGE).sql


def test_constraints_that_nothing_enforces_prove_nothing(db):
    db.execute("CREATE TABLE part (id INT NOT NULL, UNIQUE (id)) ENGINE=MyISAM")
    db.execute("CREATE TABLE merged (id INT NOT NULL, UNIQUE (id)) ENGINE=MERGE UNION=(part)")
    assert "COUNT(`id`), COUNT(DISTINCT `id`)" in db.check("duplicate_count(id) = 0", "merged").sql


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (f"{RANGE} AND b = 1", None),
        ("dt >= '20260305' AND a = 1", "ADD INDEX (`a`, `dt`)"),
        ("query: dt = '20260305'", "ADD INDEX (`dt`)"),
        ("DAYOFWEEK(at) = 1", "no index could serve it"),
    ],
)
def test_the_log_says_when_the_whole_table_is_read(db, caplog, text, advice):
    fill(db, IN_ORDER)
    with caplog.at_level(logging.INFO):
        db.run(["row_count >= 0"], filter=text)
    assert [advice in line for line in caplog.messages if "reads all of t" in line] == [True] * bool(advice)


HEAVY = [{"assertion": f"duplicate_percent({column}) >= 0"} for column in ("a", "b", "dt", "at")]


def test_heavy_rules_use_a_second_connection_unless_the_account_may_have_only_one(db):
    fill(db, IN_ORDER)
    spec = spec_of(HEAVY, filter=RANGE)
    [divided], [whole] = run(db, spec, [0]), run(db, spec, [0], url=f"{db.url}?max_connections=1")
    assert (len(divided.statements), len(whole.statements), outcomes(divided)) == (2, 1, outcomes(whole))
    with account(db, "t", require="WITH MAX_USER_CONNECTIONS 1") as url:
        assert outcomes(run(db, spec, [0], url=url)[0]) == outcomes(whole)


def test_custom_queries_on_a_big_table_run_side_by_side(db):
    fill(db, IN_ORDER)
    rules = [{"assertion": f"{name} > 0", name: {"query": f"SELECT CONNECTION_ID() AS {name}"}} for name in "xyz"]
    spec = spec_of(rules)
    used = [
        {check.value for check in run(db, spec, url=db.url + tail)[0].checks} for tail in ("", "?max_connections=1")
    ]
    assert list(map(len, used)) == [2, 1]


def test_a_small_slice_of_a_big_table_keeps_to_one_connection(db, monkeypatch):
    monkeypatch.setattr(lanes, "MIN_ROWS_TO_DIVIDE", 100)
    fill(db, IN_ORDER)
    assert len(run(db, spec_of(HEAVY, filter=RANGE))[0].statements) == 1


def test_a_rules_numbers_come_from_one_snapshot_under_a_concurrent_writer(db):
    """Each transaction keeps half of the day's `b` NULL, adds rows past the key range, and mirrors them in `u`."""
    fill(db, IN_ORDER)
    db.execute("DELETE FROM t WHERE at >= '2026-03-05'")
    db.execute("CREATE TABLE u LIKE t")
    started, stop = threading.Event(), threading.Event()

    def write():
        with closing(db.connect()) as connection, connection.cursor() as cursor:
            for key in takewhile(lambda _: not stop.is_set(), count(1000, 2)):
                connection.begin()
                for table in ("t", "u"):
                    pair = [(key, key, None), (key + 1, key, key)]
                    cursor.executemany(
                        f"INSERT INTO {table} VALUES (%s, '', '2026-03-05 10:00', %s, %s, NULL, NULL)", pair
                    )
                    cursor.execute(
                        f"DELETE FROM {table} WHERE id IN (%s, %s)", [key - 20, key - 19] * (key >= 1020) or [-1, -1]
                    )
                connection.commit()
                started.set()

    sides = [
        {"tables": name, "name": name, "primary": name == "t", "filter": RANGE, "dataSource": {"name": "db"}}
        for name in "tu"
    ]
    # The wrong rule makes the shared statement split, so that the parts run in later rounds.
    rules = [
        "missing_percent(b) = 50%",
        "duplicate_percent(a) = 50%",
        "diff(sum(id), sum(u.id)) = 0",
        "diff(max(a), max(u.a)) = 0",
    ]
    spec = {"datasets": sides, "rules": [*rules, {"assertion": "row_count > 0", "filter": "no_such(a) = 1"}]}
    writer = threading.Thread(target=write)
    writer.start()
    try:
        started.wait()
        results = [run(db, spec, [0])[0] for _ in range(25)]
    finally:
        stop.set()
        writer.join()
    assert {check.status for result in results for check in result.checks[:-1]} == {"pass"}
    assert len({result.checks[2].details["sides"][0] for result in results}) > 5, "the writer did write meanwhile"
