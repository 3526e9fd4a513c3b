"""Rules over time, from the spec to the verdict."""

import random
from datetime import date, datetime, timedelta

import pytest

from dq_core import limits
from tests.support.backends import outcomes

DAY = "dt = '$[yyyymmdd]'"
# Rows for each day of 2026 before 31 March, which has 30.
COUNTS = {"0330": 20, "0329": 24, "0328": 16, "0327": 20, "0326": 20, "0325": 20, "0324": 60, "0301": 10, "0228": 15}
AT = "2026-03-31T02:00"


def fill(db, counts):
    rows = [(f"2026{day}", n, "ab"[n % 2]) for day, count in counts.items() for n in range(count)]
    db.create("t", {"dt": "text", "n": "int", "g": "text"}, rows, ("dt",))


@pytest.fixture
def history(tmp_path):
    return tmp_path / "history.db"


@pytest.mark.parametrize(
    ("form", "value", "points"),
    [
        ("1 day ago for row_count", "10", [1]),
        ("1 day ago percent for row_count", "0.5", [1]),
        ("7 day ago percent for row_count", "-0.5", [1]),
        ("1 week ago for row_count", "-30", [1]),
        ("1 month ago percent for row_count", "1", [1]),
        ("first of month percent for row_count", "2", [1]),
        ("previous cycle for row_count", "10", [1]),
        ("avg last 3 days percent for row_count", "0.5", [3]),
        ("average last 6 days for row_count", "10", [6]),
        ("var last 3 days percent for row_count", "2.5", [3]),
        ("2 days ago and 9 days ago for row_count", "6", [1, 0]),
        ("1 day ago for max(n)", "10", [1]),
        ("24 hours ago for avg(n)", "5", [1]),
    ],
)
def test_each_form_works_on_its_first_run(db, history, form, value, points):
    fill(db, COUNTS | {"0331": 30})
    check = db.check(f"change {form} != 0", filter=DAY, at=AT, history=history)
    assert (check.status, check.value) == ("pass", value), check.message
    assert [baseline["points"] for baseline in check.details["baselines"]] == points


@pytest.fixture
def run(mariadb, history):
    fill(mariadb, COUNTS | {"0331": 30})
    return lambda rule, filter=DAY, at=AT, **options: mariadb.check(
        rule, "t", filter, **{"at": at, "history": history} | options
    )


def test_any_breached_baseline_counts_and_gives_the_value(run):
    check = run(
        {
            "assertion": "change 1 day ago and 7 days ago percent for row_count",
            "warn": "when > 10%",
            "fail": "when < -40%",
        }
    )
    assert (check.status, check.value) == ("fail", "-0.5")
    assert check.message == "found 30: +50% against 20 (1 day ago); -50% against 60 (7 days ago)"


def test_an_empty_or_purged_window_is_no_baseline_until_it_is_loaded(run, mariadb):
    rule = "change 11 days ago percent for row_count < 1%"
    assert (run(rule).status, run(rule).reason) == ("warn", "no_baseline")
    mariadb.execute("INSERT INTO t VALUES ('20260320', 1, 'a')")
    assert run(rule).value == "29"


def test_a_stored_baseline_outlives_its_rows_whichever_rule_stored_it(run, mariadb):
    run("row_count > 0", at="2026-03-30T09:17")
    mariadb.execute("DELETE FROM t WHERE dt < '20260331'")
    assert run("change 1 day ago for row_count = 10").status == "pass"


def test_no_data_outranks_no_baseline(run):
    check = run("change 1 day ago for row_count < 99", at="2026-04-09T02:00")
    assert (check.status, check.reason) == ("fail", "no_data")


def test_from_zero(run):
    def changed(text):
        check = run({"assertion": "change 1 day ago percent for row_count < 900%", "filter": text})
        return check.status, check.value

    assert [changed("n > 99"), changed("n > 25")] == [("pass", "0"), ("fail", None)]


def test_a_filter_that_does_not_move_is_never_measured_again(run, mariadb):
    rule = "change 1 day ago for row_count = 0"
    assert run(rule, None).reason == "no_baseline"
    assert run(rule, "dt LIKE '$[yyyymm]%'").reason == "no_baseline"
    mariadb.execute("DELETE FROM t WHERE dt = '20260331'")
    # An earlier base time, run later, sees today's table and so stores nothing.
    run(rule, None, at="2026-03-30T02:00")
    assert run(rule, None, at="2026-04-01T15:45").value == "-30"
    assert run(rule, None).reason == "no_baseline"


def test_a_rerun_replaces_its_point(run, mariadb):
    run("row_count > 0", at="2026-03-30T02:00")
    mariadb.execute("DELETE FROM t WHERE dt = '20260330' AND n > 4")
    run("row_count > 0", at="2026-03-30T02:00")
    assert run("change 1 day ago for row_count > 0").value == "25"


def test_previous_cycle_is_the_last_earlier_day_that_ran(run):
    for at in ("2026-03-24T02:00", "2026-03-31T01:00", "2026-04-01T02:00"):
        run("row_count >= 0", at=at)
    assert run("change previous cycle for row_count < 0").value == "-30"


def test_an_hourly_run_compares_with_the_same_hour(mariadb, history):
    rows = [(datetime(2026, 3, day, hour),) for day in (4, 5) for hour in range(24) for _ in range(hour + day)]
    mariadb.create("t", {"at": "datetime"}, rows)
    options = {"filter": "at = '$[yyyy-mm-dd hh24-1/24]:00:00'", "history": history}
    mariadb.run(["row_count > 0"], at="2026-03-04T12:00", **options)
    rules = [f"change {baseline} for row_count > 0" for baseline in ("1 day ago", "2 hours ago", "avg last 4 hours")]
    assert outcomes(mariadb.run(rules, at="2026-03-05T11:00", **options)) == [
        ("pass", "1"),
        ("pass", "2"),
        ("pass", "2.5"),
    ]


def test_series_differ_by_metric_filter_and_variable(run, mariadb):
    stored = {"assertion": "invalid_count(g) >= 0", "valid": {"values": "a"}, "filter": "n < ${most}"}
    run(stored, at="2026-03-30T02:00", variables={"most": 9})
    mariadb.execute("DELETE FROM t WHERE dt < '20260331'")
    asked = stored | {"assertion": "change 1 day ago for invalid_count(G) = 0"}
    assert run(asked, variables={"most": 9, "unused": 1}).status == "pass"
    others = [
        run(asked, variables={"most": 8}),
        run(asked | {"valid": {"values": "b"}}, variables={"most": 9}),
        run(asked | {"filter": "n <= ${most}"}, variables={"most": 9}),
        run(asked | {"assertion": "change 1 day ago for invalid_percent(g) = 0"}, variables={"most": 9}),
    ]
    assert [check.reason for check in others] == ["no_baseline"] * 4


def test_custom_sql_and_comparisons_over_time(run):
    own = {"n": {"query": "SELECT COUNT(*) FROM ${table} WHERE dt = '$[yyyymmdd]'"}}
    assert run({"assertion": "change 1 day ago for n > 0", **own}).value == "10"
    assert run({"assertion": "change 11 days ago for n > 0", **own}).reason == "no_baseline"
    assert run("change 1 day ago for diff(sum(n), row_count) > 0").value == str((435 - 30) - (190 - 20))


def test_each_group_is_compared_with_its_own_past(run, mariadb):
    mariadb.execute("INSERT INTO t VALUES ('20260330', 1, 'gone'), ('20260331', 1, NULL), ('20260330', 1, 'a')")
    check = run("change 1 day ago percent for row_count(group_by=g) between -40% and 40%")
    found = {group["group"]["g"]: (group["status"], group["value"]) for group in check.details["failed_groups"]}
    assert found == {"b": ("fail", "0.5"), "gone": ("fail", "-1"), None: ("warn", None)}


def test_too_many_groups_for_history_is_an_error(run, monkeypatch):
    monkeypatch.setattr(limits, "GROUPS_WITH_HISTORY", 25)
    assert run("change 1 day ago for row_count(group_by=n) = 0").reason == "too_many_groups"


def test_a_baseline_that_cannot_be_measured_is_an_error_not_a_warning(run):
    check = run(
        "change 1 day ago for row_count < 99", "query: dt = '$[yyyymmdd]' AND IF(dt = '20260330', g, 0) + 0 = 0"
    )
    assert (check.status, "measuring the baseline at 2026-03-30" in check.message) == ("error", True)


def test_with_no_store_only_what_the_source_can_tell_is_judged(run):
    assert run("change avg last 28 days for row_count > 0", history=False).status == "pass"
    needy = [("change 1 day ago for row_count > 0", None), ("change avg last 29 days for row_count > 0", DAY)]
    assert [run(rule, text, history=False).reason for rule, text in needy] == ["no_history"] * 2


def test_the_order_of_a_backfill_cannot_leak_the_future(mariadb, tmp_path):
    chance = random.Random(7)
    days = [date(2026, 2, 22) + timedelta(days=n) for n in range(37)]
    counts = {f"{day:%m%d}": chance.choice([20, 21, 22, 30, 0]) for day in days[7:]}
    counts |= {f"{day:%m%d}": 20 for day in days[:7]}
    fill(mariadb, counts)
    rules = [
        f"change {form} percent for row_count between -20% and 20%"
        for form in ("1 day ago", "7 days ago", "avg last 7 days")
    ]

    def checks(order, name):
        return {day: mariadb.run(rules, filter=DAY, at=f"{day}T02:00", history=tmp_path / name).checks for day in order}

    forwards = checks(days[7:], "forwards")
    assert [[check.status for check in found] for found in forwards.values()] == [
        ["pass" if 20 <= counts[f"{day:%m%d}"] <= 22 else "fail"] * 3 for day in days[7:]
    ]
    for found in (forwards, checks(days[:6:-1], "backwards"), checks(chance.sample(days[7:], 30), "shuffled")):
        for day, own in found.items():
            used = [at for check in own for each in check.details.get("baselines", ()) for at in each["base_times"]]
            assert all(at < str(day) for at in used)
            assert bool(used) == bool(counts[f"{day:%m%d}"])


def test_anomaly_detection_reports_its_band_and_is_not_spoilt_by_the_incident(mariadb, history):
    days = [date(2026, 3, 1) + timedelta(days=n) for n in range(31)]
    fill(mariadb, {f"{day:%m%d}": 40 if day.day == 28 else 100 + day.day % 4 for day in days})
    checks = {
        day.day: mariadb.check("anomaly detection for row_count", filter=DAY, at=f"{day}T02:00", history=history)
        for day in [days[2], *days[-6:]]
    }
    assert {day: check.status for day, check in checks.items()} == {
        3: "warn",
        26: "pass",
        27: "pass",
        28: "fail",
        29: "pass",
        30: "pass",
        31: "pass",
    }
    band = checks[29].details["band"]
    assert 80 < float(band["low"]) < 101 < float(band["high"]) < 125


@pytest.mark.parametrize(
    ("change", "kind", "named"),
    [
        ("ADD extra INT FIRST", "column add", ["extra"]),
        ("DROP n", "column delete", ["n"]),
        ("MODIFY g VARCHAR(81)", "column type change", ["g (varchar(80) to varchar(81))"]),
        ("MODIFY g VARCHAR(80) FIRST", "column index change", ["g"]),
    ],
)
def test_schema_changes_are_named_and_a_rerun_gives_the_same_verdict(run, mariadb, change, kind, named):
    rule = {"assertion": "change for schema", "fail": f"when {kind}"}
    other = {
        "assertion": "change for schema",
        "warn": "when any changes",
        "fail": "when column " + ("add" if "DROP" in change else "delete"),
    }
    assert run(rule, at="20260330").reason == "no_baseline"
    mariadb.execute(f"ALTER TABLE t {change}")
    first = run(rule)
    assert (first.status, first.details["changes"]) == ("fail", {kind: named})
    assert [run(rule).message, run(other).status, run(rule, at="20260401").status] == [first.message, "warn", "fail"]
    mariadb.execute("ALTER TABLE t ADD later INT")
    assert run(rule, at="20260330").reason == "no_baseline"
    assert run(other, at="20260401").details["changes"] == {"column add": ["later"]}
    assert run(other).message.startswith(first.message)


def test_a_day_that_breached_is_no_baseline_until_its_rerun_passes(run, mariadb):
    rule = "change 1 day ago percent for row_count between -60% and 60%"
    mariadb.execute("UPDATE t SET dt = 'lost' WHERE dt = '20260330' AND n > 1")
    assert run(rule, at="2026-03-30T02:00").status == "fail"
    mariadb.execute("UPDATE t SET dt = '20260330' WHERE dt = 'lost'")
    assert run(rule).message == "found 30: +25% against 24 (1 day ago, stepped back to 2026-03-29 02:00)"
    assert run(rule, at="2026-03-30T02:00").status == "pass"
    mariadb.execute("DELETE FROM t WHERE dt = '20260330'")
    assert run(rule, at="2026-03-30T02:00").reason == "no_data"
    assert run(rule).message == "found 30: +50% against 20 (1 day ago)"


def test_rerunning_an_earlier_day_of_a_month_keeps_what_it_saw_then(run, mariadb):
    rule, month = "change 1 day ago for row_count >= 0", "dt LIKE '$[yyyymm]%'"
    run(rule, month, at="2026-03-29T02:00")
    mariadb.execute("DELETE FROM t WHERE dt = '20260324'")
    for _ in range(2):
        assert run(rule, month, at="2026-03-30T02:00").value == "-60"
        run(rule, month, at="2026-03-29T02:00")


def test_a_run_at_a_mistyped_future_time_holds_back_no_point(run):
    rule = "change 1 day ago for row_count = 0"
    for at in ("2126-03-30T02:00", "2026-03-30T02:00"):
        run(rule, None, at=at)
    assert run(rule, None).status == "pass"


def test_a_table_of_the_day_that_cannot_be_read_is_an_error_and_one_that_is_gone_is_not(maxcompute, history):
    for day in ("05", "06"):
        maxcompute.create(f"log_202603{day}", {"v": "int"}, [(1,)])
    maxcompute.service.deny("log_20260305")
    rules = [f"change {days} days ago for row_count = 0" for days in (1, 2)]
    assert [maxcompute.check(rule, "log_$[yyyymmdd]", history=history).reason for rule in rules] == [
        "denied",
        "no_baseline",
    ]
