"""Reading an engine's rows into what a run keeps."""

import pickle
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Any

from dq_core import limits
from dq_core.engines.base import Rows
from dq_core.errors import RuleError
from dq_core.result import FailedRowsSample

_IN_MEMORY_BYTES = 8_000_000


class Spool:
    """Rows that may be too many for memory. The file has no name, and goes when this does."""

    def __init__(self, rows: Iterable[Sequence[Any]]) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._offsets: list[int] = []
        remaining = iter(rows)
        while batch := list(islice(remaining, 5000)):
            self._offsets.append(self._file.tell())
            try:
                pickle.dump(batch, self._file)
                self._file.flush()
            except OSError as error:
                # The engine's connection serves other rules only once this result is read to its end.
                deque(remaining, maxlen=0)
                raise RuleError(
                    f"the groups do not fit the temporary folder: {error.strerror}. Free some space, or set TMPDIR.",
                    "no_space",
                ) from None

    def __iter__(self) -> Iterator[Sequence[Any]]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield from pickle.load(self._file)

    def __del__(self) -> None:
        # Closing flushes, which fails again on a full disk.
        with suppress(OSError):
            self._file.close()


def one_row(result: Rows, width: int) -> Sequence[Any]:
    rows = list(result.rows)
    if len(rows) != 1 or len(rows[0]) != width:
        raise RuleError(f"expected one row of {width} values, but the result arrived incomplete.", "connection")
    return rows[0]


def one_cell(result: Rows) -> Sequence[Any]:
    rows = list(result.rows)
    if len(rows) > 1 or (rows and len(rows[0]) != 1):
        found = "several rows" if len(rows) > 1 else f"{len(rows[0])} columns"
        raise RuleError(f"a custom query must give one number, but this one gave {found}.", "bad_value")
    return rows[0] if rows else [None]


def cell_text(cell: object) -> str | None:
    if cell is None or type(cell) is str:
        return cell
    if isinstance(cell, bytes | bytearray):
        return f"0x{cell.hex()}"
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(abs(cell).total_seconds(), 60)
        return f"{'-' * (cell < timedelta())}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(
            ".000000"
        )
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def sample(result: Rows, excluded: set[str]) -> FailedRowsSample:
    kept = [position for position, name in enumerate(result.columns) if name.lower() not in excluded]
    rows = [[_shortened(cell_text(row[position])) for position in kept] for row in result.rows]
    left_out = sorted(excluded.intersection(name.lower() for name in result.columns))
    return FailedRowsSample([result.columns[position] for position in kept], rows, left_out)


def _shortened(text: str | None) -> str | None:
    most = limits.OFFENDING_CELL_CHARACTERS
    return f"{text[:most]}..." if text and len(text) > most else text
