"""Times that the server computes, across daylight saving. The shared test servers have no time-zone tables."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support import servers
from tests.support.backends import MySql, outcomes
from tests.support.servers.process import find_program, run

NEW_YORK = ZoneInfo("America/New_York")
# The clocks went forward on 8 March, and back on 1 November.
ACROSS, IN_SUMMER = "2026-03-08T04:00", "2026-07-08T04:00"
DAY = "day = '$[yyyy-mm-dd-1]'"


def fill(db):
    starts = [datetime(2026, month, 5, tzinfo=UTC) for month in (3, 7)]
    instants = [start + timedelta(minutes=30 * n) for start in starts for n in range(200)]
    db.create("t", {"n": "INT PRIMARY KEY", "ts": "instant"}, list(enumerate(instants)))
    db.execute("CREATE VIEW by_day AS SELECT n, DATE(ts) AS day FROM t")
    db.execute("CREATE VIEW nested AS SELECT * FROM by_day")
    db.execute("CREATE VIEW passed_on AS SELECT DISTINCT ts, n, DATE '2026-01-01' AS since FROM t WHERE ts IS NOT NULL")
    db.execute("CREATE TABLE virtual_day (n INT PRIMARY KEY, ts TIMESTAMP NULL, day DATE AS (DATE(ts)), KEY (day))")
    db.execute("INSERT INTO virtual_day (n, ts) SELECT * FROM t")

    def wanted(at):
        day = datetime.fromisoformat(at).date() - timedelta(days=1)
        return str(sum(n for n, instant in enumerate(instants) if instant.astimezone(NEW_YORK).date() == day))

    return wanted


def total(db, table, text, at, **options):
    return db.check("sum(n) > 0", table, text, at=at, timezone=NEW_YORK, **options)


@pytest.mark.parametrize("table", ["by_day", "nested", "virtual_day"])
def test_a_computed_day_is_exact_or_says_how_to_load_the_tables(mysql, table):
    wanted = fill(mysql)
    assert total(mysql, table, DAY, IN_SUMMER).value == wanted(IN_SUMMER)
    for text, at in ((DAY, ACROSS), ("day = '2026-03-07'", IN_SUMMER), ("day <= '$[yyyy-mm-dd]'", IN_SUMMER)):
        check = total(mysql, table, text, at)
        assert (check.status, "mysql_tzinfo_to_sql" in check.message) == ("error", True)


@pytest.mark.parametrize("table", ["passed_on", "virtual_day"])
def test_an_instant_that_is_only_passed_on_is_exact(mysql, table):
    wanted = fill(mysql)
    for at in (ACROSS, IN_SUMMER):
        assert total(mysql, table, "DATE(ts) = '$[yyyy-mm-dd-1]'", at).value == wanted(at)


def test_a_view_whose_definition_is_hidden_is_doubted_only_for_its_days(mysql):
    wanted = fill(mysql)
    accounts = [(mysql.database, host) for host in ("%", "localhost")]
    for account in accounts:
        mysql.execute("CREATE USER %s@%s", account)
        mysql.execute(f"GRANT SELECT ON {mysql.database}.* TO %s@%s", account)
    try:
        sources = {"db": mysql.url.replace(mysql.address.user, mysql.database, 1)}
        assert "grant SHOW VIEW" in total(mysql, "by_day", DAY, ACROSS, sources=sources).message
        passed_on = total(mysql, "passed_on", "DATE(ts) = '$[yyyy-mm-dd-1]'", ACROSS, sources=sources)
        assert passed_on.value == wanted(ACROSS)
    finally:
        for account in accounts:
            mysql.execute("DROP USER %s@%s", account)


@pytest.mark.parametrize("column", ["day DATE AS (DATE(ts))", "day DATE AS (DATE(ts)) STORED"])
def test_an_index_of_days_in_the_writers_zone_loses_no_row(mysql, column):
    wanted = fill(mysql)
    mysql.execute(f"CREATE TABLE own (n INT PRIMARY KEY, ts TIMESTAMP NULL, {column}, KEY (day))")
    mysql.execute("INSERT INTO own (n, ts) SELECT * FROM t")
    text, summer = "DATE(ts) = '$[yyyy-mm-dd-1]'", {"at": IN_SUMMER, "timezone": "-04:00"}
    assert mysql.check("sum(n) > 0", "own", text, **summer).value == wanted(IN_SUMMER)


def compare_the_repeated_hour(db):
    first, second = (datetime(2026, 11, 1, hour, 30, tzinfo=UTC) for hour in (5, 6))
    db.create("a", {"id": "int", "ts": "instant", "other": "instant"}, [(1, first, second)])
    db.create("b", {"id": "int", "ts": "instant"}, [(1, second)])
    source = {"dataSource": {"name": "db"}}
    rules = [
        {"assertion": "diff(rows, b.rows) = 0", "diff": {"keyFields": "id"}},
        {"assertion": "diff(rows, b.rows) = 0", "diff": {"keyFields": "ts"}},
        {"assertion": "orphan_count(ts) = 0", "references": {"table": "b"}},
        {"assertion": "violation_count = 0", "condition": "ts >= other"},
    ]
    spec = {
        "datasets": [{"tables": "a", "primary": True} | source, {"tables": "b", "name": "b"} | source],
        "rules": rules,
    }
    result = db.run_spec(spec, at="2026-11-02T02:00", timezone=NEW_YORK)
    assert outcomes(result) == [("fail", "1"), ("fail", "2"), ("fail", "1"), ("fail", "1")]


def test_the_repeated_hours_two_instants_differ(mysql):
    compare_the_repeated_hour(mysql)


@pytest.mark.parametrize("edge", [{"max": "9999-12-31 23:59:59"}, {"min": "0001-01-01"}])
@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin"])
def test_the_ends_of_time_are_bounds_like_any_other(mysql, edge, zone):
    fill(mysql)
    assert mysql.check({"assertion": "invalid_count(ts) = 0", "valid": edge}, timezone=zone).status == "pass"


@pytest.mark.own_server
def test_with_the_tables_loaded_all_of_it_is_exact():
    with servers.mariadb(tls=False) as server, closing(MySql(server.url)) as db:
        loader = find_program("mariadb-tzinfo-to-sql", "mysql_tzinfo_to_sql")
        sql = run([loader, f"/usr/share/zoneinfo/{NEW_YORK}", str(NEW_YORK)])
        run(
            [find_program("mariadb", "mysql"), "--no-defaults", "-uroot", f"--socket={server.socket}", "mysql"],
            input=sql,
        )
        wanted = fill(db)
        for table in ("by_day", "virtual_day"):
            assert total(db, table, DAY, ACROSS).value == wanted(ACROSS)
        compare_the_repeated_hour(db)
