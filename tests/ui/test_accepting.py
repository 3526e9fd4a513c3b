"""What Accept does to a store. test_chores.py presses it, and Undo, in a browser."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pytest
from sqlalchemy.exc import OperationalError

from dq_core.api import prepare
from dq_core.errors import UsageError
from dq_core.execute.run import Run
from dq_core.history import reading
from dq_core.history.database import Database
from dq_core.report.checks import Row
from dq_core.report.html import Report, standalone
from dq_core.result import Origin, Result
from dq_core.spec.loading import load_spec
from tests.support.backends import spec_of

pytestmark = pytest.mark.airflow

BASE = datetime(2026, 3, 5, tzinfo=UTC)
GROWTH = "change 1 day ago percent for row_count between -50% and 50%"
BY_KIND = {"assertion": "group by", "fields": ["kind"], "rules": [GROWTH]}


class Day:
    """A day with 8 rows after one with 2. Only one row, of the earlier day, has a v."""

    def __init__(self, duck, folder, rule):
        rows = [("20260304", "a", None), ("20260304", "a", 1), *[("20260305", "a", None)] * 8]
        duck.create("t", {"dt": "text", "kind": "text", "v": "int"}, rows)
        (folder / "spec.yaml").write_text(json.dumps(spec_of([rule], filter="dt = '$[yyyymmdd]'")))
        self._duck, self._spec = duck, load_spec(folder / "spec.yaml")
        self._sources, self._options = prepare(self._spec, {"db": duck.url}, None, folder / "history.db", 60, None)

    def reload(self):
        self._duck.execute("INSERT INTO t SELECT '20260305', 'a', NULL FROM range(22)")

    def check(self, dag_id="shop", *, is_old=False):
        """Gives the stored run and its check. An older release stored no `value_id`."""
        origin = Origin(dag_id, "run", "check")
        Run(self._spec, [BASE], self._sources, replace(self._options, origin=origin)).execute()
        run = self._in_store(lambda connection: reading.runs_of(connection, [origin]))[-1]
        [check] = self._in_store(lambda connection: reading.result_of(connection, run.id)).checks
        if is_old:
            del check.details["value_id"]
        return run, check

    def accept(self, run, check, by="ana"):
        from dq_airflow.ui.accepting import accept_check

        return self._in_store(partial(accept_check, run=run, check=check, by=by)).answer

    def state(self, run, check):
        from dq_airflow.ui.accepting import state_of

        return self._in_store(partial(state_of, run=run, position=0, check=check, may_change=True))

    def _in_store(self, work):
        with Database(self._options.history) as store:
            return store.write(work)


@pytest.fixture
def day_with(duck, tmp_path):
    return partial(Day, duck, tmp_path)


@pytest.mark.parametrize(("rule", "is_old"), [(GROWTH, False), (GROWTH, True), (BY_KIND, False)])
def test_a_value_that_another_dag_has_since_stored_is_not_accepted(day_with, rule, is_old):
    day = day_with(rule)
    seen = day.check(is_old=is_old)
    day.reload()
    day.check("another")
    with pytest.raises(UsageError, match="Nothing is accepted"):
        day.accept(*seen)
    assert not day.state(*seen).is_accepted


@pytest.mark.parametrize(("rule", "value"), [(GROWTH, "8"), (BY_KIND, "1 group")])
def test_a_run_of_an_older_release_can_be_accepted_but_only_the_latest(day_with, rule, value):
    day = day_with(rule)
    earlier, latest = day.check(is_old=True), day.check(is_old=True)
    assert day.state(*earlier).accept_url is None
    with pytest.raises(UsageError, match="checked again"):
        day.accept(*earlier)
    assert day.accept(*latest).startswith(f"ana accepted {value} as the new normal")
    assert day.state(*latest).undo_url


def test_the_answer_has_the_unit_of_the_page_and_a_name_stays_text(day_with):
    day = day_with("change 1 day ago percent for missing_percent(v) < 10%")
    run, check = day.check()
    assert day.accept(run, check, "<i>ana").startswith("<i>ana accepted 100% as")
    page = standalone(Report(Result(BASE, [check]), [Row(check, UTC, None, day.state(run, check))], "fail"))
    assert "&lt;i&gt;ana accepted 100% as" in page


def test_an_audit_log_that_is_down_is_reported_and_raises_nothing(monkeypatch):
    from dq_airflow.internals import audit

    def down(_):
        raise OperationalError("SELECT", None, OSError("database is locked"))

    monkeypatch.setattr(audit, "try_id", down)
    assert audit.record("dq_accept", "ana", Origin("shop", "run", "check"), {}) is False
