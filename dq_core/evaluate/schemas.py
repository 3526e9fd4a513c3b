"""Judges `change for schema`: a table's columns against the last ones that did not fail."""

import re
from datetime import datetime
from difflib import SequenceMatcher

from dq_core.evaluate import policy
from dq_core.evaluate.judgement import Judgement, accepted_text, day_text
from dq_core.evaluate.points import WHOLE, Point, Schema, SchemaColumn
from dq_core.evaluate.readings import Verdict
from dq_core.evaluate.timeline import Timeline
from dq_core.result import Status
from dq_core.spec.model import SchemaChange

_DISPLAY_WIDTH = re.compile(r"^((?:tiny|small|medium|big)?int|year)\(\d+\)")
_MAX_NAMED = 20


def expected_schema(timeline: Timeline) -> tuple[datetime, Point] | None:
    if timeline.own_point and timeline.own_point.accepted:
        return timeline.base, timeline.own_point
    return next(((at, point) for at, point in timeline.newest_first() if point.is_sound()), None)


def judge_schema(rule: SchemaChange, schema: Schema, timeline: Timeline) -> Judgement:
    expected = expected_schema(timeline)
    if not expected:
        message = f"no earlier schema to compare these {len(schema)} columns with"
        return Judgement(Verdict(policy.WHILE_NEW, None, message, "no_baseline"), has_baseline=False)
    at, point = expected
    assert isinstance(point.value, tuple)
    changes = {kind: columns for kind, columns in schema_changes(point.value, schema).items() if columns}
    status: Status = "pass"
    if rule.fail & changes.keys():
        status = "fail"
    elif rule.warn & changes.keys():
        status = "warn"
    told = "; ".join(f"{kind}: {listed(columns)}" for kind, columns in changes.items())
    since = accepted_text(at, point.accepted) if point.accepted else day_text(at)
    baseline = {"baseline": "previous schema", "points": 1, "base_times": [at.isoformat()]}
    details = {"changes": changes, "baselines": [baseline]}
    verdict = Verdict(status, sum(map(len, changes.values())), f"{told or 'no change'} (since {since})", None, details)
    # A schema that only warned is the next run's baseline, so a warning is given once.
    return Judgement(verdict, breaches={WHOLE: (None,)} if status == "fail" else {})


def schema_changes(before: Schema, after: Schema) -> dict[str, list[str]]:
    old, new = ({column.name.lower(): column for column in schema} for schema in (before, after))
    was, now = [key for key in old if key in new], [key for key in new if key in old]
    in_order = SequenceMatcher(None, was, now, autojunk=False).get_matching_blocks()
    stayed = {key for start, _, size in in_order for key in was[start : start + size]}
    return {
        "column delete": [column.name for key, column in old.items() if key not in new],
        "column add": [column.name for key, column in new.items() if key not in old],
        "column type change": [change for key in now if (change := _type_change(old[key], new[key]))],
        "column index change": [new[key].name for key in now if key not in stayed],
    }


def _type_change(old: SchemaColumn, new: SchemaColumn) -> str | None:
    """Words for how a column's type has changed, or None. What either schema does not know is not compared."""
    was, now = [without_display_width(old.type)], [without_display_width(new.type)]
    if old.charset and new.charset and old.charset != new.charset:
        was.append(f"character set {old.charset}")
        now.append(f"character set {new.charset}")
    if None not in (old.not_null, new.not_null) and old.not_null != new.not_null:
        was.append("not null" if old.not_null else "null")
        now.append("not null" if new.not_null else "null")
    return None if was == now else f"{new.name} ({' '.join(was)} to {' '.join(now)})"


def without_display_width(type_name: str) -> str:
    return _DISPLAY_WIDTH.sub(r"\1", type_name)


def listed(columns: list[str]) -> str:
    more = ", ..." if len(columns) > _MAX_NAMED else ""
    return ", ".join(columns[:_MAX_NAMED]) + more
