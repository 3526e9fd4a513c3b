"""A Result as JUnit XML, which CI servers show as test results."""

import re
from collections import defaultdict
from xml.etree import ElementTree

from dq_core.report.incidents import first_cause
from dq_core.result import CheckResult, Result

# XML 1.0 cannot hold these, even escaped.
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ELEMENTS = {"fail": "failure", "error": "error"}


def junit(result: Result) -> str:
    """A suite for each table, and a case for each check. Only a check that blocks is a failure or an error."""
    by_table: dict[str, list[CheckResult]] = defaultdict(list)
    for check in result.checks:
        by_table[check.table].append(check)
    root = ElementTree.Element("testsuites", {"name": result.spec, **_counts(list(result.checks))})
    for table, checks in by_table.items():
        suite = ElementTree.SubElement(root, "testsuite", {"name": table, **_counts(checks)})
        suite.extend([_case(check, name) for check, name in zip(checks, _distinct_names(checks), strict=True)])
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + _NOT_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))


def _counts(checks: list[CheckResult]) -> dict[str, str]:
    weights = [check.weight for check in checks]
    return {"tests": str(len(checks)), "failures": str(weights.count("fail")), "errors": str(weights.count("error"))}


def _distinct_names(checks: list[CheckResult]) -> list[str]:
    """Gives each check a name of its own.

    CI servers keep only one case of each name, so a pass could hide a failure.
    """
    names, times = [], defaultdict[str, int](int)
    for check in checks:
        title = check.title
        times[title] += 1
        names.append(title if times[title] == 1 else f"{title} ({times[title]})")
    return names


def _case(check: CheckResult, name: str) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname=check.table, name=name)
    facts = {
        check.status.upper(): check.message,
        "Cause": first_cause(check),
        "Base time": check.base_time,
        "Filter": check.filter,
        "Rule": check.location,
        "Owner": check.owner,
    }
    if check.weight in _ELEMENTS:
        told = ElementTree.SubElement(case, _ELEMENTS[check.weight], message=check.message)
    else:
        told = ElementTree.SubElement(case, "system-out")
    told.text = "\n".join(f"{label}: {text}" for label, text in facts.items() if text)
    return case
