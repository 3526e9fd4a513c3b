"""Finds a percentile's neighbours by counting the values, and then skipping to their place in a sort.

That is several times cheaper than numbering every row. The count holds only in the connection's snapshot.
"""

import math
from dataclasses import replace

from dq_core.engines.mysql.connection import Connection
from dq_core.engines.mysql.optimizer.varying import may_vary_on
from dq_core.sql import tree as t
from dq_core.sql.dialect import Dialect
from dq_core.sql.tables import TableFacts

_VALUE = t.Column("dq_value")


def by_offset(query: t.Select, table: TableFacts, connection: Connection, dialect: Dialect) -> t.Select | None:
    """Rewrites a query for one percentile of all its rows to use OFFSET.

    It gives None for any other query: several percentiles are quicker with one shared sort.
    """
    neighbours = [item.value for item in query.items if isinstance(item.value, t.Neighbour)]
    if query.group_by or len(neighbours) < len(query.items) or len({(n.value, n.share) for n in neighbours}) != 1:
        return None
    if may_vary_on(query, table):
        # The count would be of other rows than those that are then sorted.
        return None
    value, share = neighbours[0].value, neighbours[0].share
    [(count,)] = connection.fetch(dialect.write(replace(query, items=(t.Item(t.Call("COUNT", (value,))),))))
    if not count:
        return None
    place = share * (count - 1)
    # NULLs come first, so from the greatest down, they need no condition.
    values = replace(
        query,
        items=(t.Item(value, _VALUE.name),),
        order_by=(t.Phrase((value, t.Word("DESC"))),),
        limit=1 if place.denominator == 1 else 2,
        offset=count - 1 - math.ceil(place),
    )
    ends = (t.Call("MAX" if neighbour.upper else "MIN", (_VALUE,)) for neighbour in neighbours)
    return t.select(*ends, source=values)
