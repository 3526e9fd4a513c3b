"""Opening a DuckDB file."""

import subprocess
import sys

import pytest

from dq_core.errors import UsageError
from tests.support.backends import spec_of


def check_at(duck, url):
    [check] = duck.run_spec(spec_of(["row_count > 0"]), sources={"db": url}).checks
    return check


@pytest.mark.parametrize("name", ["shop", "blocks", "forecast", "values"])
def test_a_missing_file_is_named_and_not_waited_for(duck, tmp_path, name):
    check = check_at(duck, f"duckdb:///{tmp_path}/{name}.duckdb")
    assert (check.reason, f"{name}.duckdb" in check.message) == ("bad_source", True)


def test_a_file_that_another_program_is_writing_is_busy(duck):
    duck.create("t", {"id": "int"}, [(1,)])
    holding = f"import duckdb; held = duckdb.connect({duck.path!r}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", holding], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        reason = check_at(duck, duck.url).reason
        writer.communicate(b"\n")
    assert reason == "busy"


def test_a_folder_after_two_slashes_is_not_dropped(duck, monkeypatch):
    duck.create("t", {"id": "int"}, [(1,)])
    folder, _, name = duck.path.rpartition("/")
    monkeypatch.chdir(folder)
    with pytest.raises(UsageError, match="with three slashes"):
        check_at(duck, f"duckdb://archive/{name}")
