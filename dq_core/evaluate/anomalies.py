"""Judges `anomaly detection`: a value against the band that the rule's sound points give."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from fractions import Fraction

from dq_core.evaluate.bands import LOOKBACK, Band, expected_band
from dq_core.evaluate.judgement import Judgement, accepted_text, day_text
from dq_core.evaluate.levels import accepted_level
from dq_core.evaluate.numbers import decimal_text, shown
from dq_core.evaluate.points import WHOLE
from dq_core.evaluate.readings import Verdict
from dq_core.evaluate.timeline import Timeline
from dq_core.metrics.measures import Value
from dq_core.spec.model import Rule

# Each weekday twice. With so many days, there is always a band.
ENOUGH_DAYS = 14
# A trend is followed no further without a sound point. A falling one would in time reach any outage.
_LONGEST_GAP = timedelta(weeks=2)

_History = Sequence[tuple[datetime, Value]]


def judge_anomaly(rule: Rule, value: Value, timeline: Timeline) -> Judgement:
    history = timeline.series()
    found = f"found {shown(value, rule.unit)}"
    plain = _band(history, timeline)
    if not plain:
        message = f"{found}: {len(history)} earlier points give no band yet"
        return Judgement(Verdict("warn", value, message, "no_baseline"), has_baseline=False)
    band, remark = plain, ""
    if timeline.last_breach():
        remark = f"; the last sound point is {day_text(history[-1][0])}"
    if not _holds(plain, value) and (level := accepted_level(timeline)):
        band = _band(level.moved(history), timeline) or plain
        remark = f"; the band is moved to the new level: {accepted_text(level.at, level.acceptance)}"
    low, expected, high = (shown(edge, rule.unit) for edge in (band.low, band.expected, band.high))
    message = f"{found}, expected {low} to {high} (about {expected}; {band.method}, {band.points} points){remark}"
    edges = {name: decimal_text(getattr(band, name)) for name in ("low", "expected", "high")}
    details = {"band": {**edges, "points": band.points, "method": band.method}}
    if not _holds(band, value):
        return Judgement(Verdict("fail", value, message, None, details), breaches={WHOLE: (Fraction(plain.expected),)})
    excused = frozenset([] if band is plain else [WHOLE])
    return Judgement(Verdict("pass", value, message, None, details), excused=excused)


def _holds(band: Band, value: Value) -> bool:
    return band.low <= float(value) <= band.high


def _band(history: _History, timeline: Timeline) -> Band | None:
    band = _band_at(history, timeline.base)
    # A short history gives a band on some weekdays only. An outage is then judged as on its last run.
    if not band and (last_breach := timeline.last_breach()):
        return _band_at(history, last_breach)
    return band


def _band_at(history: _History, at: datetime) -> Band | None:
    oldest = (at - LOOKBACK).date()
    recent = [(when, value) for when, value in history if when.date() >= oldest]
    # After a long outage or pause, the days before it are all there is.
    points = recent if day_count(recent) >= ENOUGH_DAYS else history
    return expected_band(_without_long_gaps(points, at), at)


def day_count(history: _History) -> int:
    return len({when.date() for when, _ in history})


def _without_long_gaps(history: _History, at: datetime) -> list[tuple[datetime, float]]:
    """Moves the points before a long gap forward, by whole weeks so that they keep their weekday."""
    moved: list[tuple[datetime, float]] = []
    later, closed = at, timedelta()
    for when, value in reversed(history):
        while later - (when + closed) > _LONGEST_GAP:
            closed += timedelta(weeks=1)
        later = when + closed
        moved.append((later, float(value)))
    return moved[::-1]
