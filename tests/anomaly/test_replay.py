"""Day after day. A value that fails is never learnt, so one false alarm can last."""

import random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.anomaly.series import COUNT, NUMBER, SHARE, noisy, replay, rule, steady

SEEDS, WEEKENDS = st.integers(0, 10_000), st.sampled_from([1, 0.5])
BURSTS = [nulls / 1000 for nulls in (2, 30, 5, 0, 9, 1, 60, 4, 3, 12, 7, 2, 25, 6) * 2]
few = settings(max_examples=25)


def loads(factors, weekend, seed):
    return noisy([1000 * factor * (weekend if n % 7 > 4 else 1) for n, factor in enumerate(factors)], seed=seed)


@few
@given(
    SEEDS,
    WEEKENDS,
    st.sampled_from([0.1, 0.3, 0.5, 2]),
    st.integers(21, 28),
    st.integers(1, 30),
    st.sampled_from([1, 1.002]),
)
@example(0, 0.5, 0.1, 21, 5, 1)  # It leaves two weekends side by side.
def test_an_outage_fails_on_each_of_its_days_and_on_no_other(seed, weekend, cut, start, days, growth):
    factors = [factor * growth**n for n, factor in enumerate([1] * start + [cut] * days + [1] * 15)]
    found = replay(loads(factors, weekend, seed), rule(minChange="20%"))
    assert found.replace("w", ".") == "." * start + "F" * days + "." * 15


@few
@given(SEEDS, st.integers(7, 14))
def test_a_halving_fails_in_the_first_weeks(seed, start):
    assert replay(loads([1] * start + [0.5] * 14, 1, seed)).endswith("F" * 14)


@few
@given(SEEDS, WEEKENDS, st.sampled_from([14, 28, 42, 70]), st.sampled_from([{}, {"minChange": "20%"}]))
def test_a_slow_leak_fails_before_half_is_gone_and_its_repair_passes(seed, weekend, start, keys):
    factors = [1] * start + [0.98**n for n in range(1, 44)] + [1] * 10
    assert replay(loads(factors, weekend, seed), rule(**keys), start).endswith("F" * 9 + "." * 10)


@few
@given(SEEDS, WEEKENDS)
def test_its_repair_passes_although_the_series_has_grown_meanwhile(seed, weekend):
    factors = [1] * 42 + [0.98**n for n in range(1, 44)] + [1] * 10
    grown = [factor * 1.002**day for day, factor in enumerate(factors)]
    assert replay(loads(grown, weekend, seed), rule(), 42).endswith("F" * 5 + "." * 10)


@few
@given(SEEDS)
def test_a_slow_leak_in_a_noisy_series_gets_no_further_than_a_sudden_loss(seed):
    usual = noisy([1000] * 56, 0.15, seed)
    leak = noisy([1000 * 0.98**n for n in range(1, 34)], 0.15, seed)
    assert replay([*usual, *leak, 510, 1000], trusted=56).endswith("F.")


@pytest.mark.parametrize(
    ("metric", "draw"),
    [
        (COUNT, lambda chance: sum(chance.random() < 0.01 for _ in range(50))),
        (COUNT, lambda chance: sum(chance.random() < 0.03 for _ in range(50))),
        (NUMBER, lambda chance: chance.lognormvariate(0, 0.5)),
    ],
)
def test_tiny_counts_and_noisy_numbers_rarely_fail_by_chance(metric, draw):
    chance = random.Random(0)
    found = "".join(replay([draw(chance) for _ in range(35)], rule(metric)) for _ in range(100))
    assert found.count("F") < 0.04 * len(found)


@few
@given(SEEDS, WEEKENDS, st.sampled_from([COUNT, NUMBER]), st.sampled_from([lambda n: 1.02**n, lambda n: n + 1]))
def test_steady_growth_does_not_get_stuck(seed, weekend, metric, growth):
    found = replay(loads(map(growth, range(70)), weekend, seed), rule(metric))
    assert "FFF" not in found
    assert found[-21:].count("F") <= 2


@pytest.mark.parametrize(
    "values",
    [[10 + 1000 * n for n in range(1, 70)], [1000 * 1.02**n for n in range(70)], [-100 * n for n in range(1, 40)]],
)
def test_exact_growth_never_fails(values):
    assert "F" not in replay(values, rule(NUMBER))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, ".FFF"),
        ({"direction": "down"}, ".FF."),
        ({"direction": "up"}, "...F"),
        ({"sensitivity": "high"}, "FFFF"),
        ({"sensitivity": "low"}, "..FF"),
        ({"minChange": "30%"}, "..FF"),
        ({"minChange": 600}, "...F"),
        ({"minChange": "1%"}, "FFFF"),
    ],
)
def test_the_keys_that_shape_a_band(keys, expected):
    assert replay([*steady(28), 910, 860, 500, 2000], rule(**keys), 28) == expected


@pytest.mark.parametrize(("metric", "values"), [(COUNT, [684, 3]), (COUNT, [684, 700, 30_000]), (SHARE, [0.013, 1])])
def test_a_gross_break_fails_from_the_first_point(metric, values):
    assert replay([*values, values[-1], values[0]], rule(metric)).endswith("FFw")


def test_a_fault_does_not_pass_on_the_first_weekend():
    assert replay([*steady(4), 10, 10, 10]) == "wwwwFFF"


@pytest.mark.parametrize("quiet", [30, 0])
def test_weekends_with_almost_no_rows_are_learnt(quiet):
    found = replay([quiet and quiet + n % 3 if n % 7 > 4 else size for n, size in enumerate(steady(28))])
    assert found == "wwwwwww.....ww" + "." * 14


def test_noisy_weekends_get_a_wider_band_than_steady_working_days():
    weekends = iter([300, 240, 380, 290, 220, 340, 310, 400, 250, 330, 270, 360, 230, 320, 410, 410])
    values = [next(weekends) if n % 7 > 4 else size for n, size in enumerate(steady(56))]
    assert replay([*values, 800], trusted=54) == "..F"


@pytest.mark.parametrize(
    ("metric", "before", "after"), [(SHARE, 0.01, 0.5), (SHARE, 0, 0.5), (SHARE, 0.01, 0.22), (COUNT, 1000, 500)]
)
def test_a_fault_of_the_first_week_is_not_learnt_as_a_pattern(metric, before, after):
    assert replay([before] * 4 + [after] * 24, rule(metric)).endswith("F" * 21)


def test_a_share_passes_no_nulls_and_a_burst_and_fails_a_null_column():
    assert replay([*BURSTS, 0, 0.078, 1, 0.5, 0.005], rule(SHARE), 28) == "..FF."


def test_a_share_that_creeps_up_does_not_take_its_band_along():
    creep = [share for share in (0.1, 0.25, 0.5, 0.85) for _ in range(4)]
    assert replay(BURSTS + creep, rule(SHARE), 28) == "." * 4 + "F" * 12


def test_a_share_with_a_weekly_pattern_is_learnt():
    found = replay(noisy([0.15 if n % 7 > 4 else 0.02 for n in range(42)] + [0.15], 0.1), rule(SHARE))
    assert found.index("F") == 42


def test_a_holiday_is_judged_loosely_and_is_no_sample():
    # The Spring Festival of 2026 runs from day 41 to day 49.
    values = [*steady(41), *[400] * 8, 20, 1020, 1020, 400]
    assert replay(values, rule(calendar="CN"), 41) == "........F..F"
    assert replay(values[:42], trusted=41) == "F"


def test_the_days_beside_a_holiday_are_loose_unless_a_fault_came_first():
    # Day 42 is a holiday, and a Monday.
    assert replay([*steady(40), *[700] * 5], rule(calendar="US"), 40) == "....F"
    assert replay([*steady(38), *[700] * 7], rule(calendar="US"), 38) == "F" * 7
