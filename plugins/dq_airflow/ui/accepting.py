"""The tab's Accept and Undo buttons, which do what `dq accept` and `dq accept --undo` do."""

import time
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import NamedTuple
from urllib.parse import urlencode

import sqlalchemy as sa

from dq_airflow.internals import audit
from dq_airflow.links import stored_path
from dq_airflow.ui.stores import StoreReader, stores_of
from dq_core.baselines.points import Acceptance, PointValue
from dq_core.errors import UsageError
from dq_core.history import reading
from dq_core.history.accept_commands import value_id, value_text
from dq_core.history.accepting import StoredRule, accept, acceptance_of, rules_with_ids, withdraw
from dq_core.history.reading import StoredRun, Viewer
from dq_core.report.checks import AcceptanceState
from dq_core.report.text import one_line
from dq_core.report.wording import amount, moment
from dq_core.result import CheckResult

_CLEAR_TO_PASS = "Clear the task to have it pass."


class AcceptanceChange(NamedTuple):
    """An acceptance that was given or withdrawn."""

    # Its name in Airflow's audit log.
    event: str
    acceptance: Acceptance
    answer: str


Action = Callable[[sa.Connection, StoredRun, CheckResult], AcceptanceChange]


def state_of(
    connection: sa.Connection, run: StoredRun, position: int, check: CheckResult, *, may_change: bool
) -> AcceptanceState | None:
    """What the page says of a check's acceptance, and which button it offers. None if there can be none."""
    rule = _rule_of(connection, check)
    if not rule:
        return None

    def url(action: str, **more: str) -> str | None:
        query = urlencode({"check": position, **more})
        return f"{stored_path(str(run.origin.dag_id), run.id)}/{action}?{query}" if may_change else None

    state = partial(AcceptanceState, f"{run.id}-{position}")
    acceptance = acceptance_of(connection, rule, run.base_time)
    has_passed, is_latest = "accept_command" not in check.details, reading.is_latest_run(connection, run, check)
    if acceptance and (has_passed or _is_of(acceptance, run, check)):
        text = _accepted_text(acceptance, check)
        # A run that failed in spite of the acceptance would fail again.
        if is_latest and not has_passed and acceptance.at >= run.finished_at:
            text += f" {_CLEAR_TO_PASS}"
        return state(text, is_accepted=True, undo_url=url("withdraw", value=value_id(acceptance.value)))
    if has_passed:
        return state("This run passed by an acceptance that has since been withdrawn.")
    text = f"{_accepted_text(acceptance, check)} This run found another value." if acceptance else ""
    return state(text, accept_url=url("accept") if is_latest else None)


def change(dag_id: str, run_id: str, position: int, by: str, action: Action) -> str:
    """Applies the action to one check of a stored run, and says what it did. Raises UsageError if it cannot."""

    def write(connection: sa.Connection, run: StoredRun) -> tuple[CheckResult, AcceptanceChange]:
        checks = reading.result_of(connection, run.id).checks
        if position >= len(checks):
            raise UsageError("This run has no such check.")
        return checks[position], action(connection, run, checks[position])

    reader = StoreReader()
    for store, run in reader.each(stores_of({dag_id}), partial(reading.run_with_id, run=run_id)).items():
        if run.origin.dag_id == dag_id:
            with Viewer(store.address()) as viewer:
                check, done = viewer.write(partial(write, run=run))
            value = done.acceptance.value
            facts = {"rule": check.name, "table": check.table, "base_time": check.base_time}
            facts |= {"value": _shown(value, check), "value_id": value_id(value), "accepted_by": done.acceptance.by}
            is_logged = audit.record(done.event, by, run.origin, facts)
            return done.answer if is_logged else f"{done.answer} This could not be written to Airflow's audit log."
    raise UsageError(" ".join(reader.problems) or "No history store has this run. It may have been pruned.")


def accept_check(connection: sa.Connection, run: StoredRun, check: CheckResult, by: str) -> AcceptanceChange:
    """Accepts the value that the check found, unless the store now holds another."""
    rule = _rule_of(connection, check)
    if not (rule and "accept_command" in check.details):
        raise UsageError("Only a rule over time that did not pass can be accepted.")
    if not reading.is_latest_run(connection, run, check):
        raise UsageError("This base time has been checked again since. Load the page again.")
    acceptance = Acceptance(one_line(by)[:200], int(time.time()))
    value = accept(connection, rule, run.base_time, acceptance, _found_id(check))
    if value is None:
        raise UsageError("The store has no value of this rule at this base time.")
    acceptance = acceptance._replace(value=value)
    return AcceptanceChange("dq_accept", acceptance, f"{_accepted_text(acceptance, check)} {_CLEAR_TO_PASS}")


def withdraw_check(connection: sa.Connection, run: StoredRun, check: CheckResult, meant: str) -> AcceptanceChange:
    """Withdraws the acceptance at the check's base time, if it is of the value whose id is `meant`."""
    rule = _rule_of(connection, check)
    acceptance = acceptance_of(connection, rule, run.base_time) if rule else None
    if not (rule and acceptance):
        raise UsageError("Nothing is accepted at this base time. Load the page again.")
    if value_id(acceptance.value) != meant:
        raise UsageError("Another value has been accepted since. Load the page again.")
    withdraw(connection, rule, run.base_time)
    answer = (
        f"{acceptance.by}'s acceptance of {_shown(acceptance.value, check)} is withdrawn. "
        "The next run is judged without it. Runs that have passed stay as they are."
    )
    return AcceptanceChange("dq_withdraw_acceptance", acceptance, answer)


def _rule_of(connection: sa.Connection, check: CheckResult) -> StoredRule | None:
    rule_id = check.details.get("rule_id")
    return next(iter(rules_with_ids(connection, [rule_id])), None) if rule_id else None


def _found_id(check: CheckResult) -> str | None:
    """The `value_id` of what the check found. An older release stored none, but a number is its own id."""
    details = check.details
    return details.get("value_id") or (check.value if "band" in details else details.get("measured"))


def _is_of(acceptance: Acceptance, run: StoredRun, check: CheckResult) -> bool:
    """Whether the acceptance is of the value that a check failed on."""
    if found := _found_id(check):
        return found == value_id(acceptance.value)
    # One from before the run did not let it pass.
    return acceptance.at >= run.finished_at


def _accepted_text(acceptance: Acceptance, check: CheckResult) -> str:
    when = moment(acceptance.at, datetime.fromisoformat(check.base_time).tzinfo)
    return f"{acceptance.by} accepted {_shown(acceptance.value, check)} as the new normal on {when}."


def _shown(value: PointValue, check: CheckResult) -> str:
    """A value as the rest of the page has it: a share is "5%", and not 0.05."""
    unit = check.unit if "band" in check.details else check.details.get("measured_unit")
    is_number = unit and value is not None and not isinstance(value, Mapping | tuple)
    return amount(value_id(value), str(unit)) if is_number else value_text(value)
