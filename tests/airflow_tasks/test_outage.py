"""Under a real scheduler, an outage stays red until it is repaired or accepted."""

import re
import shlex

import pytest

from dq_core.cli import main

pytestmark = pytest.mark.airflow
RED, GREEN = ("failed", "upstream_failed"), ("success", "success")


@pytest.fixture(scope="module")
def days(airflow, shop):
    """Each shop has 1,000 a day, and 100 from 3 June. The run of a day checks the day before."""
    rows = [
        (f"202606{day:02}", name, 1000 if day < 3 else 100) for day in range(1, 9) for name in ("repaired", "accepted")
    ]
    shop.create("volumes", {"dt": "text", "shop": "text", "n": "int"}, rows)

    def run(dag_id, day):
        airflow.unpause(dag_id)
        run_id = airflow.trigger(dag_id, f"2026-06-{day + 1:02}T02:00:00+08:00")
        airflow.wait_run(dag_id, run_id)
        return run_id, tuple(airflow.task(dag_id, run_id, task)["state"] for task in ("check", "publish"))

    return run


def test_a_repair_ends_it(airflow, shop, days):
    runs = [days("repaired", day) for day in (2, 3, 4)]
    # This lets that one run through, and accepts nothing.
    airflow.mark("repaired", runs[-1][0], "check", "success")
    runs.append(days("repaired", 5))
    assert [states for _, states in runs] == [GREEN, RED, RED, RED]
    shop.execute("UPDATE volumes SET n = 1000 WHERE shop = 'repaired' AND dt >= '20260606'")
    assert [days("repaired", day)[1] for day in (6, 7)] == [GREEN, GREEN]


def test_the_command_in_the_tasks_log_ends_it(airflow, days):
    runs = [days("accepted", day) for day in (2, 3, 4, 5)]
    assert [states for _, states in runs] == [GREEN, RED, RED, RED]
    last = runs[-1][0]
    log = airflow.log("accepted", last, "check")
    assert "-90% against 1,000 (1 day ago, stepped back to 2026-06-03 02:00)" in log
    assert main(shlex.split(re.search(r"If this is the new normal, run: dq (accept .*?\.db)", log)[1])) == 0
    airflow.clear("accepted", last, "check", downstream=True)
    airflow.wait_task("accepted", last, "publish", "success")
    assert days("accepted", 6)[1] == GREEN
