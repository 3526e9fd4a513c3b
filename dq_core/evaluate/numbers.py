"""Exact values as text. Nothing here is used for comparing."""

import math
from decimal import Context, Decimal
from fractions import Fraction

from dq_core.metrics.measures import Value
from dq_core.metrics.units import SECONDS_IN, Unit, bytes_text

_WHOLE, _ENDLESS = Context(prec=900), Context(prec=28)


def decimal_text(value: Value | None) -> str | None:
    """Every digit, or 28 of a value such as a third. An infinity has no decimal form."""
    if value is None or (isinstance(value, float) and math.isinf(value)):
        return None
    exact = Fraction(str(value)) if isinstance(value, float) else Fraction(value)
    ends = pow(10, 900, exact.denominator) == 0
    return f"{(_WHOLE if ends else _ENDLESS).divide(Decimal(exact.numerator), Decimal(exact.denominator)):f}"


def shown(value: Value | None, unit: Unit) -> str:
    if value is None:
        return "no value"
    if isinstance(value, float) and math.isinf(value):
        return "+∞" if value > 0 else "-∞"
    if unit in (Unit.SHARE, Unit.RATIO):
        return f"{'+' if unit == Unit.RATIO and value > 0 else ''}{_rounded(value * 100, 4)}%"
    if unit == Unit.BYTES:
        return bytes_text(float(value))
    if unit == Unit.SECONDS:
        return _duration(value)
    return _rounded(value, 6 if isinstance(value, float) else 20 if _is_short(value) else 10)


def _is_short(value: Value) -> bool:
    return pow(10, 20, Fraction(value).denominator) == 0


def _rounded(value: Value, digits: int) -> str:
    number = Decimal(decimal_text(value) or 0)
    context = Context(prec=max(digits, number.adjusted() + 1))
    return f"{number.normalize(context):,f}"


def _duration(value: Value) -> str:
    left, parts = abs(int(value)), []
    for name, size in SECONDS_IN.items():
        amount, left = divmod(left, size)
        parts += [f"{amount}{name}"] if amount else []
    return ("-" if value <= -1 else "") + (" ".join(parts) or "0s")
