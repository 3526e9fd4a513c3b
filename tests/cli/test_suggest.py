import json
import random
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import jsonschema
import pytest
import yaml

from dq_core.cli import main
from tests.cases.test_cases import GROUPS, spec_for
from tests.support.backends import AT, ZONE, spec_of

COLUMNS = {
    "order_no": "text",
    "state": "text",
    "email": "text",
    "amount": "decimal",
    "from": "int",
    "updated_at": "datetime",
    "created_at": "datetime",
}
DATED = {**COLUMNS, "ds": "text"}


def orders(day, seed):
    chance = random.Random(seed)
    for n in range(chance.randint(190, 210)):
        at = datetime(2026, 3, day) + timedelta(seconds=chance.randrange(86_400))
        email = None if chance.random() < 0.05 else f"u{n}@example.com"
        yield [
            f"{day}-{n}",
            chance.choice(["paid", "010", "no: way"]),
            email,
            Decimal(chance.randint(100, 9000)) / 100,
            1,
            at,
            at,
            f"{at:%Y-%m-%d}",
        ]


@pytest.fixture
def suggest(capsys, tmp_path):
    def run(db, *options):
        status = main(["suggest", "t", "--at", AT, "--timezone", ZONE, "--source", f"db={db.url}", *options])
        out, err = capsys.readouterr()
        (tmp_path / "spec.yaml").write_text(out)
        return tmp_path / "spec.yaml" if status == 0 else err

    return run


BREAKS = {
    "duplicate_count(order_no)": lambda rows: rows + rows[:3],
    "missing_percent(email)": lambda rows: [
        [*row[:2], None if n % 3 else row[2], *row[3:]] for n, row in enumerate(rows)
    ],
    "invalid_percent(email)": lambda rows: [[*row[:2], "n/a", *row[3:]] for row in rows],
    "invalid_count(state)": lambda rows: [[rows[0][0], "8", *rows[0][2:]], *rows[1:]],
    "avg(amount)": lambda rows: [[*row[:3], row[3] * 100, *row[4:]] for row in rows],
    "row_count": lambda rows: [row for row in rows if row[6].hour < 17],
}


def test_the_suggestions_hold_on_other_good_days_and_catch_real_breaks(db, suggest):
    good = [row for day in range(4, 9) for row in orders(day, day)]
    broken = [row for day, spoil in enumerate(BREAKS.values(), 9) for row in spoil(list(orders(day, day)))]
    db.create("t", DATED, good + broken, ("ds",))
    spec = suggest(db)
    assert "filter: ds = '$[yyyy-mm-dd-1]'" in spec.read_text()

    def failing(day):
        return {
            check.metric
            for check in db.run_spec(spec, at=f"2026-03-{day + 1:02}T02:00").checks
            if check.status in ("fail", "error")
        }

    assert [failing(day) for day in range(4, 9)] == [set()] * 5
    assert [metric in failing(day) for day, metric in enumerate(BREAKS, 9)] == [True] * len(BREAKS)


def test_an_indexed_time_column_is_preferred_and_what_the_schema_enforces_is_left_out(mariadb, suggest):
    columns = DATED | {"order_no": "VARCHAR(9) NOT NULL"}
    mariadb.create("t", columns, list(orders(5, 1)), extra="PRIMARY KEY (order_no), KEY (updated_at), KEY (created_at)")
    text = suggest(mariadb).read_text()
    assert "filter: created_at >= '$[yyyy-mm-dd-1]' AND created_at < '$[yyyy-mm-dd]'" in text
    assert ("last hours arrived" in text, "(order_no)" in text, "invalid_count(ds)" in text) == (True, False, False)


def test_a_table_without_dates_is_checked_whole_and_an_empty_slice_is_refused(duck, suggest):
    duck.create("t", {"code": "text"}, [("a",), ("b",)])
    assert yaml.safe_load(suggest(duck).read_text())["rules"] == [
        "row_count > 0",
        "missing_count(code) = 0",
        "duplicate_count(code) = 0",
    ]
    assert "has no rows at this base time with code = 'z'" in suggest(duck, "--filter", "code = 'z'")


@pytest.fixture
def validator(capsys):
    assert main(["schema"]) == 0
    schema = json.loads(capsys.readouterr().out)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_json_schema_takes_what_the_loader_takes(validator):
    examples = [yaml.safe_load(path.read_text()) for path in Path(__file__).parents[2].glob("dags/**/*.yaml")]
    loose = [spec_of("row_count > 0", type="TABLE") | {"x-own": 1, "computeResource": {"id": 2001}}]
    for spec in [*map(spec_for, GROUPS.values()), *examples, loose]:
        validator.validate(spec)


@pytest.mark.parametrize(
    "rule",
    [
        {"assertion": "row_count > 0", "filtre": "a"},
        {"assertion": "row_count > 0", "filter": None},
        {"severity": "Low"},
        {"valid": {"regexp": "a"}},
    ],
)
def test_the_json_schema_marks_mistakes(validator, rule):
    assert not validator.is_valid(spec_of([rule]))


@pytest.mark.parametrize("odd", ["${name}", "$[x]", "{{ ds }}", "$bizdate", "a\x01"])
def test_a_value_that_a_spec_cannot_list_does_not_stop_it(duck, suggest, odd):
    duck.create("t", {"state": "text", "n": "int"}, [(["paid", odd][n % 2], n) for n in range(60)])
    spec = suggest(duck)
    assert ("valid" in spec.read_text(), duck.run_spec(spec).status) == (False, "pass")
