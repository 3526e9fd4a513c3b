"""Values, times and thresholds as a page words them."""

from datetime import datetime, tzinfo
from fractions import Fraction

from dq_core.evaluate.numbers import shown
from dq_core.metrics.units import Unit


def amount(decimal: str | None, unit: str) -> str:
    return shown(None if decimal is None else Fraction(decimal), Unit(unit))


def rough_amount(number: float, unit: str) -> str:
    """For charts and bands, where six digits are enough."""
    return f"{number:.3g}" if abs(number) >= 1e15 or 0 < abs(number) < 1e-6 else shown(number, Unit(unit))


def moment(second: float, zone: tzinfo | None) -> str:
    return datetime.fromtimestamp(second, zone).isoformat(" ", "minutes")[:16]
