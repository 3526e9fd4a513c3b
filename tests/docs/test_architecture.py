"""docs/architecture.md against the code."""

import ast
import re
import tomllib
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "architecture.md").read_text("utf-8")
SOURCES = [path for folder in ("dq_core", "plugins") for path in (ROOT / folder).rglob("*.py")]


def test_every_file_that_it_names_exists():
    paths = [path.as_posix() for path in (*SOURCES, *(ROOT / "tests").rglob("*.*"))]
    named = re.findall(r"`([\w/]+\.(?:py|yaml))`", PAGE)
    assert len(named) > 40
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []


def test_it_lists_every_package_in_the_order_that_imports_must_keep():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"]
    [layers] = [each["layers"] for each in contracts if each["type"] == "layers"]
    table = PAGE.partition("| package | job |")[2].partition("\n\n")[0]
    rows = [set(re.findall(r"`(\w+)", row.split("|")[1])) for row in table.splitlines()[2:]]
    assert rows == [set(layer.split(" | ")) for layer in reversed(layers)]
    assert set().union(*rows) == {path.stem for path in (ROOT / "dq_core").glob("[a-z]*") if path.stem != "py"}


def test_a_class_name_means_one_thing():
    trees = (ast.parse(path.read_text("utf-8")) for path in SOURCES)
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, times in names.items() if times > 1] == []
