"""The pages under the FAB auth manager, with its stock roles."""

import json
from pathlib import Path

import duckdb
import pytest
from playwright.sync_api import expect

from tests.ui.conftest import PASSWORD, GuardedCluster, chromium

pytestmark = pytest.mark.airflow

ROLES = {"admin": "Admin", "viewer": "Viewer", "user": "User"}
DAG = """
from airflow.sdk import DAG
from dq_airflow import DataQualityOperator

dataset = {"tables": ["growing"], "dataSource": {"name": "shop"}, "filter": "dt = '$[yyyymmdd]'"}
rule = "change 1 day ago percent for row_count between -50% and 50%"
with DAG("growth", schedule=None):
    DataQualityOperator(task_id="check", spec={"datasets": [dataset], "rules": [rule]})
"""


class FabCluster(GuardedCluster):
    def _start(self, name, *options):
        if name == "api-server":
            for user, role in ROLES.items():
                names = ("-u", user, "-e", f"{user}@example.com", "-f", user, "-l", "Test")
                self.cli("users", "create", *names, "-r", role, "-p", PASSWORD)
        super()._start(name, *options)


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fab")
    (folder / "growth.py").write_text(DAG)
    with duckdb.connect(str(folder / "shop.duckdb")) as shop:
        shop.execute("CREATE TABLE growing AS SELECT IF(range = 0, '20260304', '20260305') AS dt FROM range(9)")
    settings = {
        "AIRFLOW__CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
        "AIRFLOW_CONN_SHOP": json.dumps({"conn_type": "duckdb", "host": str(folder / "shop.duckdb")}),
        "AIRFLOW_CONN_CONFIGURED_STORE": json.dumps({"conn_type": "sqlite", "host": str(folder / "unused.db")}),
    }
    with FabCluster(folder, settings) as cluster:
        cluster.unpause("growth")
        cluster.check = ("growth", cluster.trigger("growth", "2026-03-05T02:00:00Z"), "check")
        assert cluster.wait_task(*cluster.check) == "failed"
        yield cluster


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def follow_the_link(page, airflow, user):
    """Opens the link that the task and its alerts give, signing in on the way."""
    link = airflow.get(f"dags/growth/dagRuns/{airflow.check[1]}/taskInstances/check/links")["extra_links"][
        "Data quality"
    ]
    page.goto(link)
    page.get_by_role("link", name="Sign in").click()
    page.locator("#username").fill(user)
    page.locator("#password").fill(PASSWORD)
    page.locator("[type=submit]").click()
    page.wait_for_url(lambda url: "/login" not in url)
    page.goto(link)


def test_a_viewer_follows_the_tasks_link_and_reaches_the_overview(airflow, browser):
    with browser.new_page() as page:
        follow_the_link(page, airflow, "viewer")
        expect(page.locator(".verdict")).to_contain_text("FAIL 1 failed")
        expect(page.get_by_role("button", name="Accept")).to_have_count(0)
        page.get_by_role("link", name="All tables").click()
        page.get_by_role("link", name="growing").click()
        page.get_by_role("link", name="Open the task").click()
        expect(page.get_by_role("link", name="Open in Airflow")).to_be_visible()


def test_a_user_may_accept_and_undo(airflow, browser):
    with browser.new_page() as page:
        follow_the_link(page, airflow, "user")
        page.get_by_role("button", name="Accept").click()
        page.get_by_role("button", name="Yes, accept it").click()
        expect(page.get_by_role("status")).to_contain_text("user accepted 8 as the new normal")
        page.get_by_role("button", name="Undo").click()
        page.get_by_role("button", name="Yes, withdraw it").click()
        expect(page.get_by_role("status")).to_contain_text("user's acceptance of 8 is withdrawn")
    logged = airflow.get("eventLogs", dag_id="growth", order_by="event_log_id")["event_logs"]
    assert [each["event"] for each in logged if each["owner"] == "user"] == ["dq_accept", "dq_withdraw_acceptance"]


def test_the_grant_in_the_manual_gives_the_tab_and_the_side_bar(airflow, browser):
    manual = (Path(__file__).parents[2] / "docs/ui.md").read_text()
    [grant] = [line for line in manual.splitlines() if line.startswith("airflow roles")]
    airflow.cli(*grant.split()[1:])
    with browser.new_page() as page:
        follow_the_link(page, airflow, "viewer")
        expect(page.frame_locator("iframe").locator(".verdict")).to_contain_text("FAIL 1 failed")
        expect(page.get_by_role("link", name="Quality", exact=True)).to_be_visible()
