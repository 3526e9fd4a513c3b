"""Holds the rows of opened buckets in a temporary SQLite file, which matches them by key in little memory."""

import sqlite3
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from dq_core.errors import RuleError
from dq_core.evaluate.buckets import Sums
from dq_core.evaluate.differences import Version

_ROWS_AT_ONCE = 200
_OPENED = "CREATE TABLE opened (part INTEGER, side INTEGER, bucket INTEGER, hash INTEGER, key TEXT, text TEXT)"
# In two halves, since a sum of 60-bit hashes would overflow.
_SUMS = "SELECT side, bucket, COUNT(*), SUM(hash >> 30), SUM(hash & 0x3FFFFFFF) FROM opened GROUP BY side, bucket"
# Equal rows cancel out.
_UNMATCHED = """
    CREATE TABLE unmatched AS SELECT DISTINCT key FROM opened GROUP BY key, hash HAVING SUM(1 - 2 * side) <> 0
"""
_VERSIONS = """
    SELECT bucket, key, side, text, COUNT(*) FROM opened WHERE key IN unmatched
    GROUP BY bucket, key, side, text ORDER BY bucket, key, side, text
"""
# The order of the hashes is as good as random.
_MATCHED = "SELECT key, text FROM opened WHERE side = 0 AND key NOT IN unmatched ORDER BY hash LIMIT {most}"


class OpenedRows:
    """The file has no name, and is deleted when this is closed."""

    def __init__(self) -> None:
        # Each source's rows arrive in a thread of their own.
        self._database, self._lock = sqlite3.connect("", check_same_thread=False), threading.Lock()
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute(_OPENED)

    def add(self, part: int, given: Iterable[str | bytes | None]) -> None:
        """Takes one statement's lines, in place of any that an earlier try has left for the same `part`."""
        lines = ([part, *parts_of(line)] for line in given)
        try:
            with self._lock:
                self._database.execute("DELETE FROM opened WHERE part = ?", [part])
            while batch := list(islice(lines, _ROWS_AT_ONCE)):
                with self._lock:
                    self._database.executemany("INSERT INTO opened VALUES (?, ?, ?, ?, ?, ?)", batch)
        except sqlite3.OperationalError as error:
            # The engine's connection serves other rules only once this result is read to its end.
            deque(lines, maxlen=0)
            raise _no_space(error) from None

    def sums(self) -> tuple[Sums, Sums]:
        """What each side's rows add up to, by bucket."""
        sides: tuple[dict[int, tuple[int, int]], dict[int, tuple[int, int]]] = ({}, {})
        for side, bucket, count, high, low in self._query(_SUMS):
            sides[side][bucket] = count, (high << 30) + low
        return sides

    def unmatched(self) -> Iterator[Version]:
        """The rows of each key whose hashes differ, in the order of their buckets and keys."""
        deque(self._query(_UNMATCHED), maxlen=0)
        return map(Version._make, self._query(_VERSIONS))

    def matched(self, most: int) -> Iterator[Sequence[str]]:
        """A sample of the other keys, each with its row. Call it after `unmatched`."""
        return self._query(_MATCHED.format(most=most))

    def _query(self, sql: str) -> Iterator[Any]:
        try:
            yield from self._database.execute(sql)
        except sqlite3.OperationalError as error:
            raise _no_space(error) from None

    def close(self) -> None:
        self._database.close()


def parts_of(line: str | bytes | None) -> list[str]:
    """The side, bucket, hash, key and values in a text of plan.checksums.row_line."""
    if line is None:
        raise RuleError("a row is too long for the server to write as one text.", "bad_value")
    text = line.decode() if isinstance(line, bytes) else line
    return text.split(" ")


def _no_space(error: Exception) -> RuleError:
    return RuleError(f"the rows do not fit the temporary folder: {error}. Free some space, or set TMPDIR.", "no_space")
