"""The state of a comparison's buckets: which differ, which to divide or open next, and what that proves."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from dq_core.evaluate.differences import SAMPLE_ROWS
from dq_core.plan.checksums import BUCKETS

# By bucket: its number of rows, and the sum of their hashes.
Sums = Mapping[int, tuple[int, ...]]
_EMPTY = (0, 0)

# A statement lists no more buckets than this.
MAX_LISTED = 10_000
MAX_PARTS = 100_000
# With more keys that differ, too many parts would differ to be listed.
_MAX_KEYS_TO_DIVIDE = 8000
_MIN_PARTS = 3


class Buckets:
    def __init__(self, first: tuple[Sums, Sums], *, is_strict: bool) -> None:
        """`is_strict` says that a bucket whose sums differ must hold a key that differs."""
        self._first, self._is_strict = first, is_strict
        # The latest sums, whose buckets are numbered below `modulus`.
        self._sums, self.modulus = first, BUCKETS
        # Those that differ and are still closed.
        self.closed = _differing(first)
        # By bucket of the first round: the keys that were found to differ, and whether rows have changed since.
        self._found: Counter[int] = Counter()
        self.moved: set[int] = set()
        self.opened_rows = 0

    @property
    def totals(self) -> tuple[int, int]:
        mine, theirs = (sum(count for count, _ in sums.values()) for sums in self._first)
        return mine, theirs

    def rows_in(self, buckets: Iterable[int], side: int | None = None) -> int:
        """Counts the buckets' rows on one side. With no side, each bucket counts its fuller side."""
        sides = self._sums if side is None else [self._sums[side]]
        return sum(max(sums.get(bucket, _EMPTY)[0] for sums in sides) for bucket in buckets)

    def is_all(self, buckets: Collection[int]) -> bool:
        return self.modulus == BUCKETS and len(buckets) == len(self._sums[0].keys() | self._sums[1].keys())

    def finer_modulus(self) -> int | None:
        """The modulus for which the fewest sums and rows are read in all. None if dividing would not pay."""
        differing = len(self.closed)
        if self.modulus != BUCKETS or not 0 < differing < BUCKETS:
            return None
        # Keys fall into buckets as by chance.
        keys = -BUCKETS * math.log(1 - differing / BUCKETS)
        lines = min(math.sqrt(keys * self.rows_in(self.closed)), MAX_PARTS - differing)
        # Odd, since ids often go up in even steps.
        parts = int(lines / differing) | 1
        return BUCKETS * parts if parts >= _MIN_PARTS and keys <= _MAX_KEYS_TO_DIVIDE else None

    def divide(self, modulus: int, parts: tuple[Sums, Sums]) -> None:
        """Takes the sums of the closed buckets' parts."""
        for before, now in zip(self._first, parts, strict=True):
            added: dict[int, tuple[int, int]] = {}
            for part, (count, total) in now.items():
                rows, sum_so_far = added.get(part % BUCKETS, _EMPTY)
                added[part % BUCKETS] = rows + count, sum_so_far + total
            self.moved |= {bucket for bucket in self.closed if before.get(bucket) != added.get(bucket)}
        if len(differing := _differing(parts)) <= MAX_LISTED:
            self._sums, self.modulus, self.closed = parts, modulus, differing

    def to_open(self, max_rows: int) -> list[int]:
        """Picks closed buckets that together hold no more than `max_rows` rows."""
        chosen = []
        for bucket in self.closed:
            if (rows := self.rows_in([bucket])) <= max_rows:
                chosen.append(bucket)
                max_rows -= rows
        return chosen

    def sample_beside(self, opened: Collection[int]) -> list[int]:
        """Buckets that agree, if those that are opened hold too few sound rows to tell a cause."""
        sound = sum(max(0, min(self.rows_in([each], side) for side in (0, 1)) - 1) for each in opened)
        agreeing = self._sums[0].keys() - self.closed
        # In the order of their sums, which is as good as random.
        sample: list[int] = []
        for bucket in sorted(agreeing, key=lambda each: self._sums[0][each][1] % BUCKETS):
            sound += self.rows_in([bucket])
            if sound > SAMPLE_ROWS or len(opened) + len(sample) >= MAX_LISTED:
                break
            sample.append(bucket)
        return sample

    def note_opened(self, buckets: Collection[int], seen: tuple[Sums, Sums], found: Mapping[int, int]) -> None:
        """Records that these buckets were opened.

        `seen` is what the opened rows add up to, and `found` the keys that differ in each bucket.
        """
        for bucket in buckets:
            self._found[bucket % BUCKETS] += found.get(bucket, 0)
            if any(before.get(bucket) != now.get(bucket) for before, now in zip(self._sums, seen, strict=True)):
                self.moved.add(bucket % BUCKETS)
        self.closed = sorted(set(self.closed).difference(buckets))
        self.opened_rows += self.rows_in(buckets)

    def bounds(self) -> tuple[int, int]:
        """The least and the most keys that differ."""
        least, most = Counter(self._found), Counter(self._found)
        for bucket in self.closed:
            fewest, at_most = self._bounds_of(bucket, self._sums)
            least[bucket % BUCKETS] += fewest
            most[bucket % BUCKETS] += at_most
        # A difference that the first round saw stands, even if its row has been fixed since.
        for bucket in self.moved:
            fewest, at_most = self._bounds_of(bucket, self._first)
            least[bucket], most[bucket] = max(least[bucket], fewest), max(most[bucket], at_most)
        return least.total(), most.total()

    def _bounds_of(self, bucket: int, sums: tuple[Sums, Sums]) -> tuple[int, int]:
        mine, theirs = (each.get(bucket, _EMPTY)[0] for each in sums)
        return int(self._is_strict or mine != theirs), mine + theirs


def _differing(sums: tuple[Sums, Sums]) -> list[int]:
    mine, theirs = sums
    return sorted(bucket for bucket in mine.keys() | theirs.keys() if mine.get(bucket) != theirs.get(bucket))
