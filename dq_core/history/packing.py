"""Values as the store holds them: compressed JSON, with numbers as exact fractions."""

import json
import zlib
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from dq_core.errors import RuleError
from dq_core.evaluate.points import Expected, PointValue, SchemaColumn
from dq_core.evaluate.readings import GroupKey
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
    if isinstance(value, tuple):
        return pack({"schema": value})
    return None if value is None else pack({"number": str(value)})


def unpack_point(packed: bytes | None) -> PointValue:
    if packed is None:
        return None
    stored = unpack(packed)
    if "groups" in stored:
        return {tuple(key): _number(text) for key, text in stored["groups"]}
    if "schema" in stored:
        return tuple(SchemaColumn(*column) for column in stored["schema"])
    return _number(stored["number"])


def pack_breaches(breaches: Mapping[GroupKey, Expected], excused: frozenset[GroupKey]) -> bytes | None:
    if not (breaches or excused):
        return None
    listed = [[key, [None if each is None else str(each) for each in expected]] for key, expected in breaches.items()]
    return pack({"breaches": listed, "excused": list(excused)})


def unpack_breaches(packed: bytes | None) -> tuple[dict[GroupKey, Expected], frozenset[GroupKey]]:
    if packed is None:
        return {}, frozenset()
    stored = unpack(packed)
    breaches = {
        tuple(key): tuple(None if text is None else _number(text) for text in expected)
        for key, expected in stored["breaches"]
    }
    return breaches, frozenset(map(tuple, stored["excused"]))


def _number(text: str) -> Value:
    if text.isdigit():
        # Ten times as fast as a Fraction, and most values are counts.
        return int(text)
    return float(text) if text.endswith("inf") else Fraction(text)
