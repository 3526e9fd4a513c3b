"""MaxCompute's SQL."""

import re
from dataclasses import replace

from dq_core.engines.maxcompute.subqueries import allowed
from dq_core.errors import RuleError
from dq_core.filters.literals import kind_of
from dq_core.sql import tree as t
from dq_core.sql.dialect import Dialect
from dq_core.sql.node import Node
from dq_core.sql.scanner import BACKSLASHED
from dq_core.sql.tables import Kind

_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t", ";": "\\;"})
_MOST_BYTES = 2_000_000
_BIGINTS = range(-(2**63) + 1, 2**63)


class MaxComputeDialect(Dialect):
    title = "MaxCompute"
    lexicon = BACKSLASHED
    text_type = "STRING"
    size_meaning = "compressed bytes, from the service's metadata"
    subqueries_anywhere = False
    truncates_silently = True
    bills_by_job = True

    def statement(self, query: Node) -> str:
        sql = super().statement(allowed(query) if isinstance(query, t.Select) else query)
        # PyODPS sends SQL in a CDATA section, unescaped.
        if "]]>" in sql:
            raise RuleError("PyODPS cannot send SQL that holds ]]>. Split the string: ']]' '>'.", "unsupported")
        if re.search("[\\x00-\\x08\\x0b\\x0c\\x0e-\\x1f\\ufffe\\uffff]", sql):
            raise RuleError("PyODPS cannot send SQL that holds a control character.", "unsupported")
        if len(sql.encode()) > _MOST_BYTES:
            raise RuleError("the statement is past MaxCompute's limit of 2 MB.", "bad_sql")
        return sql

    def string(self, text: str) -> str:
        # Neighbouring literals are joined, which is also why '' is no quote here.
        return "'" + text.translate(_ESCAPES).replace("]]>", "]]' '>") + "'"

    def number_sql(self, node: t.Number) -> str:
        digits = node.spelling.lstrip("-")
        if digits.isdigit():
            exact = len(digits) > 30 or int(node.spelling) not in _BIGINTS
        else:
            exact = node.decimal and "e" not in digits.lower()
        return f"{node.spelling}BD" if exact else node.spelling

    def moment_sql(self, node: t.Moment) -> str:
        if node.kind == Kind.DATETIME and not node.value.microsecond:
            return f"DATETIME '{node.value}'"
        return super().moment_sql(node)

    def compare_sql(self, node: t.Compare) -> str:
        left, right = node.left, node.right
        # DATE is not converted to DATETIME by itself.
        if {kind_of(left), kind_of(right)} == {Kind.DATE, Kind.DATETIME}:
            left, right = (_cast(side, "DATETIME") if kind_of(side) == Kind.DATE else side for side in (left, right))
        return super().compare_sql(t.Compare(node.operator, left, right))

    def arithmetic_sql(self, node: t.Arithmetic) -> str:
        # Alibaba's pages disagree on whether an integer quotient is truncated.
        if node.operator == "/" and Kind.DECIMAL not in (kind_of(node.left), kind_of(node.right)):
            node = replace(node, left=_cast(node.left, "DOUBLE"))
        return super().arithmetic_sql(node)

    def asnumber_sql(self, node: t.AsNumber) -> str:
        if node.summed and node.value.kind == Kind.INTEGER:
            return self.write(_cast(node.value, "DECIMAL(38,0)"))
        return super().asnumber_sql(node)

    def like_sql(self, node: t.Like) -> str:
        if node.escape:
            raise RuleError(
                "MaxCompute has no ESCAPE, and only a constant pattern can be rewritten. Use a `query:` filter.",
                "unsupported",
            )
        return super().like_sql(node)

    def key(self, columns: tuple[t.Column, ...]) -> tuple[Node, ...]:
        # One string, since how COUNT(DISTINCT a, b) treats NULL is undocumented. Lengths keep the parts apart.
        # As text, a DATETIME would lose its milliseconds.
        values = (t.Call("TO_MILLIS", (column,)) if column.kind == Kind.DATETIME else column for column in columns)
        texts = [value if kind_of(value) == Kind.TEXT else t.AsText(value) for value in values]
        parts = (t.Concat((t.AsText(t.Length(text)), t.Text(":"), text)) for text in texts)
        return (t.Concat(tuple(t.Call("COALESCE", (part, t.Text("-"))) for part in parts)),)


def _cast(value: Node, type_name: str) -> Node:
    return t.Call("CAST", (t.Phrase((value, t.Word("AS"), t.Word(type_name))),))
