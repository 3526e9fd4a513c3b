"""Fits subqueries to MaxCompute's limits.

EXISTS must be correlated and stand by itself in WHERE. IN may be correlated only there. A subquery sees only the
query right around it.
"""

from dataclasses import replace
from typing import NoReturn

from dq_core.errors import RuleError
from dq_core.filters.quantifiers import count_rows
from dq_core.sql import tree as t
from dq_core.sql.inspection import has_subquery
from dq_core.sql.node import Node
from dq_core.sql.tables import TableName


def allowed(query: t.Select) -> t.Select:
    if not has_subquery(query):
        return query
    where = tuple(_conjunct(part, query) for part in t.conjuncts(t.all_of(query.where))) if query.where else ()
    return replace(replace(query, where=()).map(lambda child: _elsewhere(child, query)), where=where)


def _conjunct(condition: Node, around: t.Select) -> Node:
    match condition:
        case t.Not(t.Not(inner)):
            return _conjunct(inner, around)
        case t.Not(t.Exists() | t.InQuery() as inner):
            return t.Not(_conjunct(inner, around))
        case t.Exists(query) | t.InQuery(_, query) if _outer_tables(query):
            return condition.map(lambda child: _elsewhere(child, around))
    return _elsewhere(condition, around)


def _elsewhere(node: Node, around: t.Select) -> Node:
    match node:
        case t.Exists(query):
            return t.Compare(">", _elsewhere(count_rows(query), around), t.ZERO)
        case t.InQuery(_, query) if _outer_tables(query):
            _refuse("a correlated IN, = ANY or <> ALL under OR or CASE")
        case t.From(t.Select() | t.Union() as derived) if _outer_tables(derived):
            _refuse("a correlated subquery with grouping, LIMIT or UNION here")
        case t.Select():
            if _outer_tables(node) - _declared(around):
                _refuse("a subquery that refers to a table two levels out")
            return allowed(node)
    return node.map(lambda child: _elsewhere(child, around))


def _declared(query: t.Select) -> set[str]:
    return {
        source.alias or (source.table.short if isinstance(source.table, TableName) else "") for source in query.sources
    }


def _outer_tables(node: Node) -> set[str]:
    if isinstance(node, t.Column):
        return {node.table} if node.table else set()
    inside = {table for child in node.children() for table in _outer_tables(child)}
    return inside - _declared(node) if isinstance(node, t.Select) else inside


def _refuse(what: str) -> NoReturn:
    raise RuleError(f"MaxCompute cannot run {what}. Rewrite it in MaxCompute's own SQL, after `query:`.", "unsupported")
