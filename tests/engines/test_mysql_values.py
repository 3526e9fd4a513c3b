"""What MySQL and MariaDB would get wrong, or only warn about, if left to themselves."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.backends import outcomes


def counted(text):
    return {"assertion": "row_count >= 0", "filter": text}


def test_keys_follow_the_collation_and_lists_do_not(mysql):
    mysql.create("t", {"k": "text", "n": "int"}, [("a", None), ("A", None), ("á", 0), ("a ", 0), ("", 1), (None, 1)])
    rules = [
        "distinct_count(k) > 0",
        "distinct_count(k, n) > 0",
        {"assertion": "invalid_count(k) > 0", "valid": {"values": "a"}},
    ]
    assert [value for _, value in outcomes(mysql.run([*rules, counted("k = 'a'")]))] == ["2", "4", "4", "4"]


def test_a_latin1_column_compares_exactly_too(mysql):
    mysql.create("t", {"k": "VARCHAR(9) CHARACTER SET latin1"}, [("é",), ("É",), ("e",)])
    rules = [
        {"assertion": "invalid_count(k) = 2", "valid": valid} for valid in ({"values": ["é", "数"]}, {"regex": "^é$"})
    ]
    assert outcomes(mysql.run(rules)) == [("pass", "2")] * 2


def test_a_comparison_that_is_only_warned_about_is_an_error_without_the_rows_value(mysql):
    mysql.create("t", {"email": "text", "day": "date"}, [("ana@example.com", "2026-03-05")])
    coerced, bad_date, sound = mysql.run(
        [counted("query: email = 0"), counted("query: day >= '2026-13-01'"), counted("email = 0")]
    ).checks
    assert (coerced.status, bad_date.status, sound.status, sound.value) == ("error", "error", "pass", "0")
    assert "1292" in coerced.message
    assert "ana@" not in coerced.message
    assert "2026-13-01" in bad_date.message


def test_zero_dates(mysql):
    columns = {"d": "DATE NOT NULL", "ts": "TIMESTAMP NULL", "half": "DATE"}
    mysql.create("t", columns, [("0000-00-00", "0000-00-00", "2026-02-00"), ("2026-03-05", "2026-03-05 17:00", None)])
    listed = {"assertion": "missing_count(d) = 1", "missing": {"values": "0000-00-00"}}
    rules = ["missing_count(d) = 0", listed, "freshness(d) = 26h", "freshness(ts) = 1h", counted("d = '0000-00-00'")]
    assert outcomes(mysql.run(rules)) == [
        ("pass", "0"),
        ("pass", "1"),
        ("pass", "93600"),
        ("pass", "3600"),
        ("pass", "1"),
    ]
    # The same in WHERE as inside an aggregate.
    assert [mysql.check("row_count >= 0", filter=text).value for text in ("d IS NULL", "d IS NOT NULL")] == ["0", "2"]
    assert mysql.check("freshness(d) < 9d", filter="half IS NOT NULL").reason == "no_data"
    assert "not a real date" in mysql.check("freshness(half) < 9d").message


def test_bit_time_year_enum_json_and_binary_columns(mysql):
    columns = {
        "b": "BIT(8)",
        "t": "TIME",
        "y": "YEAR",
        "e": "ENUM('z','a')",
        "j": "JSON",
        "raw": "VARBINARY(4)",
        "u": "BIGINT UNSIGNED",
    }
    mysql.create(
        "t", columns, [(5, "-25:00:01", 2026, "z", "{}", b"\xff", 2**64 - 1), (200, None, 1999, "a", None, b"\xff", 1)]
    )
    rules = [
        "max(b) = 200",
        "sum(b) = 205",
        "min(y) = 1999",
        "missing_count(t) = 1",
        "missing_count(j) = 1",
        "duplicate_count(raw) = 1",
    ]
    rules += [
        f"sum(u) = {2**64}",
        "distinct_count(b, t, raw, u) = 2",
        {"assertion": "invalid_count(e) = 1", "valid": {"values": "a"}},
    ]
    rules += [{"assertion": "invalid_count(b) = 1", "valid": {"values": [5]}}]
    assert [check.message for check in mysql.run(rules).checks if check.status != "pass"] == []
    assert mysql.check("max(t) > 0").message == "max needs a number, but t is time."
    groups = mysql.check("row_count(group_by=[t, raw]) = 0").details["failed_groups"]
    assert {tuple(group["group"].values()) for group in groups} == {("-25:00:01", "0xff"), (None, "0xff")}


def test_one_null_in_thirty_thousand_is_not_rounded_away(mysql):
    mysql.create("t", {"v": "int"}, [(None,)] + [(1,)] * 29_999)
    assert outcomes(mysql.run(["missing_percent(v) = 0%"])) == [("fail", "0.00003333333333333333333333333333")]


def test_functions_keep_their_arguments(mysql):
    mysql.create(
        "t", {"at": "datetime", "s": "text", "date": "int", "end": "int"}, [("2026-03-05 10:00:00", " x ", 1, 2)]
    )
    filters = [
        "DATE_FORMAT(at, '%Y%m%d') = $[yyyymmdd-1]",
        "DATE(at) = DATE_SUB('$[yyyy-mm-dd]', INTERVAL 1 DAY)",
        "at + INTERVAL 16 HOUR = '$[yyyy-mm-dd hh24:mi:ss]'",
        "TIMESTAMPDIFF(HOUR, at, '$[yyyy-mm-dd]') = 14 AND EXTRACT(YEAR FROM at) = 2026",
        "TRIM(BOTH ' ' FROM s) = 'x' AND SUBSTRING(s FROM 2 FOR 1) = 'x' AND REPLACE(s, ' ', '') = LEFT('xy', 1)",
        "CAST(date AS DECIMAL(5,2)) = 1 AND CONVERT(end, SIGNED) = 2 AND IF(date = 1, end, 0) = 2",
        "query: JSON_EXTRACT('{\"a\": [7]}', '$.a[0]') = 7 AND s LIKE '% :x%' IS FALSE # why",
    ]
    assert [(check.value, check.message) for check in mysql.run(list(map(counted, filters))).checks] == [
        ("1", "found 1")
    ] * len(filters)


def test_a_day_compared_with_times_of_day_is_pointed_out(mysql):
    mysql.create("t", {"at": "datetime"}, [("2026-03-05 00:00:00",), ("2026-03-05 10:00:00",)])
    assert "selects only 00:00:00" in mysql.run(["row_count > 0"], filter="at = '$[yyyy-mm-dd-1]'").notes[0]


@pytest.mark.parametrize("at", ["2026-03-29T01:00", "2026-03-30T02:00", "2026-10-26T02:00", "2026-07-01T02:00"])
def test_timestamps_are_read_in_the_business_zone_across_daylight_saving(mysql, at):
    """The test servers have no time-zone tables, like most."""
    berlin = ZoneInfo("Europe/Berlin")
    base = datetime.fromisoformat(at).replace(tzinfo=berlin)
    instants = [base.astimezone(UTC) + timedelta(minutes=30 * n) for n in range(-120, 10)]
    mysql.create("t", {"ts": "instant", "n": "int"}, [(instant, n) for n, instant in enumerate(instants)])
    day = base.date() - timedelta(days=1)
    wanted = str(sum(n for n, instant in enumerate(instants) if instant.astimezone(berlin).date() == day))
    filters = [
        "ts >= '$[yyyy-mm-dd-1]' AND ts < '$[yyyy-mm-dd]'",
        "DATE(ts) = '$[yyyy-mm-dd-1]'",
        "DATE_FORMAT(ts, '%Y%m%d') = ${bizdate}",
    ]
    for text in filters:
        assert mysql.check("sum(n) > 0", filter=text, at=at, timezone="Europe/Berlin").value == wanted
    native = mysql.check("sum(n) > 0", filter=f"query: {filters[0]}", at=at, timezone="Europe/Berlin")
    assert native.value == wanted or (at[5:7] != "07" and "time-zone tables" in native.message)


def test_a_table_named_by_the_day(mysql):
    mysql.create("log_20260305", {"a": "int"}, [(1,)])
    check = mysql.check("row_count = 1", f"{mysql.database}.log_$[yyyymmdd-1]")
    assert (check.status, check.table) == ("pass", f"{mysql.database}.log_20260305")


def test_the_connection_cannot_write_even_through_a_function(mysql):
    mysql.create("t", {"a": "int"}, [(1,)])
    mysql.execute("CREATE FUNCTION wipe() RETURNS INT DETERMINISTIC BEGIN DELETE FROM t; RETURN 0; END")
    check = mysql.check({"assertion": "n = 0", "n": {"query": "SELECT wipe()"}})
    assert (check.status, "READ ONLY" in check.message) == ("error", True)
    assert mysql.execute("SELECT COUNT(*) FROM t") == ((1,),)


def test_a_wrong_dataset_filter_is_found_without_trying_every_rule(mysql):
    mysql.create("t", {"a": "int"}, [(1,)])
    result = mysql.run([counted(f"a > {n}") for n in range(50)], filter="query: nope = 1")
    assert ({check.reason for check in result.checks}, len(result.statements)) == ({"no_column"}, 2)


def test_a_wrong_grouped_rule_spares_the_others_on_its_groups(mysql):
    mysql.create("t", {"g": "int", "a": "int"}, [(1, 1), (2, 5)])
    wrong = {"assertion": "violation_count(group_by=g) = 0", "condition": "no_such(a) = 1"}
    assert outcomes(mysql.run(["max(a, group_by=g) < 3", wrong, "avg(a, group_by=g) > 0"])) == [
        ("fail", "1"),
        ("error", None),
        ("pass", "0"),
    ]


def test_groups_with_a_long_common_start_stay_apart(mysql):
    start = "x" * 3000
    mysql.create("t", {"id": "int", "k": "TEXT"}, [(1, f"{start}1"), (2, f"{start}2"), (1, f"{start}1")])
    check = mysql.check("duplicate_count(id, group_by=k) = 0")
    assert (check.status, check.details["groups"]) == ("fail", 2)


def test_a_zero_date_with_fractions_can_be_listed(mysql):
    mysql.create("t", {"at": "DATETIME(3)"}, [("0000-00-00",), ("2026-03-05",)])
    rules = [
        {"assertion": "missing_count(at) = 1", "missing": {"values": v}}
        for v in ("0000-00-00", "0000-00-00 00:00:00.000")
    ]
    assert mysql.run(rules).status == "pass"


def test_a_padded_hour_is_not_compared_with_a_bare_digit(mysql):
    mysql.create("t", {"at": "datetime"}, [("2026-03-05 09:00",), ("2026-03-05 10:00",)])
    found = mysql.run([counted(f"DATE_FORMAT(at, '%H') {test}") for test in (">= 9", "= 9", ">= 09", "= 10")])
    assert outcomes(found) == [("error", None), ("error", None), ("pass", "2"), ("pass", "1")]


def test_unix_times_are_read_in_the_business_zone_across_daylight_saving(mysql):
    late = datetime(2026, 3, 7, 23, 30, tzinfo=ZoneInfo("America/New_York"))
    mysql.create("t", {"s": "int"}, [(int(late.timestamp()),)])
    filters = [
        "DATE(FROM_UNIXTIME(s)) = '$[yyyy-mm-dd-1]'",
        "FROM_UNIXTIME(s, '%Y%m%d%H') = '$[yyyymmdd-1]23'",
        "s >= UNIX_TIMESTAMP('$[yyyy-mm-dd-1]') AND s < UNIX_TIMESTAMP('$[yyyy-mm-dd]')",
    ]
    assert (
        mysql.run(
            [{"assertion": "row_count = 1", "filter": f} for f in filters], at="2026-03-08T04:00", timezone=late.tzinfo
        ).status
        == "pass"
    )


def test_a_rule_filter_on_a_table_of_the_day_counts_as_the_datasets(mysql):
    mysql.create("t", {"id": "int"}, [(1,)])
    mysql.create("ids_20260306", {"id": "int"})
    rule = {"assertion": "missing_count(id) = 0", "filter": "id IN (SELECT id FROM ids_$[yyyymmdd])"}
    assert mysql.check(rule).reason == "no_data"


def test_no_engine_repeats_a_rows_value_in_an_error(db):
    db.create("t", {"email": "text", "n": "int"}, [("ana@example.com", 1)])
    check = db.check(counted("query: email = n"))
    assert (check.status, "ana@" in check.message) == ("error", False)
