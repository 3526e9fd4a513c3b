"""Random filters select the same rows on every engine as an evaluation in Python does."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import ENGINES
from tests.filters import random_filters as random

EXAMPLES = max(40, settings.default.max_examples // 3)


@pytest.fixture(scope="module", params=ENGINES)
def loaded(request, open_backend):
    with open_backend(request.param) as backend:
        backend.create("t", random.COLUMNS, [tuple(row.values()) for row in random.ROWS])
        backend.create("other", random.OTHER_COLUMNS, [tuple(row.values()) for row in random.OTHER_ROWS])
        yield backend


def bits(check):
    assert check.status != "error", check.message
    return int(check.value or 0)


@settings(max_examples=EXAMPLES)
@given(st.lists(random.filters, min_size=8, max_size=8))
def test_as_rule_filters(loaded, filters):
    result = loaded.run([{"assertion": "sum(bit) >= 0", "filter": sql} for sql, _ in filters])
    assert [(sql, bits(check)) for (sql, _), check in zip(filters, result.checks, strict=True)] == [
        (sql, random.selected_bits(test)) for sql, test in filters
    ]


@settings(max_examples=EXAMPLES * 2)
@given(random.filters, random.filters)
def test_as_a_dataset_filter_with_a_rule_filter_and_a_negating_rule(loaded, outer, inner):
    rules = ["sum(bit) >= 0", {"assertion": "sum(bit) >= 0", "filter": inner[0]}]
    whole, both, broken = loaded.run(
        [*rules, {"assertion": "violation_count = 0", "condition": inner[0]}], filter=outer[0]
    ).checks
    assert bits(whole) == random.selected_bits(outer[1])
    assert bits(both) == random.selected_bits(outer[1]) & random.selected_bits(inner[1])
    assert bits(broken) == sum(outer[1](row) is True and inner[1](row) is False for row in random.ROWS)


@pytest.mark.parametrize("quantifier", ["ALL", "ANY"])
@pytest.mark.parametrize("sign", random.COMPARE)
def test_quantifiers_under_two_negations(loaded, sign, quantifier):
    """Both MySQL servers get these wrong when they are sent as typed."""
    combine = random.all3 if quantifier == "ALL" else random.any3
    wanted = {}
    for group in (0, 1, 2, 3, 9):
        values = [row["v"] for row in random.OTHER_ROWS if row["g"] == group]
        sql = f"NOT (a = 1 OR NOT b {sign} {quantifier} (SELECT v FROM other WHERE g = {group}))"
        holds = {b: combine(random.strict(random.COMPARE[sign], b, v) for v in values) for b in [*random.NUMBERS, None]}
        wanted[sql] = sum(row["bit"] for row in random.ROWS if row["a"] not in (1, None) and holds[row["b"]] is True)
    assert {sql: bits(loaded.check("sum(bit) >= 0", filter=sql)) for sql in wanted} == wanted
