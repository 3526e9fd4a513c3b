import math
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dq_core.evaluate.bands import LOOKBACK, MIN_POINTS, Band, expected_band

MONDAY = datetime(2026, 3, 9, 2, tzinfo=ZoneInfo("Asia/Shanghai"))
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
WEEK = (1100, 1050, 1000, 1000, 900, 600, 550)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def band_after(values, step=DAY, at=MONDAY):
    return expected_band([(at - (len(values) - i) * step, value) for i, value in enumerate(values)], at)


def noisy(values, noise=0.03, seed=0):
    rng = random.Random(seed)
    return [value * rng.gauss(1, noise) for value in values]


def fits(band, value):
    return band.low <= value <= band.high


def assert_expects(band, value):
    assert band.expected == pytest.approx(value, rel=0.06)
    assert [fits(band, value * factor) for factor in (0, 0.5, 0.7, 1, 1.4)] == [False, False, False, True, False]


def test_a_band_needs_enough_points():
    assert band_after([]) is None
    assert band_after([100] * (MIN_POINTS - 1)) is None
    assert band_after([100] * MIN_POINTS).points == MIN_POINTS


def test_values_that_are_not_finite_are_left_out():
    assert band_after([100] * 20 + [math.nan, math.inf]).points == 20


@pytest.mark.parametrize("value", [0.1 + 0.2, 1, 5, -7.5, 1e-12, 123_456_789_012])
@pytest.mark.parametrize("length", [7, 30])
def test_a_constant_accepts_only_itself(value, length):
    band = band_after([value] * length)
    assert fits(band, value)
    assert fits(band, math.nextafter(value, 0))
    assert not fits(band, value * 1.0001)
    assert not fits(band, value * 0.9999)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1000 * day for day in range(1, 8)], 8000),
        ([1000 * 1.02**day for day in range(30)], 1000 * 1.02**30),
        ([day - 10.5 for day in range(14)], 3.5),
        ([-100 * day for day in range(1, 21)], -2100),
    ],
)
def test_a_trend_is_continued(values, expected):
    band = band_after(values)
    assert (band.expected, band.method) == (pytest.approx(expected), "trend")
    assert fits(band, expected)


@pytest.mark.parametrize("weekday", range(7))
def test_each_weekday_has_its_own_level(weekday):
    band = band_after(noisy([*WEEK * 6, *WEEK[:weekday]]), at=MONDAY + weekday * DAY)
    assert_expects(band, WEEK[weekday])
    assert "weekday rhythm" in band.method


def test_closed_days_do_not_excuse_an_empty_working_day():
    values = noisy([1000, 1000, 1000, 1000, 1000, 0, 0] * 4)
    assert_expects(band_after(values), 1000)
    assert band_after(values[:-2], at=MONDAY - 2 * DAY) == Band(0, 0, 0, 6, "usually zero")


@pytest.mark.parametrize("factor", [0, 0.4, 10, -1])
@pytest.mark.parametrize("days_ago", [[1], [7], [1, 2, 3, 4], [6, 7, 8]])
def test_an_incident_does_not_spoil_the_band(factor, days_ago):
    values = noisy(WEEK * 5)
    for day in days_ago:
        values[-day] *= factor
    assert_expects(band_after(values), WEEK[0])


@pytest.mark.parametrize("level", [400, 2000])
def test_a_shift_is_normal_after_five_points(level):
    assert_expects(band_after(noisy([1000] * 40 + [level] * 4)), 1000)
    assert_expects(band_after(noisy([1000] * 40 + [level] * 5)), level)


def test_a_young_history_with_an_odd_day_a_week_ago_has_no_band():
    assert band_after(noisy([400] + [1000] * 6)) is None


@pytest.mark.parametrize(
    ("values", "accepted", "refused"),
    [
        ([0] * 30, 0, 1),
        ([0] * 10 + [1] + [0] * 10, 2, 10),
        ([0] * 10 + [500, 500, 500] + [0] * 3, 0, 1),
        ([0, 0, 0, 0.001] * 6, 0.002, 0.01),
        ([3, 1, 4, 2, 0, 5, 3, 2, 6, 3, 1, 4, 2, 3], 8, 20),
        ([12] * 10 + [13] + [12] * 10, 13, 6),
    ],
)
def test_small_counts_and_rare_events(values, accepted, refused):
    band = band_after(values)
    assert fits(band, accepted)
    assert not fits(band, refused)


def load(when):
    return WEEK[when.weekday()] * (1.2 - math.cos(when.hour * math.tau / 24))


def band_from_load(times, at):
    return expected_band(list(zip(times, noisy(map(load, times)), strict=True)), at)


@pytest.mark.parametrize("step", [HOUR, HOUR / 12, 6 * HOUR])
@pytest.mark.parametrize("at", [MONDAY, MONDAY + 10 * HOUR, MONDAY + 5 * DAY + 16 * HOUR])
def test_frequent_runs_know_daily_and_weekly_rhythm(step, at):
    band = band_from_load([at - back * step for back in range(35 * DAY // step, 0, -1)], at)
    assert_expects(band, load(at))
    assert band.method.endswith("at this time of day")


def test_daily_rhythm_follows_the_wall_clock_over_a_clock_change():
    zone = ZoneInfo("America/New_York")
    at = datetime(2026, 3, 9, 6, tzinfo=zone)
    times = [(at.astimezone(UTC) - back * HOUR).astimezone(zone) for back in range(35 * 24, 0, -1)]
    assert_expects(band_from_load(times, at), load(at))


def test_daily_points_say_nothing_of_another_hour():
    history = [(MONDAY - back * DAY, 100.0) for back in range(7, -1, -1)]
    assert expected_band(history, MONDAY + HOUR) is None
    history += [(MONDAY + hour * HOUR, 100.0 + 50 * hour) for hour in range(1, 24)]
    assert_expects(expected_band(history, MONDAY + DAY), 100)


def test_young_hourly_runs_have_a_band_only_if_steady():
    assert_expects(band_after(noisy([1000] * 30), step=HOUR), 1000)
    assert band_from_load([MONDAY - back * HOUR for back in range(48, 0, -1)], MONDAY) is None


def test_weekly_runs_fit_in_the_lookback():
    assert_expects(band_after(noisy([1000] * (LOOKBACK.days // 7)), step=7 * DAY), 1000)


def test_gaps_and_irregular_times():
    rng = random.Random(0)
    times = [MONDAY - back * DAY + rng.uniform(0, 5) * HOUR for back in range(56, 0, -1) if back % 5]
    values = noisy(WEEK[when.weekday()] for when in times)
    assert_expects(expected_band(list(zip(times, values, strict=True)), MONDAY), WEEK[0])


@seeded
@given(
    st.lists(st.floats(-1e30, 1e30) | st.integers(0, 3), min_size=MIN_POINTS, max_size=60),
    st.sampled_from([HOUR / 12, HOUR, DAY, 7 * DAY]),
)
def test_any_history_gives_an_ordered_finite_band_or_none(values, step):
    band = band_after(values, step)
    assert band is None or -math.inf < band.low <= band.expected <= band.high < math.inf


@seeded
@given(st.lists(st.floats(0.9, 1.1), min_size=MIN_POINTS, max_size=60), st.sampled_from([1e-9, 50, 1e12, -300]))
def test_half_or_zero_never_fits_a_steady_series(wobbles, level):
    band = band_after([level * wobble for wobble in wobbles])
    assert band is None or not (fits(band, level / 2) or fits(band, 0))


@seeded
@given(st.integers(0, 1000), st.sampled_from([1e-9, 1e6, -1]))
def test_the_unit_does_not_matter(seed, unit):
    values = noisy(WEEK * 4, seed=seed)
    band, scaled = band_after(values), band_after([value * unit for value in values])
    assert sorted([scaled.low / unit, scaled.high / unit]) == pytest.approx([band.low, band.high])


@pytest.mark.parametrize("length", [14, 15, 21])
@pytest.mark.parametrize("phase", range(4))
def test_a_small_cycle_that_is_no_week_is_not_taken_for_a_trend(length, phase):
    at = datetime(2026, 3, 27, 2, tzinfo=UTC)
    band = expected_band([(at - timedelta(days=back), 100.0 + (phase - back) % 4) for back in range(length, 0, -1)], at)
    assert 90 < band.low <= 100 + phase <= band.high < 112
