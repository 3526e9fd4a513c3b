"""One percentile, which the optimizer finds by counting the values and then skipping to their place."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.optimizer.plans import both_ways, run
from tests.support.backends import outcomes, spec_of


def skips(result):
    return any("AS `dq_value` FROM" in sql for sql in result.statements)


def test_skipping_gives_the_plain_plans_percentile(db):
    @settings(max_examples=settings.default.max_examples // 2)
    @given(
        st.lists(st.integers(-5, 5) | st.none(), max_size=12),
        st.sampled_from(["0%", "1%", "25%", "50%", "99.9%", "100%"]),
        st.sampled_from([{}, {"filter": "n > 0"}, {"filter": "query: n % 2 = 0"}]),
    )
    def compare(values, share, rule_filter):
        db.create("t", {"n": "int"}, [(value,) for value in [2, *values]])
        assert skips(both_ways(db, spec_of([{"assertion": f"percentile(n, {share}) > 0", **rule_filter}])))

    compare()


def test_there_is_no_skipping_where_the_count_could_be_of_other_rows(db):
    db.create("t", {"n": "int", "at": "datetime"}, [(7, "2020-01-01")] * 3)
    db.execute("ALTER TABLE t ADD odd INT AS (n % 2) VIRTUAL")
    for text in ("at < NOW()", "odd = 1", "RAND() < 2"):
        [result] = run(db, spec_of([{"assertion": "median(n) = 7", "filter": text}]))
        assert (outcomes(result), skips(result)) == ([("pass", "7")], False)
