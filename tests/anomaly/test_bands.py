"""One band, from one history."""

import math
from datetime import UTC, timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.anomaly.series import COUNT, NUMBER, SHARE, WEEK, band_after, dated, day, noisy, rule, steady


def fits(band, *values):
    return [band.low <= value <= band.high for value in values]


def assert_expects(band, value):
    assert band.expected == pytest.approx(value, rel=0.06)
    assert fits(band, 0, value * 0.7, value, value * 1.4) == [False, False, True, False]


def test_a_full_band_needs_a_week():
    assert band_after([]) is None
    assert band_after([5.0], NUMBER) is None
    assert [band_after([100] * days).is_full for days in (1, 6, 7)] == [False, False, True]


def test_one_sample_at_the_time_itself_tells_a_gross_break():
    assert fits(rule().band([(day(0), 700)], day(0), 1), 3, 600, 30_000) == [False, True, False]


def test_values_that_are_not_finite_are_left_out():
    assert band_after([100] * 20 + [math.nan, math.inf]).points == 20


@pytest.mark.parametrize(
    ("metric", "value"), [(NUMBER, 0.1 + 0.2), (NUMBER, -7.5), (NUMBER, 1e-12), (COUNT, 0), (COUNT, 5), (COUNT, 10**11)]
)
@pytest.mark.parametrize("days", [7, 30])
def test_a_constant_accepts_only_itself(metric, value, days):
    band, step = band_after([value] * days, metric), abs(value) / 10_000 or 1
    assert fits(band, value - step, value, math.nextafter(value, 0), value + step) == [False, True, True, False]


def test_a_series_with_many_equal_values_is_no_constant():
    assert fits(band_after([157, 157, 157, 160, 157, 122, 137] * 4), 155, 160, 120) == [True, True, False]


def test_a_quiet_sunday_that_began_a_month_teaches_nothing():
    # Day 27 is Sunday 1 February, and day 86 is Wednesday 1 April.
    values = [None] * 25 + noisy(WEEK * 13)[25:86]
    values[55] = None
    assert_expects(band_after(values), WEEK[2])


@pytest.mark.parametrize("weekday", range(7))
def test_each_weekday_has_its_own_level(weekday):
    band = band_after(noisy([*WEEK * 6, *WEEK[:weekday]]))
    assert_expects(band, WEEK[weekday])
    assert band.compared_with == (day(35 + weekday), day(28 + weekday))


def test_with_no_weekly_pattern_a_day_is_compared_with_the_last_two():
    assert band_after(steady(30)).compared_with == (day(29), day(28))


def test_weekdays_are_those_of_the_runs_time_zone():
    history = dated(noisy(WEEK * 4))
    assert rule().band([(when.astimezone(UTC), value) for when, value in history], day(28), 1) == rule().band(
        history, day(28), 1
    )


def test_closed_days_do_not_excuse_an_empty_working_day():
    values = noisy([1000, 1000, 1000, 1000, 1000, 0, 0] * 4)
    assert_expects(band_after(values), 1000)
    assert fits(band_after(values[:-2]), 0, 1) == [True, False]


@pytest.mark.parametrize("factor", [0, 0.4, 10, -1])
@pytest.mark.parametrize("days_ago", [[1], [7], [1, 2, 3], [6, 7, 8]])
def test_an_incident_in_the_history_does_not_spoil_the_band(factor, days_ago):
    values = noisy(WEEK * 5)
    for each in days_ago:
        values[-each] *= factor
    assert_expects(band_after(values, NUMBER), WEEK[0])


@pytest.mark.parametrize(
    ("metric", "values", "accepted", "refused"),
    [
        (COUNT, [0] * 10 + [1] + [0] * 10, 2, 10),
        (COUNT, [0] * 10 + [500, 500, 500] + [0] * 3, 0, 1),
        (NUMBER, [0, 0, 0, 0.001] * 6, 0.002, 0.01),
        (COUNT, [3, 1, 4, 2, 0, 5, 3, 2, 6, 3, 1, 4, 2, 3], 8, 20),
        (COUNT, [12] * 10 + [13] + [12] * 10, 13, 6),
        (COUNT, [3.3, 2.2, 3.3, 4.4, 3.3, 3.3, 2.2] * 3, 7, 20),
        (NUMBER, [-3, 2, 0.5, -1, 4, -2] * 5, -5, 40),
    ],
)
def test_small_counts_rare_events_and_values_around_zero(metric, values, accepted, refused):
    assert fits(band_after(values, metric), accepted, refused) == [True, False]


@pytest.mark.parametrize("step", [7, 30])
def test_weekly_and_monthly_runs(step):
    assert_expects(band_after(noisy([1000] * 24), step=step), 1000)


@pytest.mark.parametrize("gap", [30, 300])
def test_growth_is_followed_for_two_weeks_of_a_gap(gap):
    band = band_after([1000 + 10 * n for n in range(30)] + [None] * gap)
    assert band.expected == pytest.approx(1290 + 140)
    assert fits(band, 1290) == [True]


def test_a_decline_is_not_extrapolated():
    assert band_after([1000 - 5 * n for n in range(30)] + [None] * 30).expected >= 855


@pytest.mark.parametrize("level", [100, 300, 500, 650, 2000])
@pytest.mark.parametrize("days", [5, 10])
def test_a_shift_from_before_the_rule_began_is_normal(level, days):
    assert_expects(band_after(noisy([1000] * 40 + [level] * 3)), 1000)
    assert_expects(band_after(noisy([1000] * 40 + [level] * days)), level)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1000 * n for n in range(1, 8)], 8000),
        ([1000 * 1.02**n for n in range(30)], 1000 * 1.02**30),
        ([n - 10.5 for n in range(21)], 10.5),
        ([-100 * n for n in range(1, 21)], -2100),
    ],
)
def test_growth_is_continued(values, expected):
    band = band_after(values, NUMBER)
    assert (band.expected, fits(band, expected)) == (pytest.approx(expected, rel=0.05), [True])


def test_growth_is_not_taken_for_noise():
    assert fits(band_after([1000 + 30 * n for n in range(30)]), 1900 * 0.7, 1900) == [False, True]


@pytest.mark.parametrize("days", [14, 15, 21])
@pytest.mark.parametrize("phase", range(4))
def test_a_small_cycle_that_is_no_week_is_not_taken_for_growth(days, phase):
    *values, today = (100 + (phase + n) % 4 for n in range(days + 1))
    assert fits(band_after(values, NUMBER), 75, today, 130) == [False, True, False]


def test_gaps_and_irregular_times():
    history = dated(noisy([None if n % 5 == 0 else size for n, size in enumerate(WEEK * 8)]))
    late = [(when + timedelta(hours=n * 3 % 5), value) for n, (when, value) in enumerate(history)]
    assert_expects(rule().band(late, day(56), 1), WEEK[0])


def test_a_band_that_holds_against_a_leak_keeps_its_width():
    # An acceptance moves the expected value to the accepted one, so the noise must still fit below it.
    band = band_after(noisy([1000] * 40 + [1000 * 0.98**n for n in range(20)], 0.15))
    assert fits(band, 520, band.expected * 0.7) == [False, True]


def test_a_very_noisy_series_is_not_held_to_its_older_level():
    assert fits(band_after(noisy([1000 * 0.97**n for n in range(56)], 0.5)), 180) == [True]


def test_a_share_allows_for_chance_in_few_rows_and_not_in_many():
    assert fits(band_after([0] * 14, SHARE, rows=20), 1 / 20, 1) == [True, False]
    assert fits(band_after([0] * 14, SHARE, rows=5000), 1 / 5000, 0.05) == [True, False]
    assert fits(band_after([0] * 14, SHARE, rows=2), 1 / 2, 1) == [True, False]


@given(st.lists(st.floats(0, 0.5), min_size=1, max_size=30), st.integers(30, 10**9), st.sampled_from(["high", "low"]))
def test_a_column_that_was_mostly_filled_may_never_be_all_null(shares, rows, sensitivity):
    assert rule(SHARE, sensitivity=sensitivity).band(dated(shares), day(len(shares)), rows).high < 1


def test_the_least_change_of_a_share_is_in_points():
    band = rule(SHARE, minChange="5%").band(dated([0.01] * 20), day(20), 100_000)
    assert fits(band, 0.059, 0.061) == [True, False]


def test_fewer_bad_rows_are_no_fault_unless_they_are_usual():
    rare, usual = (band_after(noisy([share] * 20), SHARE) for share in (0.1, 0.6))
    assert [rule(SHARE).holds(band, 0) for band in (rare, usual)] == [True, False]


def test_month_ends_are_learnt():
    # The months end on days 26, 54 and 85.
    values = steady(85)
    values[26], values[54], one_offs = None, 3050, [(day(26), 3000)]
    assert fits(band_after(values[:54], one_offs=one_offs), 3050, 1020, 300) == [True, True, False]
    assert fits(band_after(values, one_offs=one_offs), 3050, 1020) == [True, False]
    assert fits(band_after(values[:59], one_offs=one_offs), 3050, 1020) == [False, True]
    assert fits(band_after(values[:54]), 3050, 1020) == [False, True]


@pytest.mark.parametrize("factor", [3, 0.3])
def test_month_starts_are_learnt(factor):
    # The months start on days 27, 55 and 86.
    values = steady(86)
    values[27] = values[55] = 1000 * factor
    assert fits(band_after(values), 800 * factor, 1250 * factor, 1020) == [True, True, False]
    assert fits(band_after(values[:85]), 1000 * factor, 1020) == [False, True]


VALUES = st.floats() | st.floats(0, 1) | st.integers(0, 3) | st.none()


@given(
    st.lists(VALUES, max_size=70) | st.lists(st.floats(min_value=0, exclude_min=True), min_size=7, max_size=70),
    st.sampled_from([COUNT, NUMBER, SHARE, "sum(v)"]),
    st.sampled_from([1, 1, 7, 30]),
    st.integers(0, 10**12),
    st.sampled_from([None, "CN"]),
    st.booleans(),
)
@example([1e-300, 1e300] * 27, COUNT, 1, 1, None, False)
def test_any_history_gives_an_ordered_finite_band(values, metric, step, rows, calendar, is_failing):
    band = rule(metric, calendar).band(dated(values, step), day(len(values) * step), rows, is_failing=is_failing)
    if band is None:
        assert calendar or sum(value is not None and math.isfinite(value) for value in values) < 7
    else:
        assert -math.inf < band.low <= band.expected <= band.high < math.inf
        assert metric != SHARE or 0 <= band.low <= band.high <= 1


@given(st.lists(st.floats(0.96, 1.04), min_size=7, max_size=60), st.sampled_from([1e-9, 50, 1e12, -300]))
def test_half_or_double_never_fits_a_steady_series(wobbles, level):
    assert fits(band_after([level * each for each in wobbles], NUMBER), level / 2, level * 2) == [False, False]


@given(st.integers(0, 1000), st.sampled_from([1e-9, 1e6, -1]))
def test_the_unit_does_not_matter(seed, unit):
    values = noisy(WEEK * 4, seed=seed)
    band, scaled = band_after(values, NUMBER), band_after([value * unit for value in values], NUMBER)
    assert sorted([scaled.low / unit, scaled.high / unit]) == pytest.approx([band.low, band.high])
