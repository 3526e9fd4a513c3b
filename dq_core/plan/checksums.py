"""The statements that compare two slices' rows: sums of hashes by bucket of the key, and the rows of some buckets."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from dq_core.metrics.measures import Aggregate, Slice
from dq_core.metrics.pairs import Pair
from dq_core.metrics.row_diffs import DifferingKeys
from dq_core.plan.breakdowns import Breakdown
from dq_core.plan.scans import aggregate_sql
from dq_core.sql import tree as t
from dq_core.sql.canonical import Family, Hash, Hex, RowText
from dq_core.sql.node import Node
from dq_core.sql.tables import Kind

# A prime, so that ids with any step spread evenly. Two sides' sums fit the 10,000 rows of a plain MaxCompute result.
BUCKETS = 4093
# 60 bits. The hash is not linear, so values that are swapped between rows change a sum.
_ROW_HASH_DIGITS = 15
_KEY_HASH_DIGITS = 8


def sums_by_bucket(
    diff: DifferingKeys, side: int, modulus: int = BUCKETS, within: Collection[int] | None = None
) -> Breakdown:
    """Each bucket's rows and sum. A greater modulus, a multiple of BUCKETS, divides the buckets `within`."""
    count = diff.sides[side]
    total = t.Call("SUM", (replace(_row_hash(diff, side), summed=True),))
    when = (*count.when, *in_buckets(diff, side, BUCKETS, within))
    return Breakdown((count.rows,), (_bucket(diff, side, modulus),), (t.COUNT_ALL, total), when)


def totals(rows: Slice, measures: Sequence[Aggregate]) -> Breakdown:
    """Measures what the sums do not tell, such as whether a slice has rows that the rule's filter leaves out."""
    return Breakdown((rows,), (), tuple(aggregate_sql(measure, set(rows.where)) for measure in measures))


def rows_of_buckets(
    diff: DifferingKeys, side: int, rows: Slice, modulus: int, buckets: Collection[int] | None, shown: Sequence[Pair]
) -> t.Select:
    where = (*rows.where, *diff.sides[side].when, *in_buckets(diff, side, modulus, buckets))
    return t.select(t.Item(row_line(diff, side, modulus, shown), "dq_row"), source=rows.table, where=where)


def row_line(diff: DifferingKeys, side: int, modulus: int, shown: Sequence[Pair]) -> Node:
    """A row as one text: its side, bucket and hash, then its key and its `shown` values in hexadecimal."""
    key = _key_text(diff, side)
    values = Hex(RowText(tuple(pair.exact[side] for pair in shown))) if shown else t.Text("00")
    bucket, row_hash = t.AsText(_bucket(diff, side, modulus)), t.AsText(_row_hash(diff, side))
    space = t.Text(" ")
    return t.Concat((t.Text(f"{side} "), bucket, space, row_hash, space, Hex(key), space, values))


def _key_text(diff: DifferingKeys, side: int) -> RowText:
    return RowText(tuple(pair.exact[side] for pair in diff.keys))


def _row_hash(diff: DifferingKeys, side: int) -> Hash:
    return Hash(RowText(tuple(pair.hashed[side] for pair in (*diff.keys, *diff.fields))), _ROW_HASH_DIGITS)


def _bucket(diff: DifferingKeys, side: int, modulus: int) -> t.Expression:
    """Returns a row's bucket number. Equal keys are in the same bucket on both sides."""
    first, *others = diff.keys
    quick_hash, other_hash = (count.source.dialect.canonical.quick_hash for count in diff.sides)
    number: Node = Hash(_key_text(diff, side), _KEY_HASH_DIGITS)
    if not others and first.families == {Family.INTEGER}:
        number = first.exact[side].value
    elif quick_hash and quick_hash == other_hash:
        number = t.Call(quick_hash, (_key_text(diff, side),))
    remainder = t.Call("ABS", (t.Arithmetic("%", number, t.Number(str(modulus))),))
    return t.Expression("bucket", Kind.INTEGER, t.Call("COALESCE", (remainder, t.ZERO)))


def in_buckets(diff: DifferingKeys, side: int, modulus: int, buckets: Collection[int] | None) -> tuple[Node, ...]:
    if buckets is None:
        return ()
    return (t.InList(_bucket(diff, side, modulus), tuple(t.Number(str(each)) for each in sorted(buckets))),)
