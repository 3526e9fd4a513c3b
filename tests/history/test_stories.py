"""Short stories of rules over time. Each letter is the status of one run, and "-" is a step with no run."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

from dq_core.baselines.fold import Fold
from dq_core.history import tables
from tests.history.site import DAY, HOUR, WHOLE

BAND = "between -30% and 30%"
DAILY = f"change 1 day ago percent for row_count {BAND}"
WEEKLY = f"change 7 days ago percent for row_count {BAND}"
AVERAGE = f"change avg last 7 days percent for row_count {BAND}"
GROUPED = f"change 1 day ago percent for row_count(group_by=g) {BAND}"
ANOMALY = "anomaly detection for row_count"
EVERY_KIND = pytest.mark.parametrize("rule", [DAILY, WEEKLY, AVERAGE, GROUPED, ANOMALY])
BOTH_FILTERS = pytest.mark.parametrize("filter", [DAY, WHOLE])


@pytest.fixture
def settled(new_site):
    """A site on which a rule has run for the three weeks before step 0, on 1,000 rows a day."""

    def settle(rule, filter=DAY):
        site = new_site(filter)
        assert site.play(rule, [1000] * 21, first=-21).endswith("P")
        return site

    return settle


def accept(site, rule, step):
    verdict = site.run(rule, step)
    site.accept(verdict, step)
    return verdict


def edited(rule):
    return {"assertion": rule, "minChange": "20%"} if rule == ANOMALY else rule.replace("30", "35")


def test_a_shrinking_table_does_not_grow_into_its_outage(new_site):
    assert new_site(WHOLE).play(DAILY, [1020, 990, 970, 940, *[500] * 40]) == "WPPP" + "F" * 40


@EVERY_KIND
def test_an_outage_that_begins_in_a_long_pause_is_seen(settled, rule):
    site = settled(rule)
    for step in range(45):
        site.load(step, 1000 if step < 5 else 100)
    assert site.play(rule, [100, 100, 1000], first=45) == "FFP"


@EVERY_KIND
def test_empty_days_that_are_reloaded_badly_are_no_baseline(settled, rule):
    site = settled(rule)
    assert site.play(rule, [0] * 9) == "F" * 9
    for step in range(9):
        site.load(step, 100)
    assert site.play(rule, [100, 1000], first=9) == "FP"


@pytest.mark.parametrize("more", [{"baselineDays": 5}, {}])
def test_neither_spaces_nor_baseline_days_are_a_new_history(new_site, more):
    site, rule = new_site(WHOLE), "new_values(g) = 0"
    assert site.play(rule, [{"a": 9}, {"a": 9}, {"x": 9}]) == "WPF"
    site.filter = "n>0"
    assert site.play({"assertion": rule, **more}, [{"x": 9}, {"a": 9}], first=3) == "FP"


@BOTH_FILTERS
def test_nor_is_a_list_of_expected_groups(settled, filter):
    site = settled(GROUPED, filter)
    assert site.play(GROUPED, [100]) == "F"
    assert site.play({"assertion": GROUPED, "expectGroups": ["a"]}, [100, 1000], first=1) == "FP"


def test_a_rule_that_begins_in_an_outage_on_a_new_filter_cannot_pass_until_it_is_accepted(settled):
    site = settled(DAILY, WHOLE)
    site.play(DAILY, [100])
    site.filter = "n > 1"
    assert site.play(DAILY, [100, 100], first=1) == "EE"
    accept(site, DAILY, 2)
    assert site.play(DAILY, [100, 10], first=3) == "PF"


def test_the_start_of_a_failure_is_as_old_as_the_last_pass(settled):
    rule = f"change previous cycle percent for row_count {BAND}"
    site = settled(rule)
    for step in range(10):
        site.load(step, 100)
    assert site.run(rule, 9).status == "fail"
    site.filter += " AND n > 0"
    assert site.play(rule, [100, 1000], first=10) == "FP"


def test_a_code_that_was_misspelt_for_a_day_is_not_missed(settled):
    assert settled(GROUPED).play(GROUPED, [{"A": 1000}, 1000, 1000]) == "FPP"
    assert settled(GROUPED).play(GROUPED, [{"a": 1000, "A": 3}, 1000, 1000]) == "WPP"


def test_a_new_group_is_missed_once_it_has_had_two_days(settled):
    both = {"a": 1000, "b": 50}
    assert settled(GROUPED).play(GROUPED, [both, both, 1000, 1000, both]) == "WPFFP"


def test_a_group_that_shrinks_below_min_group_rows_is_still_judged(new_site):
    rule = {"assertion": GROUPED, "minGroupRows": 100}
    days = [{"a": 1000, "b": size, "tiny": 5 + size % 7} for size in (500, 500, 3, 3, 500)]
    assert new_site(DAY).play(rule, days) == "WPFFP"


@EVERY_KIND
@BOTH_FILTERS
def test_an_accepted_quiet_day_neither_fails_normal_days_nor_excuses_the_next_outage(settled, rule, filter):
    site = settled(rule, filter)
    site.load(0, 400)
    accept(site, rule, 0)
    assert site.play(rule, [1000] * 9 + [400] * 2, first=1) == "P" * 9 + "FF"


@pytest.mark.parametrize(("days", "status"), [(13, "P"), (14, "F")])
def test_the_old_level_passes_for_fourteen_days(settled, days, status):
    site = settled(DAILY)
    site.load(0, 400)
    accept(site, DAILY, 0)
    assert site.play(DAILY, [400] * days + [1000], first=1) == "P" * days + status


@pytest.mark.parametrize("rule", [WEEKLY, ANOMALY])
def test_a_weekday_that_is_accepted_twice_has_changed_and_the_others_have_not(settled, rule):
    site = settled(rule)
    for step in (0, 7):
        site.load(step, 300)
        accept(site, rule, step)
        assert site.play(rule, [1000] * 6, first=step + 1) == "P" * 6
    assert site.play(rule, [300, 1000, 300], first=14) == "PPF"


@EVERY_KIND
@BOTH_FILTERS
@pytest.mark.parametrize("ending", ["repair", "acceptance"])
@pytest.mark.parametrize("change", ["edit", "rename"])
def test_a_failure_that_has_ended_does_not_come_back_with_an_edit(settled, rule, filter, ending, change):
    site, level = settled(rule, filter), 1000 if ending == "repair" else 400
    site.play(rule, [400] * 3)
    if ending == "acceptance":
        accept(site, rule, 2)
    site.play(rule, [level], first=3)
    rule, spec = (edited(rule), "orders") if change == "edit" else (rule, "renamed")
    assert site.play(rule, [level] * 8 + [level // 3], first=4, spec=spec) == "P" * 8 + "F"


@EVERY_KIND
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_withdrawn_acceptance_leaves_no_trace(settled, rule, is_edited):
    site = settled(rule)
    site.load(0, 400)
    failure = accept(site, rule, 0)
    rule = edited(rule) if is_edited else rule
    assert site.play(rule, [400] * 9, first=1) == "P" * 9
    site.withdraw(failure, 0)
    assert site.play(rule, [400, 1000], first=10) == "FP"


def test_every_rule_that_passes_by_an_acceptance_says_whose(settled):
    rules = [DAILY, WEEKLY, AVERAGE]
    site = settled(rules)
    site.load(0, 400)
    accept(site, rules, 0)
    site.load(1, 400)
    told = [verdict.message.split("; ")[-1] for step in (0, 1) for verdict in site.launch(rules, [step])[0]]
    assert told == ["ana accepted 2025-01-06 02:00 as normal"] * 6


def test_a_rerun_that_is_under_way_does_not_erase_an_acceptance(settled):
    site = settled(DAILY)
    site.load(0, 400)
    failure = site.run(DAILY, 0)
    _, finish = site.launch(DAILY, [0])
    site.accept(failure, 0)
    finish()
    assert site.play(DAILY, [400, 400]) == "PP"


def test_a_run_that_is_under_way_caches_nothing_from_before_an_acceptance(settled):
    site = settled(DAILY)
    site.load(0, 400)
    site.load(1, 400)
    failure = site.run(DAILY, 0)
    _, finish = site.launch(DAILY, [1])
    site.accept(failure, 0)
    finish()
    assert site.play(DAILY, [400], first=2) == "P"


def test_an_acceptance_is_of_a_value_and_not_of_a_day(settled):
    site = settled(DAILY)
    site.load(0, 400)
    accept(site, DAILY, 0)
    assert [site.play(DAILY, [rows]) for rows in (420, 40, 1000, 400)] == ["P", "F", "P", "P"]


def test_a_group_that_the_rule_lists_cannot_be_accepted_away(new_site):
    site, rule = new_site(DAY), {"assertion": GROUPED, "expectGroups": ["a", "b"]}
    site.play(rule, [{"a": 9, "b": 9}] * 2 + [{"a": 9}])
    accept(site, rule, 2)
    assert site.play(rule, [{"a": 9}], first=3) == "F"


def test_hourly_runs_compare_with_the_same_hour_through_an_outage(new_site):
    site, day = new_site(HOUR, timedelta(hours=1)), [100 * (1 + hour) for hour in range(24)]
    site.play(DAILY, day)
    assert site.play(DAILY, [rows // 10 for rows in day * 2] + day, first=24) == "F" * 48 + "P" * 24


@pytest.mark.parametrize("first", [datetime(2025, 3, 29, 20), datetime(2025, 10, 25, 20)])
def test_an_outage_stays_red_while_the_clocks_change(new_site, first):
    site = new_site(WHOLE, timedelta(hours=1), first.replace(tzinfo=ZoneInfo("Europe/Berlin")))
    rule = f"change 1 hour ago percent for row_count {BAND}"
    assert site.play(rule, [1000] * 3 + [100] * 9 + [1000]) == "WPP" + "F" * 9 + "P"


def test_a_zone_need_not_be_hashable(new_site):
    class OldPendulumZone(ZoneInfo):
        __hash__ = None

    site = new_site(DAY, first=datetime(2025, 1, 6, tzinfo=OldPendulumZone("Asia/Shanghai")))
    assert site.play([DAILY, ANOMALY, "row_count > 0"], [1000, 1000, 100]) == "WPF"


def test_a_monthly_outage_stays_red(new_site):
    site = new_site("month = '$[add_months(yyyymm,-1)]'", first=datetime(2024, 1, 1, tzinfo=UTC))
    rule, found = f"change 1 month ago percent for row_count {BAND}", ""
    for month, rows in enumerate([1000, 1000, 100, 100, 100, 100, 100, 1000], 1):
        found += site.play(rule, [rows], first=(datetime(2024, month, 1, tzinfo=UTC) - site.first).days)
    assert found == "WPFFFFFP"


@EVERY_KIND
def test_sixteen_first_runs_at_once_agree_with_runs_in_order(new_site, rule):
    site = new_site(DAY)
    for step in range(-28, 16):
        site.load(step, 100 if step in range(3, 12) else 1000)
    launched = [site.launch(rule, [step]) for step in range(16)]
    assert "".join(verdict.status[0] for [verdict], _ in launched) == "p" * 3 + "f" * 9 + "p" * 4


@pytest.mark.parametrize(("days", "measured"), [(20, 20), (40, 28)])
def test_a_run_measures_so_many_baselines_and_the_next_goes_on(new_site, days, measured):
    site, rule = new_site(DAY), f"change avg last {days} days percent for row_count {BAND}"
    for step in range(-60, 1):
        site.load(step, 1000)
    assert [site.run(rule, 0).details["baselines"][0]["points"] for _ in range(2)] == [measured, days]
    assert len(site.measured) == days


@EVERY_KIND
def test_a_run_folds_only_its_latest_points_however_long_the_outage(settled, monkeypatch, rule):
    site, judge, judged = settled(rule), Fold.judge, []
    for step in range(200):
        site.load(step, 100)
    site.launch(rule, range(200))[1]()
    monkeypatch.setattr(Fold, "judge", lambda *arguments: judged.append(1) or judge(*arguments))
    assert (site.play(rule, [100], first=200), len(judged)) == ("F", 2)


def test_a_damaged_cache_is_folded_anew(settled):
    site = settled(DAILY)
    site.play(DAILY, [100] * 2)
    damage = sa.update(tables.fold_cache).values(state=b"junk")
    assert site.store.write(lambda connection: connection.execute(damage).rowcount)
    assert site.play(DAILY, [100, 1000], first=2) == "FP"


@pytest.mark.parametrize(("before", "after"), [(DAILY, GROUPED), (GROUPED, DAILY)])
def test_adding_or_removing_groups_does_not_end_an_outage(settled, before, after):
    site = settled(before)
    assert site.play(before, [100] * 2) + site.play(after, [100, 1000], first=2) == "FFFP"


def test_nor_does_taking_the_filter_of_a_lenient_spec(settled):
    site, narrowed = settled(DAILY), f"{DAY} AND n > 0"
    site.play(DAILY, [100] * 2)
    site.filter = narrowed
    site.play("change 1 day ago percent for row_count < 500%", [100] * 2, spec="lenient")
    assert site.play(DAILY, [100, 1000], first=2) == "FP"


@pytest.mark.parametrize(
    ("filter", "spec"), [(DAY, "renamed"), (DAY.replace(" ", ""), "orders"), (f"{DAY} AND n > 0", "orders")]
)
@pytest.mark.parametrize(("is_withdrawn", "statuses"), [(False, "PPP"), (True, "FFP")])
def test_an_acceptance_outlasts_an_edit_and_can_still_be_withdrawn(settled, filter, spec, is_withdrawn, statuses):
    site = settled(WEEKLY)
    site.load(0, 400)
    failure = accept(site, WEEKLY, 0)
    site.filter = filter
    site.load(1, 400)
    assert site.run(WEEKLY, 1, spec).message.endswith("ana accepted 2025-01-06 02:00 as normal")
    if is_withdrawn:
        site.withdraw(failure, 0)
    assert site.play(WEEKLY, [400, 400, 1000], first=2, spec=spec) == statuses


def test_a_rule_without_percent_is_shifted_to_an_accepted_level_and_not_scaled(new_site):
    site, rule = new_site(DAY), "change 7 days ago for row_count < 5"
    site.play(rule, [1, *[4] * 6, 20])
    accept(site, rule, 7)
    assert site.play(rule, [20, 80], first=8) == "PF"


@pytest.mark.parametrize(("days", "band"), [("1 day", "50 and 150"), ("7 days", "500 and 900")])
def test_an_accepted_bulk_load_leaves_the_usual_growth_as_it_was(new_site, days, band):
    site, rule = new_site(WHOLE), f"change {days} ago for row_count between {band}"
    assert site.play(rule, [*range(1000, 2000, 100), 9000]).endswith("PF")
    accept(site, rule, 10)
    assert site.play(rule, [9100, None, *range(9300, 10_500, 100)], first=11) == "P-" + "P" * 12


@pytest.mark.parametrize(("bound", "monday", "status"), [(0, 1410, "P"), (50, 1560, "P"), (50, 1540, "F")])
def test_a_rule_with_one_bound_demands_only_that_of_a_skipped_day(new_site, bound, monday, status):
    rule, totals = f"change 1 day ago for row_count > {bound}", [*range(1000, 1500, 100), None, None, monday]
    assert new_site(WHOLE).play(rule, totals) == f"WPPPP--{status}"


@pytest.mark.parametrize("back_at", [1000, 2000])
def test_after_two_acceptances_either_old_level_may_return(settled, back_at):
    site = settled(DAILY)
    for step, rows in enumerate([2000, 400]):
        site.load(step, rows)
        accept(site, DAILY, step)
    site.load(2, back_at)
    assert ("ana accepted 2025-01-06" in site.run(DAILY, 2).message) == (back_at == 2000)
    assert site.play(DAILY, [back_at, back_at, 400], first=2) == "PPF"


def test_the_old_level_may_return_at_the_next_run_however_late(settled):
    site = settled(DAILY, WHOLE)
    site.load(0, 400)
    accept(site, DAILY, 0)
    assert site.play(DAILY, [1000, 400], first=31) == "PF"


@pytest.mark.parametrize(
    ("rule", "sizes", "statuses"),
    [(GROUPED, [1] * 20 + [50], "F" * 20 + "P"), ("vanished_values(g) = 0", [50, 0, 0], "PFF")],
)
def test_what_comes_back_after_an_accepted_absence_is_judged_again(new_site, rule, sizes, statuses):
    site = new_site(DAY)
    site.play(rule, [{"a": 100, "b": 50}] * 3 + [100])
    accept(site, rule, 3)
    assert site.play(rule, [{"a": 100, "b": size} for size in sizes], first=4) == statuses


def test_a_weekends_group_is_not_missed_on_working_days(new_site):
    site, rule = new_site(DAY), f"change 7 days ago percent for sum(n, group_by=g) {BAND}"
    week = [100] * 5 + [{"a": 100, "b": 50}] * 2
    for step, rows in enumerate(week, -7):
        site.load(step, rows)
    assert site.play(rule, week * 2 + [100] * 7) == "P" * 19 + "FF"


@pytest.mark.parametrize("rule", [WEEKLY, AVERAGE])
def test_a_rule_that_begins_in_an_outage_does_not_trust_its_first_days(new_site, rule):
    site = new_site(DAY)
    for step in range(-20, 0):
        site.load(step, 1000 if step < -3 else 100)
    assert site.play(rule, [100] * 9 + [1000] * 9) == "F" * 9 + "P" * 9


def test_a_holiday_as_the_first_baseline_fails_only_its_weekday(new_site):
    site = new_site(DAY)
    for step in range(-20, 0):
        site.load(step, 400 if step == -7 else 1000)
    assert site.play(WEEKLY, [1000] * 5 + [400]) == "FPPPPF"


def test_growth_in_a_pause_too_long_to_measure_is_no_outage(new_site):
    site = new_site(DAY)
    for step in range(-1, 103):
        site.load(step, round(1000 * 1.01**step))
    assert [site.run(DAILY, step).status for step in (0, 101, 102)] == ["pass"] * 3
