"""The package as a user gets it: installed outside the checkout, with the pins of requirements.txt."""

import json
import os
import secrets
import shutil
import sys
from pathlib import Path
from zipfile import ZipFile

import duckdb
import pytest

from tests.support.servers.process import find_program, run

ROOT = Path(__file__).parents[2]
PACKAGES = {"dq_core": ROOT / "dq_core", "dq_airflow": ROOT / "plugins/dq_airflow"}
SPEC = """
schedule: daily
datasets: [{tables: [orders], filter: "dt = '$[yyyymmdd-1]'", dataSource: {name: shop}}]
rules: [row_count = 2]
"""
# In one process, since each start of Airflow takes seconds.
IN_AIRFLOW = """
import json, os, sys
from datetime import UTC, datetime
from airflow.utils.db import initdb
initdb()

from airflow.dag_processing.dagbag import DagBag
dag = DagBag().dags["dq_orders"]
runs = [dag.test(logical_date=datetime(2026, 3, day, tzinfo=UTC)) for day in (6, 7)]

from airflow import plugins_manager
from airflow.api_fastapi.app import create_app
from airflow.providers_manager import ProvidersManager
from fastapi.testclient import TestClient
[plugin] = [each for each in plugins_manager.get_plugin_info() if each["name"] == "dq_core"]
[tab] = [view["href"] for view in plugin["external_views"] if view["destination"] == "task_instance"]
with TestClient(create_app()) as client:
    token = client.get("/auth/token").json()["access_token"]
    address = tab.format(DAG_ID=dag.dag_id, RUN_ID=runs[1].run_id.replace("+", "%2B"), TASK_ID="check", MAP_INDEX=-1)
    page = client.get(address, headers={"Authorization": f"Bearer {token}"})
with open("found.json", "w") as file:
    json.dump({
        "states": [run.state for run in runs],
        "page": [page.status_code, page.text],
        "providers": list(ProvidersManager().providers),
        "files": [sys.modules[name].__file__ for name in ("dq_core", "dq_airflow")],
    }, file)
"""


def uv(*arguments, **options):
    program = find_program("uv", also_in=[Path(sys.executable).parent])
    if program is None:
        raise FileNotFoundError("uv is not installed. `make lint` puts it in .venv.")
    return run([program, "--quiet", *arguments], **options)


def install(folder, requirement):
    uv("venv", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "--python", folder / "venv", "--constraint", ROOT / "requirements.txt", requirement)
    return folder / "venv/bin"


def files_under(folders):
    files = ((name, folder, file) for name, folder in folders.items() for file in folder.rglob("*"))
    kept = (each for each in files if each[2].is_file() and "__pycache__" not in each[2].parts)
    return {f"{name}/{file.relative_to(folder)}" for name, folder, file in kept}


def assert_dq_works(programs, folder, env):
    source = f"shop=duckdb:///{folder / 'shop.duckdb'}"
    command = [programs / "dq", "run", "dags/specs/orders.yaml", "--at", "20260306", "--source", source]
    page = run([*command, "--history", "history.db", "--format", "html"], cwd=folder, env=env)
    assert "<html" in page
    assert "row_count = 2" in page


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that both are tried."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture
def env(tmp_path):
    """A user's folder, with a table and a spec, and an environment that knows nothing of the checkout."""
    (tmp_path / "dags/specs").mkdir(parents=True)
    (tmp_path / "dags/specs/orders.yaml").write_text(SPEC)
    (tmp_path / "dags/checks.py").write_text("from dq_airflow import dags_from_specs\ndags_from_specs('specs')\n")
    with duckdb.connect(tmp_path / "shop.duckdb") as shop:
        shop.execute("CREATE TABLE orders AS FROM (VALUES ('20260305'), ('20260305'), ('20260306')) AS given(dt)")
    return {
        "PATH": os.defpath,
        "HOME": str(tmp_path),
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
        "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(32),
        "AIRFLOW_CONN_SHOP": json.dumps({"conn_type": "duckdb", "host": str(tmp_path / "shop.duckdb")}),
    }


def test_the_wheel_holds_both_packages_and_nothing_else(wheel):
    assert {name for name in ZipFile(wheel).namelist() if ".dist-info/" not in name} == files_under(PACKAGES)


@pytest.mark.airflow
def test_from_the_wheel_dq_a_dag_and_the_tab_work(wheel, tmp_path, env):
    programs = install(tmp_path, f"{wheel}[airflow,duckdb]")
    assert_dq_works(programs, tmp_path, env)
    run([programs / "python", "-c", IN_AIRFLOW], cwd=tmp_path, env=env)
    found = json.loads((tmp_path / "found.json").read_text())
    assert [Path(file).is_relative_to(tmp_path) for file in found["files"]] == [True, True]
    assert found["states"] == ["success", "failed"]
    assert "dq-core" in found["providers"]
    assert found["page"][0] == 200
    assert "row_count = 2" in found["page"][1]


def test_a_git_url_gives_the_same_package_and_dq_needs_no_airflow(wheel, tmp_path, env):
    # The files as they stand rather than the last commit, less what git would ignore.
    git = ["git", f"--git-dir={tmp_path / 'dq-core.git'}", f"--work-tree={ROOT}"]
    run(["git", "init", "--bare", tmp_path / "dq-core.git"])
    run([*git, "add", "--all"], cwd=ROOT)
    run([*git, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "All"], env=env)
    programs = install(tmp_path, f"dq-core[duckdb] @ git+{(tmp_path / 'dq-core.git').as_uri()}")
    [site] = programs.parent.glob("lib/*/site-packages")
    assert files_under({name: site / name for name in PACKAGES}) == files_under(PACKAGES)
    [entry_points] = site.glob("dq_core-*.dist-info/entry_points.txt")
    assert entry_points.read_bytes() == ZipFile(wheel).read(str(entry_points.relative_to(site)))
    assert not (site / "airflow").exists()
    assert_dq_works(programs, tmp_path, env)


def test_what_the_dockerfile_copies_builds_the_same_wheel(wheel, tmp_path):
    admitted = [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")]
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        if line.startswith("COPY "):
            _, *sources, target = line.split()
            assert set(sources) <= set(admitted)
            folder = tmp_path / target.lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
            for source in (ROOT / name for name in sources):
                if source.is_dir():
                    shutil.copytree(source, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
                else:
                    shutil.copy(source, folder)
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, tmp_path / "src")
    assert ZipFile(tmp_path / wheel.name).namelist() == ZipFile(wheel).namelist()
