"""MySQL's and MariaDB's SQL. One text serves both."""

from collections.abc import Iterable

from dq_core.engines.mysql.ranges import implied_ranges
from dq_core.sql import tree as t
from dq_core.sql.dialect import Dialect
from dq_core.sql.node import Node
from dq_core.sql.scanner import Lexicon
from dq_core.sql.tables import NUMBERS, TIMES, Kind


class MySqlDialect(Dialect):
    title = "MySQL"
    lexicon = Lexicon(backslash_escapes=True, line_comment=r"--(?=[\x00-\x20\x7f]|\Z)|#", pipes_may_mean_or=True)
    size_meaning = "an estimate, from the server's statistics of the whole table's data and indexes"
    sorting_hint = "SQL_BIG_RESULT "

    def implied(self, condition: Node) -> Iterable[Node]:
        return implied_ranges(condition)

    def source_sql(self, node: t.Source) -> str:
        if node.index is None:
            return super().source_sql(node)
        # Under FORCE INDEX, MySQL 8 does not look into the index, and estimates one row.
        return f"{super().source_sql(node)} USE INDEX ({node.index and self.quote(node.index)})"

    def moment_sql(self, node: t.Moment) -> str:
        return f"'{node.value.date() if node.kind == Kind.DATE else node.value}'"

    def astext_sql(self, node: t.AsText) -> str:
        # A CAST would have the connection's collation, which MySQL refuses to mix with a column's.
        return f"CONCAT({self.write(node.value)})"

    def asnumber_sql(self, node: t.AsNumber) -> str:
        # As they are, a FLOAT arrives with six digits and a BIT as bytes.
        widen = {Kind.FLOAT: " + 0E0", Kind.BIT: " + 0"}.get(node.value.kind, "")
        return self.write(node.value) + widen

    def exact_sql(self, node: t.Exact) -> str:
        if isinstance(node.value, t.Text) and node.value.value.isascii():
            return self.write(node.value)
        return f"CAST(CONVERT({self.write(node.value)} USING utf8mb4) AS BINARY)"

    def length_sql(self, node: t.Length) -> str:
        return f"CHAR_LENGTH({self.write(node.value)})"

    def matches_sql(self, node: t.Matches) -> str:
        # Not BINARY, which would match bytes and so break Chinese.
        return f"{self.operand(node.value)} REGEXP {self.string('(?-i)' + node.regex)}"

    def isnull_sql(self, node: t.IsNull) -> str:
        # In WHERE, and only there, IS NULL also finds the zero dates of a NOT NULL column.
        if isinstance(node.value, t.Column) and node.value.kind in TIMES:
            return f"{self.write(node.value)} <=> NULL"
        return super().isnull_sql(node)

    def key(self, columns: tuple[t.Column, ...]) -> tuple[Node, ...]:
        # COUNT(DISTINCT a, b) skips a row with any NULL. IFNULL keeps the column's collation.
        filled = (t.Call("IFNULL", (column, t.ZERO if column.kind in NUMBERS else t.Text(""))) for column in columns)
        return (*(t.Call("ISNULL", (column,)) for column in columns), *filled)
