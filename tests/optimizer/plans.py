"""Runs a spec with the optimizer on or off."""

from datetime import timedelta

from dq_core import api
from dq_core.arguments import base_time
from dq_core.execute.run import Run
from dq_core.spec.loading import load_spec
from tests.support.backends import AT, ZONE, with_options


def run(db, spec, days=(0,), optimize="on", url=None, at=AT, zone=ZONE):
    loaded = load_spec(spec)
    url = with_options(url or db.url, optimize=optimize)
    sources, options = api.prepare(loaded, {"db": url}, None, False, 60, None)
    bases = [base_time(at, zone) - timedelta(days=back) for back in days]
    return Run(loaded, bases, sources, options).execute()


def answers(checks):
    """Which groups are named depends on the order in which they arrive, so that counts only while all are."""

    def named(groups):
        return sorted(map(repr, groups)) if len(groups) < 20 else len(groups)

    return [
        (each.status, each.value, each.reason, each.details.get("groups"), named(each.details.get("failed_groups", ())))
        for each in checks
    ]


def both_ways(db, spec, **options):
    """The tuned plan's result, once the plain one has agreed with it."""
    [tuned], [plain] = (run(db, spec, optimize=way, **options) for way in ("on", "off"))
    assert answers(tuned.checks) == answers(plain.checks)
    return tuned
