"""Matches today's groups with earlier ones that are spelt otherwise, such as 'East' with 'east'."""

from collections.abc import Hashable, Mapping, Sequence

from dq_core.compile.checks import BoundCheck
from dq_core.engines.base import Session
from dq_core.evaluate.readings import GroupKey
from dq_core.sql.inspection import columns_in
from dq_core.sql.shards import members_of
from dq_core.sql.tables import Kind


def common_spellings(
    bound_check: BoundCheck, today: Sequence[GroupKey], stored: Sequence[GroupKey], session: Session
) -> dict[GroupKey, GroupKey]:
    """Picks one spelling for each stored group that has several: today's, else the first in `stored`.

    Only the engine knows which texts a column's collation takes as equal, so it is asked.
    """
    assert bound_check.groups
    keys = list(dict.fromkeys([*today, *stored]))
    if len(keys) == len(today):
        return {}
    identities: list[Mapping[str, Hashable]] = []
    for position, column in enumerate(bound_check.groups.by):
        texts = sorted({text for key in keys if (text := key[position]) is not None})
        # An expression over text has the collation of the text that it reads.
        read = next((each for each in columns_in(column) if each.kind == Kind.TEXT), None)
        found: Sequence[Hashable] = texts
        if read and column.kind == Kind.TEXT:
            found = session.collation_keys(members_of(bound_check.table)[0], read.name, texts)
        identities.append(dict(zip(texts, found, strict=True)))
    chosen: dict[Hashable, GroupKey] = {}
    spellings = {}
    for key in keys:
        identity = tuple(None if text is None else known[text] for text, known in zip(key, identities, strict=True))
        if chosen.setdefault(identity, key) != key:
            spellings[key] = chosen[identity]
    return spellings
