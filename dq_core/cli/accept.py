"""`dq accept`."""

import getpass
import re
import time
from argparse import Namespace
from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from dq_core.arguments import base_time, history_address, read_variables
from dq_core.cli import exit_statuses
from dq_core.cli.common import print_lines, specs_by_zone, with_patterns_resolved
from dq_core.engines.sources import Address
from dq_core.errors import UsageError, suggestion
from dq_core.evaluate.points import Acceptance
from dq_core.history.accepting import StoredRule, accept, nearest_runs, rules_with_ids
from dq_core.history.database import Database
from dq_core.history.reading import Viewer
from dq_core.history.series import SHORT_ID, rule_key, series_of
from dq_core.report.text import base_time_text, one_line
from dq_core.result import Origin
from dq_core.source_names import Urls
from dq_core.spec.model import Check, Spec
from dq_core.timevars.base import parse_zone

_ID = re.compile(f"[0-9a-f]{{{SHORT_ID},32}}")


def main(arguments: Namespace) -> int:
    address = history_address(arguments.history)
    if not address:
        raise UsageError("dq accept needs the store that the run wrote to. Name it with --history.")
    ids = _ids_in_specs(arguments) if arguments.specs else _ids_given(arguments.rule)
    acceptance = acceptance_now(arguments.by)
    with Viewer(address) as store:
        rules = store.view(lambda connection: rules_with_ids(connection, ids))
        if not rules or (not arguments.specs and len(rules) != len(ids)):
            raise UsageError(
                "the store has no run of such a rule. Use the command that the failed run printed, or give that "
                "run's --history, --source, --var and --timezone."
            )
        print_lines(store.write(lambda connection: _accept_all(connection, rules, arguments.at, acceptance)))
    return exit_statuses.OK


def acceptance_now(by: str | None) -> Acceptance:
    try:
        return Acceptance(one_line(by or getpass.getuser())[:200], int(time.time()))
    except (KeyError, OSError):
        raise UsageError("this account has no name. Say who accepts with --by NAME.") from None


def rule_ids(spec: Spec, base: datetime, arguments: Namespace) -> dict[Check, str]:
    """The id under which a run with these arguments keeps each rule over time. It opens no connection."""
    urls, variables = Urls(dict(arguments.source)), read_variables(dict(arguments.var))
    identities = {name: urls.require(name).identity for name in spec.sources}
    return {
        check: rule_key(check, series_of(check, identities, variables, base), variables, Origin()).id
        for check in spec.checks
        if check.rule.over_time
    }


def accept_stored(ids: list[str], bases: list[datetime], address: Address, acceptance: Acceptance) -> None:
    """Accepts the stored points that a backfill cannot measure again: those of whole tables, and of schemas."""

    def accept_all(connection: sa.Connection) -> None:
        for rule in rules_with_ids(connection, ids):
            accept(connection, rule, int(bases[0].timestamp()), int(bases[-1].timestamp()), acceptance)

    with Database(address) as store:
        store.write(accept_all)


def _ids_given(names: Sequence[str]) -> list[str]:
    if not names or not all(map(_ID.fullmatch, names)):
        raise UsageError("dq accept needs a SPEC, or the --rule ID that the failed run printed.")
    return list(dict.fromkeys(names))


def _ids_in_specs(arguments: Namespace) -> list[str]:
    # Each rule's id, with what --rule may call it.
    names: dict[str, set[str]] = {}
    for spec, zone in specs_by_zone(arguments, arguments.at):
        base = base_time(arguments.at, zone)
        for check, key in rule_ids(with_patterns_resolved(spec, [base], arguments), base, arguments).items():
            rule = check.rule
            names.setdefault(key, {key[:SHORT_ID]}).update(filter(None, [rule.name, rule.identity, rule.assertion]))
    if not names:
        raise UsageError("only rules over time can be accepted, and there are none. For another, change its threshold.")
    known = set().union(*names.values())
    for wanted in arguments.rule:
        if wanted not in known:
            raise UsageError(f'no rule over time has the name "{wanted}".{suggestion(wanted, known)}')
    return [key for key, own in names.items() if not arguments.rule or own.intersection(arguments.rule)]


def _accept_all(connection: sa.Connection, rules: Sequence[StoredRule], at: str, acceptance: Acceptance) -> list[str]:
    """Accepts each rule's point at this time. Raises UsageError if no rule has one."""
    accepted, missed = [], []
    for rule in rules:
        base = base_time(at, rule.timezone)
        second = int(base.timestamp())
        title = f"{rule.table}: {rule.name}"
        if not accept(connection, rule, second, second, acceptance):
            missed.append(f"{title}: no run with data at {base_time_text(base)}.{_hint(connection, rule, second)}")
        else:
            accepted.append(f"{title}: {acceptance.by} accepted {base_time_text(base)} as normal.")
    if not accepted:
        raise UsageError("\n".join(map(one_line, missed)))
    return [*map(one_line, accepted + missed), "Clear that run's task to have it pass. Earlier runs stay as they are."]


def _hint(connection: sa.Connection, rule: StoredRule, second: int) -> str:
    zone = parse_zone(rule.timezone)
    nearest = [datetime.fromtimestamp(each, zone).isoformat() for each in nearest_runs(connection, rule.id, second)]
    return f" The nearest: {', '.join(nearest)}." if nearest else ""
