"""A range beside a date function loses no row, and lets an index serve."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.optimizer.plans import answers, both_ways, run
from tests.support.backends import spec_of

DAY, COMPACT = "'$[yyyy-mm-dd]'", "'$[yyyymmdd]'"
DAYS = [
    DAY,
    f"DATE({COMPACT})",
    f"CAST({DAY} AS DATE)",
    f"DATE {DAY} - INTERVAL '1' DAY",
    f"{DAY} + INTERVAL -2 DAY",
    f"DATE_SUB({COMPACT}, INTERVAL 1 DAY)",
    f"ADDDATE(STR_TO_DATE({COMPACT}, '%Y%m%d'), INTERVAL 1 DAY)",
]
# Each has a place for a sign, and some for a day.
FORMS = [
    "DATE(at) {sign} {day}",
    "{day} {sign} DATE(ts)",
    "LEFT(at, 10) {sign} {day}",
    "DATE_FORMAT(at, '%Y%m%d') {sign} DATE_FORMAT({day}, '%Y%m%d')",
    "DATE_FORMAT(at, '%Y-%m') {sign} DATE_FORMAT({day}, '%Y-%m')",
    "TO_DAYS(at) {sign} TO_DAYS({day})",
    "TO_DAYS(ts) + 1 {sign} TO_DAYS({day}) - 1",
    "TO_DAYS({day}) - TO_DAYS(at) {sign} 1",
    "DATEDIFF({day}, at) {sign} 2",
    "-1 {sign} DATEDIFF(DATE(at), {day})",
    "DATE(FROM_UNIXTIME(s)) {sign} {day}",
    "FROM_UNIXTIME(s) {sign} {day}",
    "FROM_UNIXTIME(ms / 1000) {sign} '$[yyyy-mm-dd] 23:30:00'",
    "FROM_UNIXTIME(ms / 1000, '%Y%m%d') {sign} $[yyyymmdd]",
    "DATE_FORMAT(FROM_UNIXTIME(s), '%Y-%m-%d %H') {sign} '$[yyyy-mm-dd hh24]'",
    "DATE(at) {sign} {day} OR (DATE(at) = '$[yyyy-mm-dd-7]' AND n > 3)",
    "DATEDIFF({day}, at) BETWEEN 0 AND 2",
]


@pytest.fixture(scope="module")
def times(db):
    instants = [datetime(2026, 2, 20, tzinfo=UTC) + timedelta(minutes=half * 30) for half in range(48 * 22)]
    rows = [
        (n, f"{at:%F %T}", f"{at:%F %T}", at.timestamp(), at.timestamp() * 1000 - 1) for n, at in enumerate(instants)
    ]
    odd = ["2026-02-29", "2026-02-31 23:00", "2026-03-00", None]
    db.execute("SET sql_mode = 'ALLOW_INVALID_DATES'")
    columns = {"n": "int", "at": "datetime", "ts": "instant", "s": "INT UNSIGNED", "ms": "int"}
    db.create("t", columns, [*rows, *((5000, at, None, None, None) for at in odd)])
    db.execute("CREATE TABLE real_dates SELECT * FROM t WHERE n < 5000")
    return db


def has_range(sql):
    return bool(re.search(r"WHERE \(*`(at|ts|s|ms)` (>=|<) ", sql))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gets_a_range(times, form):
    for day in DAYS:
        assert has_range(times.check("sum(n) > 0", filter=form.format(sign="=", day=day)).sql), day


def test_the_same_rows_are_selected(times):
    @given(
        st.sampled_from(FORMS),
        st.sampled_from(["=", "<", "<=", ">", ">=", "<>"]),
        st.sampled_from(DAYS),
        st.sampled_from(["0228", "0301", "0302", "0303", "0304", "0308", "0309"]),
        st.sampled_from(["Asia/Shanghai", "America/New_York", "-12:00", "+13:00"]),
    )
    def compare(form, sign, day, date, zone):
        text = form.format(sign=sign, day=day)
        spec = spec_of(["row_count >= 0", "sum(n) >= 0"], filter=text)
        [tuned], [plain] = (run(times, spec, optimize=way, at=f"2026{date}", zone=zone) for way in ("on", "off"))
        if plain.status == "error":
            # MySQL 8 objects to the text of an impossible date, which the tuned plan may never read.
            assert form.startswith("LEFT")
            assert "had to guess" in plain.checks[0].message
            if tuned.status == "error":
                return
            [plain] = run(
                times, spec_of(spec["rules"], "real_dates", text), optimize="off", at=f"2026{date}", zone=zone
            )
        assert (answers(tuned.checks), tuned.status != "error") == (answers(plain.checks), True)

    compare()


def test_a_stored_31_february_still_counts_as_3_march(times):
    spec = spec_of(["max(n) > 0"], filter="DATEDIFF(at, '2026-03-03') = 0")
    assert both_ways(times, spec).checks[0].value == "5000"


@pytest.mark.parametrize(
    "text",
    [
        "DATE(at) = '2026-03-05' OR n = 1",
        "DATEDIFF(at, ts) = 0",
        "TO_DAYS(at) + TO_DAYS(at) = 1480090",
        "DATE(at) = DATE_SUB('2026-04-05', INTERVAL 1 MONTH)",
        "DATE(at) = STR_TO_DATE('20260503', '%Y%d%m')",
        "DATE_FORMAT(at, '%Y%m%d') >= DATE_FORMAT('2026-03-05', '%Y%d%m')",
        "DATE(FROM_UNIXTIME(s + 86400)) = '2026-03-05'",
    ],
)
def test_what_is_not_understood_gets_no_range(times, text):
    assert not has_range(times.check("sum(n) > 0", filter=text).sql)


@pytest.mark.parametrize(
    "text",
    [
        "DATE(at) = '2026-03-05' AND n = 0 || n",
        "(DATE(at) = '2026-03-05' AND n = 0 || n) AND n > 0",
        "DATE(at) = '2026-03-05' AND n = 1--1 OR n > 0",
        "DATE(at) = '2026-03-05' = 0",
        "DATE(at) = '2026-03-05' IS NOT NULL",
        "DATE(at) = '2026-03-05' AND n = 0 XOR n > 0",
        "DATE(at) = '2026-03-05' AND n > 1.0OR n > 0",
        "DATEDIFF(at, '2026-03-20') >= 0 --- a note\n 40",
        "{x n > 0 AND DATE(at) = '2026-03-05' AND n > 0} = 0",
    ],
)
def test_a_query_filter_is_read_as_mysql_reads_it(times, text):
    assert both_ways(times, spec_of(["row_count > 1000"], filter=f"query: {text}")).status == "pass"


@pytest.fixture
def junk(mysql):
    columns = {"at": "datetime", "ts": "instant", "z": "DATETIME NOT NULL", "end": "int", "case": "int"}
    mysql.create("t", columns, [(f"2026-03-{day:02}", "0000-00-00", "0000-00-00", 1, 1) for day in range(1, 29)])
    return mysql


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("YEAR(ts) < 1900 OR YEAR(ts) > 2100", "28"),
        ("query: z IS NULL", "28"),
        ("query: CASE WHEN end > 0 AND DATE(at) = '$[yyyy-mm-dd]' AND end > 0 THEN 0 ELSE 1 END = 1", "27"),
        ("query: DATE(at) = '$[yyyy-mm-dd]' AND t.case = 1 OR end > 0", "28"),
    ],
)
def test_a_filter_selects_the_same_rows_on_a_dataset_and_on_a_rule(junk, text, rows):
    on_rule = junk.run([{"assertion": "row_count = 0", "filter": text}, "row_count > 0"]).checks[0]
    assert (junk.check("row_count = 0", filter=text).value, on_rule.value) == (rows, rows)


def test_a_backfill_finds_zero_dates_as_one_run_does(junk):
    spec = spec_of(["row_count = 0"], filter="query: DATE(at) = '$[yyyy-mm-dd]' AND z IS NULL")
    assert [result.checks[0].value for result in run(junk, spec, days=[1, 3])] == ["1", "1"]
