"""Works out the positions of a chart's lines, dots and labels. templates/charts.html draws them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dq_core.result import Status

# A threshold further off than this many times the values' size would flatten them.
_REACH = 20
_LABEL_HEIGHT = 13
# A gap of more than this many usual steps may part stray runs from the rest.
_STRAY_STEPS = 7


class PlottedValue(NamedTuple):
    """One run's value, with what was expected of it. `at` is its base time, in Unix seconds."""

    at: int
    status: Status
    value: float | None
    expected: float | None = None
    low: float | None = None
    high: float | None = None
    title: str = ""


class Frame(NamedTuple):
    """A chart's size in pixels, and the edges of the area that is drawn in."""

    width: int
    height: int
    left: int
    right: int
    top: int
    bottom: int


SMALL = Frame(168, 40, 5, 162, 6, 34)
LARGE = Frame(560, 150, 72, 548, 10, 126)


class Dot(NamedTuple):
    x: float
    # None for a run with no value, which belongs on neither side of a threshold.
    y: float | None
    sample: PlottedValue


class Level(NamedTuple):
    """A horizontal line or a label, at the height of `value`."""

    y: float
    value: float


@dataclass(frozen=True)
class Chart:
    frame: Frame
    # SVG path data. Each has a gap where a run had no value.
    line: str
    expected: str
    band: str
    dots: Sequence[Dot]
    thresholds: Sequence[Level]
    labels: Sequence[Level]
    off_chart: Sequence[float]


def lay_out(samples: Sequence[PlottedValue], bounds: Sequence[float], frame: Frame) -> Chart | None:
    """Places the samples, which are in order of time, and the thresholds `bounds` in a frame.

    Returns None if there is nothing to draw: fewer than two samples, or no value.
    """
    samples = _without_strays(samples)
    given = [n for each in samples for n in (each.value, each.expected, each.low, each.high) if n is not None]
    if len(samples) < 2 or not given:
        return None
    numbers = list(filter(math.isfinite, given))
    size = max(map(abs, numbers), default=0)
    near = sorted({bound for bound in bounds if math.isfinite(bound) and (not size or abs(bound) <= _REACH * size)})
    low, high = min(numbers + near, default=0), max(numbers + near, default=0)
    # An infinity is drawn at the edge, beyond every value and threshold.
    margin = (frame.bottom - frame.top) / 4
    top = frame.top + margin if math.inf in given else frame.top
    bottom = frame.bottom - margin if -math.inf in given else frame.bottom
    first, last = samples[0].at, samples[-1].at

    def x(at: int) -> float:
        return round(frame.left + (frame.right - frame.left) * (at - first) / (last - first or 1), 1)

    def y(value: float) -> float:
        if math.isinf(value):
            return frame.top if value > 0 else frame.bottom
        share = (value - low) / (high - low) if high > low else 0
        return round(bottom - (bottom - top) * share, 1)

    def stretches(pick: Callable[[PlottedValue], float | None]) -> list[list[str]]:
        """The points of a line, cut into pieces wherever a sample has no value."""
        pieces: list[list[str]] = [[]]
        for each in samples:
            value = pick(each)
            if value is None:
                pieces.append([])
            else:
                pieces[-1].append(f"{x(each.at)},{y(value)}")
        return [piece for piece in pieces if piece]

    def path(pick: Callable[[PlottedValue], float | None]) -> str:
        # The closing h0 makes a stretch of one point visible.
        return "".join(f"M{' '.join(points)}h0" for points in stretches(pick))

    edges = zip(stretches(lambda each: each.high), stretches(lambda each: each.low), strict=False)
    labels: list[Level] = []
    for value in (*near, high, low):
        if all(abs(y(value) - label.y) >= _LABEL_HEIGHT for label in labels):
            labels.append(Level(y(value), value))
    return Chart(
        frame,
        line=path(lambda each: each.value),
        expected=path(lambda each: each.expected),
        band="".join(f"M{' '.join([*upper, *reversed(lower)])}z" for upper, lower in edges),
        dots=[Dot(x(each.at), None if each.value is None else y(each.value), each) for each in samples],
        thresholds=[Level(y(bound), bound) for bound in near],
        labels=labels,
        off_chart=sorted(set(filter(math.isfinite, bounds)) - set(near)),
    )


def _without_strays(samples: Sequence[PlottedValue]) -> Sequence[PlottedValue]:
    """Leaves out a few runs that are long before the rest, which would squeeze those into a corner."""
    for first in reversed(range(1, (len(samples) + 1) // 2)):
        rest = samples[first:]
        gap, span = rest[0].at - samples[first - 1].at, rest[-1].at - rest[0].at
        if gap > max(span, _STRAY_STEPS * span / (len(rest) - 1)):
            return rest
    return samples
