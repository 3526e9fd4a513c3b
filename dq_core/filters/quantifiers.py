"""ALL, ANY and SOME as plainer SQL with the same three-valued result.

MaxCompute has no quantifiers, and MySQL and MariaDB select wrong rows when one is negated twice.
"""

from dataclasses import replace

from dq_core.errors import RuleError
from dq_core.filters.literals import fit, kind_of
from dq_core.sql import tree as t
from dq_core.sql.node import Node
from dq_core.sql.tables import Kind

_OPPOSITE = {"=": "<>", "<>": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
# A comparison holds for some value just when it holds for one of these.
_EXTREMES = {">": ("MIN",), ">=": ("MIN",), "<": ("MAX",), "<=": ("MAX",), "<>": ("MIN", "MAX")}
_AGGREGATES = frozenset({"count", "sum", "avg", "min", "max"})


def without_quantifier(node: t.Quantified) -> Node:
    """Rewrites ALL, ANY or SOME. `x > ALL (...)` is first turned into `NOT (x <= ANY (...))`."""
    if node.every:
        return t.Not(_some(_OPPOSITE[node.operator], node.value, node.query))
    return _some(node.operator, node.value, node.query)


def _some(operator: str, value: Node, query: t.Query) -> Node:
    """Builds `value <operator> ANY (query)` from the subquery's MIN, MAX and counts."""
    if operator == "=":
        return t.InQuery(value, query)
    rows, member = _rows(query)
    value = fit(value, member)
    kinds = {kind_of(value), kind_of(member)}
    if Kind.TEXT in kinds and not kinds <= {Kind.TEXT, Kind.UNKNOWN}:
        raise RuleError("ALL or ANY compares text with another kind of value, which sorts differently. CAST one side.")

    def of_rows(aggregate: Node) -> Node:
        return t.Scalar(replace(rows, items=(t.Item(aggregate),)))

    holds = t.any_of(t.Compare(operator, value, of_rows(t.Call(name, (member,)))) for name in _EXTREMES[operator])
    nulls = of_rows(t.Arithmetic("-", t.COUNT_ALL, t.Call("COUNT", (member,))))
    known = t.all_of([t.Not(t.IsNull(value)), t.Compare("=", nulls, t.ZERO)])
    refuted = t.any_of([known, t.Compare("=", of_rows(t.COUNT_ALL), t.ZERO)])
    return t.Compare("=", t.Case((t.When(holds, t.ONE), t.When(refuted, t.ZERO))), t.ONE)


def count_rows(query: t.Query) -> Node:
    """A scalar subquery that counts the rows of `query`."""
    return t.Scalar(replace(_rows(query)[0], items=(t.Item(t.COUNT_ALL),)))


def _rows(query: t.Query) -> tuple[t.Select, Node]:
    """A SELECT whose item an aggregate can replace, and the value to aggregate."""
    if isinstance(query, t.Select) and _is_plain(query):
        # No derived table where none is needed: MariaDB's cannot refer to the outer row.
        return replace(query, distinct=False, order_by=()), query.items[0].value
    named, name, kind = _name_first_item(query)
    return t.select(t.STAR, source=named), t.Column(name, kind, "dq_rows")


def _is_plain(query: t.Select) -> bool:
    """Whether an aggregate can take the place of the query's item, with no derived table."""
    if query.group_by or query.having or query.limit is not None or not query.sources:
        return False
    parts = list(query.items[0].walk())
    aggregates = any(isinstance(part, t.Call) and part.name.lower() in _AGGREGATES for part in parts)
    # An aggregate of the outer table's columns alone would belong to the outer query.
    own = {None, *(source.alias for source in query.sources)}
    return not aggregates and all(part.table in own for part in parts if isinstance(part, t.Column))


def _name_first_item(query: t.Query) -> tuple[t.Query, str, Kind]:
    """Gives the query's first item an alias. Returns the new query, the alias and the item's kind."""
    if isinstance(query, t.Union):
        left, name, kind = _name_first_item(query.left)
        return replace(query, left=left), name, kind
    first, *rest = query.items
    name = first.alias or "dq_value"
    named = first if first.value == t.STAR else replace(first, alias=name)
    return replace(query, items=(named, *rest)), name, kind_of(first.value)
