"""Tables that are described together get the facts that each gets alone."""

from contextlib import closing

from dq_core.arguments import base_time
from dq_core.engines.base import Settings
from dq_core.engines.mysql import schema
from dq_core.engines.sources import Address, open_session, source_at
from dq_core.errors import or_error
from dq_core.sql.tables import TableName
from tests.support.backends import AT, ZONE

TABLES = {
    "keyed": "(b INT NOT NULL, a VARCHAR(20) NOT NULL, c TEXT, PRIMARY KEY (a, b), UNIQUE (b), KEY (c(5)), FULLTEXT (c))",
    "computed": "(ts TIMESTAMP NULL, d DATE AS (DATE(ts)) VIRTUAL, e ENUM('订', ''), h INT INVISIBLE, KEY (e, ts))",
    "parts": "(n INT) PARTITION BY HASH (n) PARTITIONS 2",
    "loose": "(n INT NOT NULL, UNIQUE (n)) ENGINE=MyISAM",
    "Cased": "(upper INT)",
    "cased": "(lower INT PRIMARY KEY)",
    "hiding": "(a INT, b INT, KEY a (a), KEY b (b))",
}


def test_together_and_alone_give_the_same_facts(mysql, monkeypatch):
    for name, definition in TABLES.items():
        mysql.execute(f"CREATE TABLE {name} {definition}")
    is_mariadb = "MariaDB" in mysql.execute("SELECT VERSION()")[0][0]
    mysql.execute(f"ALTER TABLE hiding ALTER INDEX a {'IGNORED' if is_mariadb else 'INVISIBLE'}")
    mysql.execute("CREATE VIEW seen AS SELECT a, b + 1 AS b FROM keyed")
    mysql.execute("CREATE TABLE gone (n INT)")
    mysql.execute("CREATE VIEW broken AS SELECT n FROM gone")
    mysql.execute("DROP TABLE gone")
    names = [TableName.parse(name) for name in (*TABLES, "seen", f"{mysql.database}.keyed", "broken", "gone", "KEYED")]

    def facts(together):
        with closing(open_session(source_at(Address.from_url(mysql.url)), Settings(base_time(AT, ZONE)))) as session:
            session.describe_all(names if together else [])
            found = [or_error(session.describe, name) for name in names]
        return [str(each) if isinstance(each, Exception) else (each.columns, each.indexes and set(each.indexes), each.zoned_indexes, each.is_view, each.partitioned) for each in found]  # fmt: skip

    alone = facts(together=False)
    shown, show = [], schema.show_table
    monkeypatch.setattr(schema, "show_table", lambda table, *rest: shown.append(str(table)) or show(table, *rest))
    assert facts(together=True) == alone
    assert shown == ["broken", "gone", "KEYED"]
    assert {(index.name, index.whole) for index in alone[list(TABLES).index("hiding")][1]} == {
        ("a", False),
        ("b", True),
    }
