"""Judges `assertion: schema`: a table's columns against those that the rule lists."""

import re
from collections.abc import Sequence

from dq_core.errors import suggestion
from dq_core.evaluate.readings import Verdict
from dq_core.result import Status
from dq_core.spec.contract import Contract, ExpectedColumn
from dq_core.sql.tables import ColumnFacts

_DISPLAY_WIDTH = re.compile(r"^((?:tiny|small|medium|big)?int|year)\(\d+\)")
_MAX_NAMED = 20
_SYNONYMS = {
    "integer": "int",
    "numeric": "decimal",
    "dec": "decimal",
    "bool": "boolean",
    "double precision": "double",
    "character varying": "varchar",
    "character": "char",
}


def judge_contract(contract: Contract, columns: Sequence[ColumnFacts]) -> Verdict:
    found = {column.name.lower(): column for column in columns}
    names = {expected.name.lower() for expected in contract.columns}
    extra = [column.name for column in columns if column.name.lower() not in names]
    absent, differing = [], []
    for expected in contract.columns:
        if expected.name.lower() not in found:
            absent.append(expected.name)
        elif difference := _difference(expected, found[expected.name.lower()]):
            differing.append(difference)
    faults = {"absent": absent, "differing": differing, "extra": extra if contract.extra_columns != "pass" else []}
    message = "; ".join(f"{kind}: {listed(each)}" for kind, each in faults.items() if each)
    if len(absent) == 1 and (hint := suggestion(absent[0], extra)):
        message += f".{hint}"
    status: Status = contract.extra_columns if extra else "pass"
    return Verdict(
        "fail" if absent or differing else status,
        len(absent) + len(differing),
        message or f"all {len(contract.columns):,} expected columns are there",
        details={"columns": {"absent": absent, "differing": differing, "extra": extra}},
    )


def _difference(expected: ExpectedColumn, found: ColumnFacts) -> str | None:
    if expected.type and not _is_of_type(found.type, expected.type):
        return f"{found.name} (is {found.type.lower()}, not {expected.type})"
    if expected.not_null and not found.declared_not_null:
        return f"{found.name} (may be NULL)"
    return None


def _is_of_type(found: str, expected: str) -> bool:
    # MySQL's BOOLEAN is another name for this.
    if found == "tinyint(1)" and _plain(expected) == "boolean":
        return True
    found, expected = _plain(found), _plain(expected)
    return expected in (found, re.sub(r"\(.*\)|<.*>", "", found))


def _plain(type_name: str) -> str:
    """One spelling for a type, so that INTEGER is int, and `decimal (8)` is decimal(8,0)."""
    text = re.sub(r" ?([(,<:]) ?| (?=[)>])", r"\1", " ".join(type_name.lower().split()))
    text = re.sub(rf"^({'|'.join(_SYNONYMS)})\b", lambda name: _SYNONYMS[name[0]], text)
    return without_display_width(re.sub(r"^decimal\((\d+)\)", r"decimal(\1,0)", text))


def without_display_width(type_name: str) -> str:
    return _DISPLAY_WIDTH.sub(r"\1", type_name)


def listed(columns: list[str]) -> str:
    more = ", ..." if len(columns) > _MAX_NAMED else ""
    return ", ".join(columns[:_MAX_NAMED]) + more
