"""The three laws of rules over time, on random days, faults, reruns, backfills and sibling specs."""

from typing import NamedTuple

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.history.shop import MOVING, WHOLE, Shop, dt

BAND = "between -30% and 30%"


class Form(NamedTuple):
    rule: object
    # How many runs it needs on a table that has no days.
    warm_up: int


FORMS = st.sampled_from(
    [
        Form(f"change 1 day ago percent for sum(n) {BAND}", 1),
        Form(f"change 3 days ago percent for sum(n) {BAND}", 3),
        Form(f"change 1 day ago and 3 days ago percent for sum(n) {BAND}", 3),
        Form(f"change previous cycle percent for sum(n) {BAND}", 1),
        Form(f"change avg last 4 days percent for sum(n) {BAND}", 1),
        Form("change var last 6 days for sum(n) between -5 and 5", 3),
        Form(f"change 1 day ago percent for sum(n, group_by=g) {BAND}", 1),
        Form(f"change avg last 4 days percent for sum(n, group_by=g) {BAND}", 1),
        Form({"assertion": "change 2 days ago percent for sum(n)", "warn": f"when not {BAND}"}, 2),
        Form("anomaly detection for sum(n)", 8),
    ]
)
FILTERS = st.sampled_from([MOVING, MOVING, WHOLE])
FAULTS = st.sampled_from([{"share": 0.1}, {"share": 3}, {"groups": ["east"]}])
NEIGHBOURS = [
    {"assertion": "min(n) < 0", "severity": "Normal"},
    {"assertion": "max(nope) > 0", "severity": "Normal"},
    "sum(n) > 500",
    "change avg last 20 days percent for sum(n) > -99%",
    "change 1 day ago percent for sum(n) < 900%",
]
# What happens before a day's run, and how many days back it reaches.
MEDDLING = st.tuples(st.sampled_from(["nothing", "nothing", "skip", "rerun", "backfill", "sibling"]), st.integers(1, 5))
DAMAGE = st.tuples(st.sampled_from(["damage the past", "purge"]), st.integers(1, 5))
FEW = settings(max_examples=settings.default.max_examples // 4)


@pytest.fixture
def new_shop(mariadb, tmp_path_factory):
    return lambda filter: Shop(mariadb, tmp_path_factory.mktemp("shop"), filter)


def meddle(shop, rules, day, event, history):
    """Nothing here repairs today's data. Reruns stay among the days that the rule has run on."""
    kind, back = event
    earlier = max(day - back, 1)
    if kind == "rerun" and earlier < day:
        shop.run(rules, earlier, history=history)
    elif kind == "backfill" and earlier < day:
        shop.backfill(rules, earlier, day - 1, history=history)
    elif kind == "damage the past":
        shop.db.execute(f"UPDATE t SET n = 100 WHERE dt < '{dt(day)}'")
    elif kind == "purge":
        shop.db.execute(f"DELETE FROM t WHERE dt < '{dt(earlier)}'")


def run_sibling(shop, form, day, event):
    if event[0] == "sibling":
        for sibling_day in (day - event[1], day + event[1] - 2):
            shop.run([form.rule, *NEIGHBOURS], sibling_day, name="sibling")


def independence(new_shop, form, filter, days):
    """A rule gets the same verdicts alone as among other rules and specs."""
    shop = new_shop(filter)
    alone = shop.folder / "alone.db"
    crowded = [form.rule, *NEIGHBOURS]
    for day, (fault, event) in enumerate([(None, ("nothing", 1)), *days]):
        shop.load(day, **fault or {})
        meddle(shop, [form.rule], day, event, alone)
        meddle(shop, crowded, day, event, shop.history)
        shop.move_to(day)
        run_sibling(shop, form, day, event)
        if event[0] != "skip":
            by_itself, among_others = shop.run(form.rule, day, history=alone), shop.run(crowded, day)
            assert (among_others.status, among_others.value) == (by_itself.status, by_itself.value), day


def persistence(new_shop, form, filter, fault, sound_days, events):
    """From the first run that sees a fault, no run passes while it lasts."""
    shop = new_shop(filter)
    start = sound_days + form.warm_up
    for day in range(start):
        shop.today(form.rule, day)
    for day, event in enumerate([("nothing", 1), *events], start):
        shop.load(day, **fault)
        # A table with no days keeps its fault, so a rerun of a sound day would find it there, and rightly keep it.
        if filter == MOVING or day - event[1] >= start:
            meddle(shop, [form.rule], day, event, shop.history)
        run_sibling(shop, form, day, event)
        if event[0] != "skip":
            check = shop.today(form.rule, day)
            assert (check.status, check.reason) not in [("pass", None), ("warn", "no_baseline")], (day, check.message)


def no_echo(new_shop, form, filter, fault, bad_days, reloaded, events):
    """After a fault, sound days pass, whether or not the bad ones were loaded again."""
    shop = new_shop(filter)
    start = form.warm_up
    for day in range(start + bad_days):
        shop.load(day, **fault if day >= start else {})
        check = shop.today(form.rule, day)
        assert day < start or check.status != "pass"
    for day in range(start, start + bad_days) if reloaded else ():
        shop.load(day)
    for day, event in enumerate(events, start + bad_days):
        shop.move_to(day)
        meddle(shop, [form.rule], day, event, shop.history)
        run_sibling(shop, form, day, event)
        if event[0] != "skip":
            check = shop.run(form.rule, day)
            assert check.status == "pass", (day, check.message)


LAWS = {
    independence: (FORMS, FILTERS, st.lists(st.tuples(st.none() | FAULTS, MEDDLING | DAMAGE), min_size=3, max_size=7)),
    persistence: (FORMS, FILTERS, FAULTS, st.integers(0, 2), st.lists(MEDDLING | DAMAGE, min_size=4, max_size=9)),
    no_echo: (FORMS, FILTERS, FAULTS, st.integers(1, 5), st.booleans(), st.lists(MEDDLING, min_size=3, max_size=7)),
}  # fmt: skip


def as_property(law, new_shop, **options):
    @settings(FEW, **options)
    @given(st.data())
    def holds(data):
        law(new_shop, *(data.draw(strategy) for strategy in LAWS[law]))

    return holds


@pytest.mark.parametrize("law", LAWS)
def test_the_law_holds(new_shop, law):
    as_property(law, new_shop)()


@pytest.mark.parametrize(
    ("law", "target", "old_behaviour"),
    [
        # All specs and rules share one series' points.
        (independence, "dq_core.history.series._demands", lambda rule: None),
        # A point that breached is a baseline like any other.
        (persistence, "dq_core.evaluate.points.Point.is_sound", lambda point, key=(): True),
        (no_echo, "dq_core.evaluate.points.Point.is_sound", lambda point, key=(): True),
    ],
)
def test_the_law_can_fail(new_shop, monkeypatch, law, target, old_behaviour):
    monkeypatch.setattr(target, old_behaviour)
    with pytest.raises(AssertionError):
        as_property(law, new_shop, phases=[Phase.generate], report_multiple_bugs=False)()
