"""Series to judge, and a replay in which only the values that pass are learnt."""

import random
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from dq_core.anomaly.expectations import DAYS, Expectations
from dq_core.spec.loading import load_spec

MONDAY = datetime(2026, 1, 5, 2, tzinfo=ZoneInfo("Asia/Shanghai"))
WEEK = (1100, 1050, 1000, 1000, 900, 600, 550)
COUNT, NUMBER, SHARE = "row_count", "avg(v)", "missing_percent(v)"


@cache
def rule(metric=COUNT, calendar=None, **keys):
    spec = {"datasets": [{"tables": ["t"]}], "rules": [{"assertion": f"anomaly detection for {metric}", **keys}]}
    [check] = load_spec(spec | ({"calendar": calendar} if calendar else {})).checks
    return Expectations(check.rule, check.calendar)


def day(number):
    return MONDAY + timedelta(number)


def dated(values, step=1):
    """None is a day with no good value."""
    return [(day(n * step), value) for n, value in enumerate(values) if value is not None]


def band_after(values, metric=COUNT, step=1, rows=1000, **more):
    return rule(metric).band(dated(values, step), day(len(values) * step), rows, **more)


def noisy(values, noise=0.03, seed=0):
    chance = random.Random(seed)
    return [value and value * chance.uniform(1 - noise, 1 + noise) for value in values]


def steady(days, size=1000):
    return [size + n * 7 % 5 * size // 100 for n in range(days)]


def replay(values, expectations=None, trusted=0, rows=1000):
    """A letter for each day after the trusted ones: `.` passed, `w` warned and `F` failed."""
    expectations, points = expectations or rule(), dated(values)
    good, letters = points[:trusted], ""
    for at, value in points[trusted:]:
        band = expectations.band(good[-DAYS:], at, rows, is_failing=letters.endswith("F"))
        if band and not expectations.holds(band, value):
            letters += "F"
        else:
            letters += "." if band and band.is_full else "w"
            good.append((at, value))
    return letters
