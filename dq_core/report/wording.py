"""Formats values and times for a page."""

from datetime import datetime, tzinfo
from fractions import Fraction

from dq_core.evaluate.numbers import shown
from dq_core.metrics.units import Unit


def amount(decimal: str | None, unit: str) -> str:
    """Formats a result's decimal text in its unit: "0.05" as a share is "5%"."""
    return shown(None if decimal is None else Fraction(decimal), Unit(unit))


def rough_amount(number: float, unit: str) -> str:
    """Formats a float for a chart or a band, where six digits are enough."""
    if abs(number) >= 1e15 or 0 < abs(number) < 1e-6:
        return f"{number:.3g}"
    return shown(number, Unit(unit))


def moment(second: float, zone: tzinfo | None) -> str:
    """Formats a Unix time to the minute, in `zone`."""
    return datetime.fromtimestamp(second, zone).isoformat(" ", "minutes")[:16]
