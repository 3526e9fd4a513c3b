"""Values as the store holds them: compressed JSON, with numbers as exact fractions."""

import json
import zlib
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from dq_core.errors import RuleError
from dq_core.judging.timeline import PointValue
from dq_core.metrics.measures import Value


def pack(value: object) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode())


def unpack(packed: bytes) -> Any:
    try:
        return json.loads(zlib.decompress(packed))
    except (zlib.error, ValueError):
        raise RuleError("a value in the history store is damaged.", "history_refused") from None


def pack_point(value: PointValue) -> bytes | None:
    if isinstance(value, Mapping):
        return pack({"groups": [[key, str(number)] for key, number in value.items()]})
    return None if value is None else pack({"schema": value} if isinstance(value, tuple) else {"number": str(value)})


def unpack_point(packed: bytes | None) -> PointValue:
    if packed is None:
        return None
    stored = unpack(packed)
    if "groups" in stored:
        return {tuple(key): _number(text) for key, text in stored["groups"]}
    return tuple(map(tuple, stored["schema"])) if "schema" in stored else _number(stored["number"])


def _number(text: str) -> Value:
    return float(text) if text.endswith("inf") else Fraction(text)
