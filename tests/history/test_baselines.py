"""Which point a rule takes as its baseline, and what it says when it has none."""

import itertools
import json
from datetime import datetime

import pytest

from tests.history.shop import MOVING, WHOLE, Shop, at, dt

DAILY = "change 1 day ago percent for sum(n) between -30% and 30%"
WEEKLY = "change 7 days ago percent for sum(n) between -30% and 30%"
GROUPED = "change 1 day ago percent for sum(n, group_by=g) between -30% and 30%"


@pytest.fixture
def shop(mariadb, tmp_path):
    return Shop(mariadb, tmp_path)


@pytest.fixture
def whole(mariadb, tmp_path):
    return Shop(mariadb, tmp_path, WHOLE)


def letters(shop, rules, days):
    return "".join(status[0].upper() for status in shop.statuses(rules, days))


def lose(shop, days):
    for day in days:
        shop.load(day, 0.1)


def test_a_rule_steps_back_by_its_own_distance_and_names_the_day(shop):
    lose(shop, [0])
    assert shop.run(WEEKLY, 0).status == "fail"
    check = shop.run(WEEKLY, 7)
    assert check.message == "found 2,020: -0.9804% against 2,040 (7 days ago, stepped back to 2026-02-22 02:00)"


def test_a_window_reaches_a_day_further_for_a_failed_one(shop):
    rule = "change avg last 3 days percent for sum(n) between -30% and 30%"
    lose(shop, [0])
    shop.run(rule, 0)
    assert shop.run(rule, 1).details["baselines"][0]["base_times"] == [
        "2026-02-28T02:00:00+08:00",
        "2026-02-27T02:00:00+08:00",
        "2026-02-26T02:00:00+08:00",
    ]


@pytest.mark.parametrize(
    "rule", [DAILY, WEEKLY, GROUPED, "change avg last 7 days for sum(n) > -500", "anomaly detection for sum(n)"]
)
def test_an_outage_of_four_months_stays_red_and_its_repair_is_green(mariadb, tmp_path, rule):
    shop = Shop(mariadb, tmp_path, days=range(-30, 130))
    shop.db.execute(f"UPDATE t SET n = 100 WHERE dt BETWEEN '{dt(1)}' AND '{dt(120)}'")
    shop.backfill(rule, -20, 118)
    assert shop.statuses(rule, range(119, 123)) == ["fail", "fail", "pass", "pass"]


@pytest.mark.parametrize("rule", [WEEKLY, "change avg last 7 days percent for sum(n) > -30%"])
def test_an_outage_that_began_before_the_rule_does_not_become_its_baseline(shop, rule):
    lose(shop, range(-3, 12))
    assert shop.statuses(rule, range(14)) == ["fail"] * 12 + ["pass"] * 2


def test_each_batch_of_a_backfill_measures_its_own_baselines(mariadb, tmp_path, capsys):
    shop = Shop(mariadb, tmp_path, days=range(-2, 140))
    assert shop.backfill(DAILY, 0, 138, "--step", "2d", "--format", "json") == 0
    runs = json.loads(capsys.readouterr().out)["runs"]
    assert {run["checks"][0]["message"].rpartition(" (")[2] for run in runs} == {"1 day ago)"}


def test_an_outage_that_began_on_a_skipped_day_is_seen(shop):
    shop.run(DAILY, 0)
    lose(shop, range(1, 4))
    assert shop.statuses(DAILY, [3, 1, 2, 4]) == ["fail", "fail", "fail", "pass"]


def test_a_backfill_of_the_time_before_a_rule_does_not_turn_today_red(shop):
    lose(shop, range(1, 5))
    assert shop.statuses(DAILY, [3, 2, 1, 4]) == ["pass", "pass", "fail", "pass"]


@pytest.mark.parametrize("filter", [WHOLE, "dt = '$[yyyymmdd]'"])
def test_editing_the_threshold_or_renaming_the_spec_does_not_end_an_outage(mariadb, tmp_path, filter):
    shop = Shop(mariadb, tmp_path, filter)
    lose(shop, range(2, 9))
    shop.statuses(DAILY, range(5))
    assert shop.today(DAILY.replace("30", "40"), 5).status == "fail"
    assert shop.today(DAILY, 6, name="renamed").status == "fail"
    assert shop.today(DAILY.replace("30", "95"), 7).status == "pass"


@pytest.mark.parametrize(
    ("band", "totals", "statuses"),
    [
        ("50 and 150", [1000, 1100, 1130, 1160, 1400, 1500], "WPFFPP"),
        ("50 and 150", [1000, 1100, *range(1600, 2900, 100)], "WP" + "F" * 13),
        ("0 and 150", [1000, 1100, 1200, 500, 1300, 1400], "WPPFPP"),
        ("-100 and 150", [1020, 990, 970, 940, *[500] * 20], "WPPP" + "F" * 20),
    ],
)
def test_growth_is_added_only_for_a_rule_that_forbids_standing_still(whole, band, totals, statuses):
    for day, total in enumerate(totals):
        whole.db.execute(f"UPDATE t SET n = {total} WHERE dt = '{dt(day)}'")
    assert letters(whole, f"change 1 day ago for max(n) between {band}", range(len(totals))) == statuses


def test_an_outage_in_a_rules_first_week_does_not_become_its_baseline(whole):
    lose(whole, range(3, 12))
    assert letters(whole, WEEKLY, range(22)) == "W" * 7 + "F" * 5 + "P" * 10


def test_nor_does_one_whose_earlier_days_are_purged(shop):
    lose(shop, range(-3, 9))
    shop.db.execute(f"DELETE FROM t WHERE dt < '{dt(-7)}'")
    assert letters(shop, WEEKLY, range(16)) == "F" * 9 + "P" * 7


@pytest.mark.parametrize("rule", [DAILY, "anomaly detection for sum(n)"])
def test_a_spec_that_saw_no_fault_does_not_end_the_outage_of_a_renamed_one(shop, rule):
    lose(shop, range(1, 12))
    shop.backfill(rule, -20, 9)
    for day in range(10):
        shop.db.run_spec(shop.spec("sum(n) > 0", "plain"), at=at(day).replace("T02", "T03"), history=shop.history)
    renamed = shop.db.run_spec(shop.spec(rule, "renamed"), at=at(10).replace("T02", "T03"), history=shop.history)
    assert renamed.status == "fail"


@pytest.mark.parametrize(("today", "status"), [(0.1, "fail"), (1, "pass")])
def test_a_new_rule_starts_with_another_specs_point_although_the_source_has_lost_it(shop, today, status):
    shop.run("sum(n) > 0", 0, name="plain")
    shop.load(0, 0.1)
    shop.load(1, today)
    assert shop.run(DAILY, 1).status == status


def test_a_lenient_twin_does_not_forget_a_group_for_a_strict_rule(shop):
    shop.db.execute(f"DELETE FROM t WHERE g = 'west' AND dt > '{dt(0)}'")
    assert letters(shop, [GROUPED, {"assertion": GROUPED, "onEmpty": "pass"}], range(4)) == "PFFF"


@pytest.mark.parametrize(("filter", "status"), [(WHOLE, "error"), (MOVING, "fail")])
@pytest.mark.parametrize("first_day", [2, 3])
def test_renaming_the_host_does_not_end_an_outage(mariadb, tmp_path, filter, status, first_day):
    shop = Shop(mariadb, tmp_path, filter)
    lose(shop, range(1, 9))
    shop.statuses(DAILY, range(3))
    shop.db.url = shop.db.url.replace("127.0.0.1", "localhost")
    assert shop.statuses(DAILY, [first_day, 4]) == [status] * 2
    shop.accept(DAILY, 4)
    assert shop.today(DAILY, 5).status == "pass"


def test_a_period_that_is_still_filling_is_not_compared_with_a_whole_one(mariadb, tmp_path, monkeypatch):
    def run_on_time(shop, rule, at):
        monkeypatch.setattr("time.time", datetime.fromisoformat(f"{at}+08:00").timestamp)
        return mariadb.run_spec(shop.spec(rule), at=at, history=shop.history).status[0].upper()

    month = Shop(mariadb, tmp_path, "dt LIKE '$[yyyymm]%'", days=range(-28, 3))
    assert run_on_time(month, "change 1 month ago percent for row_count > -30%", at(2)) == "W"
    today = Shop(mariadb, tmp_path, days=[-1])
    found = ""
    for day, hour in itertools.product(range(3), (1, 2, 3)):
        today.load(day, hour / 3)
        found += run_on_time(today, DAILY, f"2026-03-0{day + 1}T0{hour}:00")
    assert found == "WWW" + "PPP" * 2


def test_a_lasting_failure_says_when_its_baseline_had_no_run(shop):
    lose(shop, [-1])
    shop.run(DAILY, 0)
    assert "2026-02-28 02:00 had no run" in shop.run(DAILY, 1).message
    shop.load(-1)
    assert letters(shop, DAILY, [-1, 1]) == "PP"


def test_one_of_several_baselines_cannot_be_missing_for_ever(whole):
    assert letters(whole, "change 2 days ago and 3 days ago for sum(n) > -99", [0, 2, 4]) == "WPE"


def test_each_group_steps_back_alone(shop):
    shop.db.execute(f"UPDATE t SET n = IF(g = 'east', 100, 1250) WHERE dt = '{dt(0)}'")
    shop.db.execute(f"UPDATE t SET n = IF(g = 'east', 100, 1500) WHERE dt = '{dt(1)}'")
    shop.run(GROUPED, 0)
    assert shop.run(GROUPED, 1).message == "1 of 2 groups did not pass: g='east' (-90.2% against 2026-02-28 02:00)"


@pytest.mark.parametrize(
    ("collation", "spelling", "same"),
    [
        ("utf8mb4_general_ci", "ÉAST ", True),
        ("utf8mb4_unicode_ci", "Eaßt", False),
        ("latin1_swedish_ci", "East", True),
        ("utf8mb4_bin", "east  ", True),
        ("utf8mb4_bin", "East", False),
    ],
)
def test_a_group_is_the_same_just_where_its_collation_says_so(mysql, tmp_path, collation, spelling, same):
    shop = Shop(mysql, tmp_path, days=range(-1, 3))
    mysql.execute(f"ALTER TABLE t MODIFY g VARCHAR(9) COLLATE {collation}")
    shop.run(GROUPED, 0)
    shop.load(1, groups=[spelling, "west"])
    assert shop.statuses(GROUPED, [1, 2]) == (["pass", "pass"] if same else ["fail", "pass"])


def test_a_group_keeps_its_past_under_a_duckdb_collation(duck, tmp_path):
    duck.create(
        "t", {"dt": "text", "g": "VARCHAR COLLATE NOCASE", "n": "int"}, [("20260305", "a", 1), ("20260306", "A", 1)]
    )
    assert duck.check(GROUPED, filter="dt = '$[yyyymmdd]'", history=tmp_path / "h.db").message == "all 1 groups pass"


@pytest.mark.parametrize(
    ("filter", "rule"),
    [
        ("dt >= '$[yyyymmdd]'", DAILY),
        ("n > 0", {"assertion": "change 1 day ago for violation_count = 0", "condition": "dt > '$[yyyymmdd]'"}),
    ],
)
def test_rows_that_cannot_be_told_by_day_are_never_measured_as_a_baseline(mariadb, tmp_path, filter, rule):
    assert Shop(mariadb, tmp_path, filter).run(rule, 0).reason == "no_baseline"


def test_another_rule_cannot_use_up_the_baselines_that_a_run_may_measure(shop):
    greedy = [f"change {days} days ago for sum(n) > -99" for days in range(1, 10)]
    result = shop.db.run_spec(shop.spec(greedy), at="2026-03-01T02:00", history=shop.history)
    assert {check.status for check in result.checks} == {"pass"}


def test_a_day_given_as_a_variable_is_an_error_once_the_rule_is_no_longer_new(mariadb, tmp_path):
    shop = Shop(mariadb, tmp_path, "dt = '${day}'")
    checks = [shop.run(DAILY, day, variables={"day": dt(day)}) for day in range(4)]
    assert [check.status for check in checks] == ["warn", "warn", "error", "error"]
    assert (checks[2].reason, "write a time variable" in checks[2].message) == ("no_baseline", True)


def test_a_new_value_of_a_variable_beside_old_ones_is_new(mariadb, tmp_path):
    shop = Shop(mariadb, tmp_path, f"{WHOLE} AND g = '${{g}}'")
    for day in range(4):
        shop.today(DAILY, day, variables={"g": "east"})
    assert [shop.today(DAILY, day, variables={"g": "west"}).status for day in (4, 5)] == ["warn", "pass"]


def test_a_renamed_host_starts_afresh_if_nothing_is_failing(whole):
    whole.statuses(DAILY, range(2))
    whole.db.url = whole.db.url.replace("127.0.0.1", "localhost")
    assert letters(whole, DAILY, [2, 3]) == "WP"


def test_runs_that_never_fall_on_the_baselines_day_are_an_error(whole):
    assert whole.statuses("change 3 days ago for sum(n) > -99", [0, 2, 4]) == ["warn", "warn", "error"]


SCHEMA = {"assertion": "change for schema", "warn": "when column add", "fail": "when column type change"}


def test_each_spec_is_warned_of_a_new_column_once(whole):
    for name in ("a", "b"):
        whole.run(SCHEMA, 0, name=name)
    whole.db.execute("ALTER TABLE t ADD extra INT")
    assert [whole.run(SCHEMA, day, name=name).status for day in (1, 2) for name in "ab"] == ["warn"] * 2 + ["pass"] * 2


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ("n BIGINT UNSIGNED", "n (bigint to bigint unsigned)"),
        ("n BIGINT NOT NULL", "n (bigint null to bigint not null)"),
        ("g VARCHAR(80) CHARSET latin1", "g (varchar(80) character set utf8mb4 to varchar(80) character set latin1)"),
        ("n BIGINT(7)", None),
        ("g VARCHAR(80) COLLATE utf8mb4_bin", None),
    ],
)
def test_what_is_part_of_a_type(mysql, tmp_path, change, told):
    shop = Shop(mysql, tmp_path, days=[0])
    shop.run(SCHEMA, 0)
    mysql.execute(f"ALTER TABLE t MODIFY {change}")
    assert shop.run(SCHEMA, 1).details["changes"] == ({"column type change": [told]} if told else {})


def test_a_failed_schema_day_is_green_when_it_is_cleared_after_the_repair(whole):
    whole.run(SCHEMA, 0)
    whole.db.execute("ALTER TABLE t MODIFY n INT")
    assert whole.statuses(SCHEMA, [1, 2]) == ["fail", "fail"]
    whole.db.execute("ALTER TABLE t MODIFY n BIGINT")
    assert whole.statuses(SCHEMA, [1, 3]) == ["pass", "pass"]


def test_a_rerun_of_the_first_day_does_not_hide_a_change(whole):
    whole.run(SCHEMA, 0)
    whole.db.execute("ALTER TABLE t MODIFY n INT")
    assert letters(whole, SCHEMA, [0, 1]) == "WF"


def test_specs_of_one_name_in_two_folders_are_two_specs(whole):
    for folder in "ab":
        (whole.folder / folder).mkdir()
        whole.run(SCHEMA, 0, name=f"{folder}/orders")
    whole.db.execute("ALTER TABLE t ADD extra INT")
    assert [whole.run(SCHEMA, 1, name="a/orders").status, whole.run(SCHEMA, 2, name="b/orders").status] == ["warn"] * 2
