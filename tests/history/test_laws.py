"""The four laws of rules over time, over noise, trends, outages, empty days, pauses, edits, reruns and siblings."""

import random
from typing import NamedTuple

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.history.site import DAY, WHOLE


class Form(NamedTuple):
    """A rule, whose `%s` is a number that an edit changes without changing its meaning."""

    rule: str
    faults: tuple
    # How many runs it needs on a table that has no days.
    warm_up: int = 1
    minimum_change: bool = False

    def typed(self, edits):
        if self.minimum_change:
            return {"assertion": self.rule, "minChange": f"{20 + edits / 10}%"}
        if "schema" in self.rule:
            return {"assertion": self.rule, "fail": ["when column delete", "when column type change"][: 1 + edits % 2]}
        return self.rule.replace("%s", str(edits % 10))


CUT, DOUBLED, LOST, RENAMED = {"a": 0.4, "b": 0.4}, {"a": 2, "b": 2}, {"a": 1}, {"a": 1, "x": 1}
BAND = "between -30.%s% and 30%"
OF_TOTALS, OF_GROUPS = (CUT, DOUBLED), (CUT, LOST, RENAMED)
FORMS = [
    Form(f"change 1 day ago percent for row_count {BAND}", OF_TOTALS),
    Form(f"change 7 days ago percent for row_count {BAND}", OF_TOTALS, 7),
    Form(f"change 1 day ago and 3 days ago percent for row_count {BAND}", OF_TOTALS, 3),
    Form(f"change avg last 4 days percent for row_count {BAND}", OF_TOTALS),
    Form(f"change 1 day ago percent for row_count(group_by=g) {BAND}", OF_GROUPS),
    Form(f"change avg last 4 days percent for row_count(group_by=g) {BAND}", OF_GROUPS),
    Form("anomaly detection for row_count", OF_TOTALS, 15, minimum_change=True),
    Form("anomaly detection for row_count(group_by=g)", OF_GROUPS, 15, minimum_change=True),
    Form("new_values(g) < 0.1%s", (RENAMED,)),
    Form("vanished_values(g) < 0.1%s", (LOST, RENAMED)),
    Form("drift(g) < 0.2%s", (LOST, RENAMED)),
]
# These cannot measure the days between their runs, so the order of runs decides what they are compared with.
UNMEASURED = [
    Form(f"change previous cycle percent for row_count {BAND}", OF_TOTALS),
    Form("change for schema", (LOST,)),
]
SOUND = {"a": 1, "b": 1}
LENIENT = ["change 1 day ago percent for row_count > -99%", "row_count > 0"]
EVENTS = ["nothing", "pause", "empty", "edit", "rename", "respell", "narrow", "rerun", "sibling", "drop cache"]
FEW = settings(max_examples=settings.default.max_examples // 5)


class Story:
    """Days of one table. Its sound rows stay within 3% of their trend."""

    def __init__(self, new_site, data, forms, filters=(DAY, DAY, WHOLE), trends=(0, 0.001)):
        self.form, self.draw = data.draw(st.sampled_from(forms)), data.draw
        self.site = new_site(data.draw(st.sampled_from(filters)))
        self.trend, self.seed = data.draw(st.sampled_from(trends)), data.draw(st.integers(0, 99))
        self.fault = data.draw(st.sampled_from(self.form.faults))
        self.day, self.edits, self.spec = 0, 0, "orders"

    def rows(self, day, shares):
        noise = random.Random(f"{self.seed}/{day}")
        sizes = {name: 500 * (1 + self.trend) ** day * noise.uniform(0.97, 1.03) for name in "abx"}
        return {name: round(sizes[name] * share) for name, share in shares.items()}

    def run(self, day):
        return self.site.run(self.form.typed(self.edits), day, self.spec)

    def begin(self):
        for day in range(-28, 0):
            self.site.load(day, self.rows(day, SOUND))
        for _ in range(1 if self.site.filter == DAY else self.form.warm_up):
            self.next_day(SOUND)

    def next_day(self, shares, event="nothing"):
        """Loads the next day after an event, and runs it."""
        site, is_moving = self.site, "$" in self.site.filter
        for _ in range(self.draw(st.integers(1, 20)) if event in ("pause", "empty") else 0):
            site.load(self.day, self.rows(self.day, shares))
            if event == "empty" and self.day % 8 == 0 and "schema" not in self.form.rule:
                site.load(self.day, {})
                assert self.run(self.day).reason == "no_data"
                # It is reloaded as badly as the others, and nobody runs it again.
                site.load(self.day, self.rows(self.day, shares))
            self.day += 1
        site.load(self.day, self.rows(self.day, shares))
        if event == "edit":
            self.edits += 1
        elif event == "rename":
            self.spec += "2"
        elif event == "respell":
            site.filter = site.filter.replace(" ", "  ")
        elif event == "narrow" and is_moving:
            site.filter += " AND n > 0"
        elif event == "rerun" and is_moving and "schema" not in self.form.rule:
            self.run(self.draw(st.integers(0, self.day)))
        elif event == "sibling":
            site.run(LENIENT, self.day, "sibling")
        elif event == "drop cache":
            site.drop_cache()
        self.day += 1
        return self.run(self.day - 1)

    def events(self, most, among=EVENTS):
        return self.draw(st.lists(st.sampled_from(among), min_size=2, max_size=most))


def persistence(new_site, data):
    """Data that stays broken stays red."""
    story = Story(new_site, data, FORMS + UNMEASURED)
    story.begin()
    # It may begin in a pause.
    for event in [data.draw(st.sampled_from(["nothing", "pause"])), *story.events(7)]:
        verdict = story.next_day(story.fault, event)
        assert verdict.status == "fail", (story.day, verdict.message)


def no_echo(new_site, data):
    """Once the data is back at its level, no later day is red."""
    story = Story(new_site, data, FORMS + UNMEASURED)
    story.begin()
    for event in ["nothing", *story.events(3)]:
        story.next_day(story.fault, event)
    for event in ["nothing", *story.events(7)]:
        verdict = story.next_day(SOUND, event)
        assert verdict.status == "pass", (story.day, verdict.message)


def independence(new_site, data):
    """Another spec changes no verdict, whatever it stores or accepts."""
    story = Story(new_site, data, FORMS + UNMEASURED)
    crowded, alone, rule = story.site, new_site(story.site.filter), story.form.typed(0)
    shares = [SOUND] * min(story.form.warm_up, 8) + data.draw(
        st.lists(st.sampled_from([SOUND, story.fault]), min_size=3, max_size=6)
    )
    for day, today in enumerate(shares):
        if day > len(shares) - 6 and day:
            # The sibling sees some day in another state, and accepts whatever it finds.
            seen, was = data.draw(st.integers(day - 3, day)), dict(crowded.rows)
            crowded.load(seen, story.rows(seen, data.draw(st.sampled_from([SOUND, story.fault]))))
            if "accept_command" in (verdict := crowded.run([rule, *LENIENT], seen, "sibling")).details:
                crowded.accept(verdict, seen)
            crowded.rows = was
        for site in (crowded, alone):
            site.load(day, story.rows(day, today))
        found, wanted = crowded.run([rule, *LENIENT], day), alone.run(rule, day)
        assert (found.status, found.value) == (wanted.status, wanted.value), day


def order(new_site, data):
    """From a rule's start on, its runs give the same verdicts in any order, or all at once, with or without a cache."""
    story = Story(new_site, data, FORMS, filters=[DAY], trends=(0, 0.03))
    sites, rule = [story.site, new_site(DAY), new_site(DAY)], story.form.typed(0)
    outage = range(begin := data.draw(st.integers(1, 20)), begin + data.draw(st.integers(1, 12)))
    for site in sites:
        for day in range(-28, 26):
            site.load(day, story.rows(day, story.fault if day in outage else SOUND))
        site.run(rule, 0)
    days = data.draw(st.lists(st.integers(1, 25), min_size=3, max_size=6, unique=True))
    in_order, finish = sites[0].launch(rule, range(1, 26))
    wanted = {day: (in_order[day - 1].status, in_order[day - 1].value) for day in days}
    launched = [sites[2].launch(rule, [day]) for day in days]
    for _, finish in launched:
        finish()
    assert [(verdict.status, verdict.value) for [verdict], _ in launched] == list(wanted.values())
    for site in sites[1:]:
        for day in days:
            verdict = site.run(rule, day)
            assert (verdict.status, verdict.value) == wanted[day], day


def cache(new_site, data):
    """Deleting the cache changes no word of a verdict, through reruns, acceptances and their withdrawal."""
    story = Story(new_site, data, FORMS + UNMEASURED)
    sites, rule, accepted = [story.site, new_site(story.site.filter)], story.form.typed(0), {}
    for _ in range(12):
        story.day += data.draw(st.sampled_from([1, 1, 7]))
        day = story.day - data.draw(st.sampled_from([0, 0, 0, 3]))
        rows = story.rows(day, data.draw(st.sampled_from([SOUND, *story.form.faults])))
        sites[1].drop_cache()
        for site in sites:
            site.load(day, rows)
        verdict, uncached = (site.run(rule, day) for site in sites)
        assert (verdict.status, verdict.message) == (uncached.status, uncached.message)
        if "accept_command" in verdict.details and data.draw(st.booleans()):
            accepted[day] = verdict
            for site in sites:
                site.accept(verdict, day)
        elif accepted and data.draw(st.integers(0, 4)) == 4:
            day, verdict = accepted.popitem()
            for site in sites:
                site.withdraw(verdict, day)


def as_property(law, new_site, **options):
    @settings(FEW, **options)
    @given(st.data())
    def holds(data):
        law(new_site, data)

    return holds


@pytest.mark.parametrize("law", [persistence, no_echo, independence, order, cache])
def test_the_law_holds(new_site, law):
    as_property(law, new_site)()


@pytest.mark.parametrize(
    ("law", "target", "fault"),
    [
        # A point that failed is a baseline like any other.
        (persistence, "dq_core.baselines.groups.GroupStep.is_good", property(lambda step: True)),
        (no_echo, "dq_core.baselines.groups.GroupStep.is_good", property(lambda step: True)),
        # An edited rule trusts whatever came before it.
        (persistence, "dq_core.baselines.starts._failures", lambda verdicts: []),
        # All specs share their points and acceptances.
        (independence, "dq_core.history.series.spec_key", lambda check, origin: "one"),
        # The cache outlives a change of the facts.
        (cache, "dq_core.history.accepting.drop_cached_folds", lambda *_: None),
        # Only today's own baseline is measured, and not the days before it.
        (order, "dq_core.baselines.needs.Needs._skipped", lambda *_: iter(())),
    ],
)
def test_the_law_fails_when_the_fold_is_broken(new_site, monkeypatch, law, target, fault):
    monkeypatch.setattr(target, fault)
    if target.endswith("spec_key"):
        monkeypatch.setattr("dq_core.execute.recording.spec_key", fault)
    with pytest.raises(AssertionError):
        as_property(law, new_site, max_examples=200, phases=[Phase.generate], report_multiple_bugs=False)()
