"""`dq accept` and `dq backfill --accept`."""

import json
import shlex

import pytest

from dq_core.cli import main
from dq_core.report.text import summary, table_lines
from tests.history.shop import MOVING, WHOLE, Shop, at, dt

BAND = "between -30% and 30%"
DAILY = f"change 1 day ago percent for sum(n) {BAND}"
RULES = [
    DAILY,
    f"change 7 days ago percent for sum(n) {BAND}",
    f"change 1 day ago and 7 days ago percent for sum(n) {BAND}",
    f"change avg last 7 days percent for sum(n) {BAND}",
    "change 7 days ago for sum(n) between -100 and 100",
    "change var last 7 days for sum(n) between -6 and 6",
    f"change 7 days ago percent for sum(n, group_by=g) {BAND}",
    "anomaly detection for sum(n)",
]


@pytest.fixture
def shop(mariadb, tmp_path):
    return Shop(mariadb, tmp_path)


def shrink(shop, first_day, by=10):
    shop.db.execute(f"UPDATE t SET n = n / {by} WHERE dt >= '{dt(first_day)}' AND dt <> 'today'")


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("filter", [MOVING, WHOLE])
def test_one_acceptance_ends_a_new_level_and_a_further_drop_is_red(mariadb, tmp_path, rule, filter):
    shop = Shop(mariadb, tmp_path, filter)
    shrink(shop, 9)
    assert shop.statuses(rule, range(12))[-3:] == ["fail"] * 3
    assert shop.accept(rule, 11) == 0
    # The first is the failed task, cleared.
    assert shop.statuses(rule, range(11, 22)) == ["pass"] * 11
    shrink(shop, 22)
    assert shop.today(rule, 22).status == "fail"


@pytest.mark.parametrize("rule", RULES[1:2] + RULES[3:4] + RULES[-1:])
def test_an_accepted_dip_excuses_no_later_one(shop, rule):
    shop.backfill(rule, -20, -1)
    shop.load(0, 0.5)
    shop.load(2, 0.5)
    shop.run(rule, 0)
    shop.accept(rule, 0)
    assert shop.statuses(rule, [1, 2]) == ["pass", "fail"]


@pytest.mark.parametrize("metric", ["row_count(group_by=g)", "sum(n, group_by=g)"])
@pytest.mark.parametrize("baseline", ["1 day ago", "3 days ago", "avg last 3 days"])
def test_a_vanished_group_is_missed_until_that_is_accepted(shop, metric, baseline):
    rule = f"change {baseline} percent for {metric} {BAND}"
    shop.db.execute(f"DELETE FROM t WHERE g = 'west' AND dt >= '{dt(0)}'")
    assert shop.statuses(rule, range(6)) == ["fail"] * 6
    shop.accept(rule, 5)
    assert shop.statuses(rule, range(5, 10)) == ["pass"] * 5


def test_the_printed_command_works_as_it_is_and_records_who_and_when(store, shop, capsys):
    shrink(shop, 0)
    result = shop.db.run_spec(json.loads(shop.spec(DAILY).read_text()), at=at(0), history=store)
    command = result.checks[0].details["accept_command"]
    assert command in summary(result)
    assert any(line.endswith(command) for line in table_lines(result))
    assert ("USER:PASSWORD@" in command) == (not store.startswith("sqlite"))
    _, *words, history = shlex.split(command)
    assert main([*words, store if "@" in history else history, "--by", "ana"]) == 0
    check = shop.db.run_spec(json.loads(shop.spec(DAILY).read_text()), at=at(0), history=store).checks[0]
    assert (check.status, "ana accepted 2026-03-01 02:00 as normal" in check.message) == ("pass", True)
    capsys.readouterr()
    main(["history", "t", "--history", store])
    assert "2026-03-01T02:00:00+08:00  200   accepted by ana at 20" in capsys.readouterr().out


def test_only_the_named_rule_of_that_spec_is_accepted(shop):
    rules = [{"assertion": DAILY, "name": "Volume"}, "change 1 day ago for max(n) > -50"]
    shrink(shop, 0)
    shop.run(rules, 0)
    shop.run(rules, 0, name="another")
    assert shop.accept(rules, 0, "--rule", "Volume") == 0
    assert [shop.run(rules, 1).status, shop.run(rules[::-1], 1).status] == ["pass", "fail"]
    assert shop.run(rules, 1, name="another").status == "fail"


def test_a_rerun_after_a_repair_takes_the_acceptance_back(shop):
    shop.load(0, 0.1)
    shop.run(RULES[1], 0)
    shop.accept(RULES[1], 0)
    shop.load(0)
    shop.load(1, 0.1)
    assert shop.statuses(RULES[1], [0, 1]) == ["pass", "fail"]


@pytest.mark.parametrize(
    ("rules", "arguments", "cause"),
    [
        (DAILY, ["--at", "20260301"], "The nearest: 2026-03-01T02:00:00+08:00"),
        (DAILY, ["--at", at(1)], "no run with data"),
        (DAILY, ["--at", at(0), "--rule", "Volume"], 'no rule over time has the name "Volume"'),
        (RULES[1], ["--at", at(0)], "no run of such a rule"),
        ("row_count > 0", ["--at", at(0)], "only rules over time"),
    ],
)
def test_what_cannot_be_accepted_is_refused_with_its_cause(shop, capsys, rules, arguments, cause):
    shop.load(1, groups=[])
    assert [shop.run(DAILY, day).details.get("accept_command") for day in (0, 1)] == [None, None]
    assert shop.dq("accept", rules, *arguments) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("rule", RULES)
def test_a_backfill_takes_a_stretch_as_normal_only_when_it_is_told_to(shop, rule):
    shrink(shop, 3)
    assert shop.backfill(rule, -20, 5) == 1
    assert shop.run(rule, 6).status == "fail"
    assert shop.backfill(rule, -20, 5, "--accept") == 0
    assert shop.run(rule, 6).status == "pass"


def test_a_backfill_accepts_a_whole_tables_stored_points_and_no_other_rules_failure(mariadb, tmp_path):
    shop = Shop(mariadb, tmp_path, WHOLE)
    shrink(shop, 1)
    shop.statuses(DAILY, range(3))
    assert shop.backfill(DAILY, 1, 2, "--accept") == 0
    assert shop.backfill([DAILY, "row_count = 0"], 1, 2, "--accept") == 1
    assert shop.today(DAILY, 3).status == "pass"


def test_a_backfill_with_no_store_judges_every_day_and_keeps_an_outage_red(shop, capsys):
    shrink(shop, 28)
    assert shop.backfill(RULES[:2], 0, 69, "--format", "json", history="none") == 1
    runs = json.loads(capsys.readouterr().out)["runs"]
    assert [[check["status"] for check in run["checks"]] for run in runs] == [["pass"] * 2] * 28 + [["fail"] * 2] * 42


def test_a_day_can_be_accepted_again_at_another_level(shop):
    for share in (0.5, 0.2):
        shop.load(0, share)
        check = shop.run(DAILY, 0)
        assert (check.status, "accept_command" in check.details) == ("fail", True)
        shop.accept(DAILY, 0)
        assert shop.run(DAILY, 0).status == "pass"


def test_an_acceptance_outlasts_an_edit_of_the_threshold(shop):
    shrink(shop, 1)
    shop.statuses(RULES[1], range(4))
    shop.accept(RULES[1], 3)
    assert shop.run(RULES[1].replace("30", "35"), 4).status == "pass"


def printed_command(check):
    return shlex.split(check.details["accept_command"])[1:]


@pytest.mark.parametrize(("rule", "value"), [(DAILY, "1,000"), (RULES[6], "2 groups")])
def test_an_acceptance_names_its_value_and_can_be_withdrawn_once(shop, capsys, rule, value):
    shrink(shop, 0, by=2)
    command = printed_command(shop.run(rule, 0))
    assert main([*command, "--by", "ana"]) == 0
    assert f"ana accepted {value} at 2026-03-01 02:00" in capsys.readouterr().out
    assert shop.run(rule, 1).status == "pass"
    assert [main([*command, "--undo"]) for _ in range(2)] == [0, 2]
    told = capsys.readouterr()
    assert f"withdrew ana's acceptance of {value}" in told.out
    assert "nothing is accepted" in told.err
    assert shop.statuses(rule, [2, 1, 0]) == ["fail"] * 3


@pytest.mark.parametrize("rule", [DAILY, RULES[6]])
def test_an_earlier_trys_command_does_not_accept_a_later_trys_outage(shop, capsys, rule):
    shop.load(0, 0.6)
    command = printed_command(shop.run(rule, 0))
    shop.load(0, 0.01)
    shop.run(rule, 0)
    assert main(command) == 2
    assert "has been checked again" in capsys.readouterr().err
    assert shop.run(rule, 0).status == "fail"
