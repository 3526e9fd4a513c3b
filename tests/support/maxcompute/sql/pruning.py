"""The part of a condition that can be decided from a table's partition keys alone."""

from tests.support.maxcompute.sql import tree


def partition_condition(node, scan, compiled, is_negated=False):
    """DuckDB text that holds for every partition of the scan that the condition may select, or None for all."""
    operator = node.operator if isinstance(node, tree.Operation) else None
    if operator == "NOT":
        return partition_condition(node.operands[0], scan, compiled, not is_negated)
    if operator in ("AND", "OR"):
        parts = [partition_condition(operand, scan, compiled, is_negated) for operand in node.operands]
        known = [part for part in parts if part]
        if (operator == "AND") != is_negated:
            return f"({' AND '.join(known)})" if known else None
        return f"({' OR '.join(known)})" if len(known) == len(parts) else None
    value, columns = compiled[node]
    if not columns or "random()" in value.sql:
        return None
    if not all(column.scan is scan and column.is_partition_key for column in columns):
        return None
    return f"(NOT {value.sql})" if is_negated else value.sql
