"""Exact values as text. Nothing here is used for comparing."""

import math
from decimal import Context, Decimal
from fractions import Fraction

from dq_core.metrics.measures import Value
from dq_core.metrics.units import SECONDS_IN, Unit, bytes_text

_WHOLE, _ENDLESS = Context(prec=900), Context(prec=28)


def decimal_text(value: Value | None) -> str | None:
    """Writes a value with every digit, or with 28 if it never ends, as a third. None for an infinity."""
    if value is None or (isinstance(value, float) and math.isinf(value)):
        return None
    exact = Fraction(str(value)) if isinstance(value, float) else Fraction(value)
    # A decimal ends if its denominator divides a power of ten.
    ends = pow(10, 900, exact.denominator) == 0
    context = _WHOLE if ends else _ENDLESS
    return f"{context.divide(Decimal(exact.numerator), Decimal(exact.denominator)):f}"


def shown(value: Value | None, unit: Unit) -> str:
    """Formats a value in its unit, rounded for people to read."""
    if value is None:
        return "no value"
    if isinstance(value, float) and math.isinf(value):
        return "+∞" if value > 0 else "-∞"
    if unit in (Unit.SHARE, Unit.RATIO):
        sign = "+" if unit == Unit.RATIO and value > 0 else ""
        return f"{sign}{_rounded(value * 100, 4)}%"
    if unit == Unit.BYTES:
        return bytes_text(float(value))
    if unit == Unit.SECONDS:
        return _duration(value)
    if isinstance(value, float):
        return _rounded(value, 6)
    return _rounded(value, 20 if _is_short(value) else 10)


def _is_short(value: Value) -> bool:
    """Whether a value has at most 20 decimal places."""
    return pow(10, 20, Fraction(value).denominator) == 0


def _rounded(value: Value, digits: int) -> str:
    """Rounds to `digits` significant digits, but never within the whole part."""
    number = Decimal(decimal_text(value) or 0)
    context = Context(prec=max(digits, number.adjusted() + 1))
    return f"{number.normalize(context):,f}"


def _duration(value: Value) -> str:
    left, parts = abs(int(value)), []
    for name, size in SECONDS_IN.items():
        amount, left = divmod(left, size)
        if amount:
            parts.append(f"{amount}{name}")
    return ("-" if value <= -1 else "") + (" ".join(parts) or "0s")
