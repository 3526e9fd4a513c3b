"""Canonical texts on MySQL and MariaDB. They are built for every row, so each step that can be is left out."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo

from dq_core.sql import tree as t
from dq_core.sql.canonical import FLOATS, NULL_MARK, SEPARATOR, Canonical, Family, Form, Hash, RowText
from dq_core.sql.canonical_writer import CanonicalWriter
from dq_core.sql.column_zones import unshifted
from dq_core.sql.node import Node
from dq_core.sql.tables import Kind
from dq_core.timevars.offsets import offset_changes_between

# Of MariaDB's TIMESTAMP, which goes further than MySQL's.
_LAST_SECOND = 2**32
_MAX_BYTES_PER_CHARACTER = 4


class MySqlCanonical(CanonicalWriter):
    max_digits = 65
    max_places = 30
    quick_hash = "CRC32"

    def __init__(self, write: Callable[[Node], str], unknown_zone: tzinfo | None = None) -> None:
        """`unknown_zone` is the business zone, if the server has no tables for it."""
        super().__init__(write)
        self._zone = unknown_zone

    def _clock_changes(self, node: Canonical) -> list[datetime]:
        """Returns the offset changes that the server does not know, for a TIMESTAMP written as a clock time."""
        needs_them = self._zone and (node.family, node.form) == (Family.INSTANT, Form.CLOCK)
        return offset_changes_between(self._zone, 0, _LAST_SECOND) if needs_them else []

    def has_fraction(self, node: Canonical) -> bool | None:
        if self._clock_changes(node):
            return None
        if node.stored and node.family == Family.DECIMAL and node.places is None:
            return node.stored.scale > 0
        if node.family in (Family.DATETIME, Family.INSTANT, Family.TIME):
            return bool(re.search(r"\([1-6]\)", node.stored.type)) if node.stored else None
        return super().has_fraction(node)

    def row(self, node: RowText) -> str:
        return f"CONCAT_WS('{SEPARATOR}', {', '.join(map(self.part_of_row, node.parts))})"

    def part_of_row(self, node: Canonical) -> str:
        text, stored = self.value(node), node.stored
        if not node.is_free_text:
            return text if stored and not stored.nullable else f"IFNULL({text}, '{NULL_MARK}')"
        if stored and stored.length and stored.length * _MAX_BYTES_PER_CHARACTER < node.longest:
            # Two arguments of CONCAT_WS, which skips a NULL.
            return f"IFNULL(LENGTH({text}), '{NULL_MARK}'), {text}"
        return super().part_of_row(node)

    def own_text(self, sql: str, node: Canonical) -> str:
        stored = node.stored
        if node.family in (Family.TEXT, Family.JSON):
            return sql if stored and stored.charset == "utf8mb4" else self._in_utf8(sql, node)
        if node.family == Family.DATE and node.form == Form.CLOCK:
            return f"CONCAT({sql}, ' 00:00:00')"
        if isinstance(node.value, t.Column) and node.value.shift:
            # The server cannot add to a zero date, or past the year 9999. Such a time is a mark, and has no zone.
            own = self._write(unshifted(node.value))
            is_real = f"{own} BETWEEN '1000-01-02' AND '9999-12-30' AND MONTH({own}) > 0 AND DAY({own}) > 0"
            return f"CASE WHEN {is_real} THEN CONCAT({sql}) ELSE CONCAT({own}) END"
        if node.family == Family.OTHER:
            return f"HEX({sql})"
        if node.family in FLOATS:
            # The server cuts the longest texts of a double, such as that of -1.0561583321420113e-271.
            double = self.as_double(sql)
            # Cut and rounded up, the text of the largest doubles could not be read back.
            is_whole = f"ABS({double}) < 1e308 AND CONCAT({double}) = {double}"
            return f"CASE WHEN {is_whole} THEN CONCAT({double}) ELSE {self._exact_float(double)} END"
        if node.family == Family.INSTANT:
            return self._wall_clock(sql, node)
        is_padded = not stored or re.search("zerofill|^bit|^year", stored.type)
        if is_padded and node.family in (Family.INTEGER, Family.DECIMAL):
            sql = f"({sql} + 0)"
        return super().own_text(sql, node)

    def _in_utf8(self, sql: str, node: Canonical) -> str:
        converted = f"CONVERT({sql} USING utf8mb4)"
        if node.family == Family.JSON or re.match("utf|ucs|latin1", node.charset or ""):
            return converted
        # MySQL turns a character that Unicode lacks, such as a user-defined one of GBK, into ? with no warning.
        before, after = (f"CHAR_LENGTH(REPLACE({each}, '?', ''))" for each in (sql, converted))
        return (
            f"CASE WHEN {before} > {after} THEN CONCAT({converted}, ' (bytes ', HEX({sql}), ')') ELSE {converted} END"
        )

    def _wall_clock(self, sql: str, node: Canonical) -> str:
        changes = self._clock_changes(node)
        if not changes:
            return sql
        seconds = self._write(t.Epoch(node.value))
        offsets = (each.utcoffset() or timedelta() for each in (datetime.fromtimestamp(0, self._zone), *changes))
        # INTERVAL finds a number's place in a sorted list.
        place = f"INTERVAL(FLOOR({seconds}), {', '.join(str(int(each.timestamp())) for each in changes)}) + 1"
        offset = f"CAST(ELT({place}, {', '.join(str(int(each.total_seconds())) for each in offsets)}) AS SIGNED)"
        clock = f"TIMESTAMP '1970-01-01 00:00:00' + INTERVAL ({seconds} + {offset}) SECOND"
        return self._unless_zero_date(node, clock)

    def _unless_zero_date(self, node: Canonical, text: str) -> str:
        """Writes `text`, or the zero date where the TIMESTAMP is one.

        A TIMESTAMP's zero date has the Unix time 0, or none.
        """
        seconds, stored = self._write(t.Epoch(node.value)), self._write(replace(node.value, kind=Kind.DATETIME))
        zero_date = "0000-00-00 00:00:00" + ("." if self.has_fraction(node) else "")
        return f"CASE WHEN {seconds} > 0 THEN CONCAT({text}) WHEN NOT ({stored} <=> NULL) THEN '{zero_date}' END"

    def epoch(self, sql: str, node: Canonical) -> str:
        return self._unless_zero_date(node, self._write(t.Epoch(node.value)))

    def rounded(self, double: str, places: int) -> str:
        # The server itself goes by the shortest text.
        return f"CAST({double} AS DECIMAL({self.max_digits},{places}))"

    def odd_floats(self, double: str) -> str:
        return ""

    def as_text(self, sql: str) -> str:
        """A string function converts its arguments by itself."""
        return sql

    def as_double(self, sql: str) -> str:
        return f"({sql} + 0E0)"

    def integer_text(self, whole_number: str) -> str:
        return f"CAST({whole_number} AS SIGNED)"

    def concat(self, *texts: str) -> str:
        return f"CONCAT({', '.join(texts)})"

    def without_end_zeros(self, text: str) -> str:
        return f"TRIM(TRAILING '0' FROM {text})"

    def before_point(self, text: str) -> str:
        return f"SUBSTRING_INDEX({text}, '.', 1)"

    def as_bytes(self, sql: str, node: Canonical) -> str:
        return sql if node.family == Family.BINARY else self._in_utf8(sql, node)

    def from_hexadecimal(self, digits: str, node: Hash) -> str:
        # A sum of integers is a DECIMAL here.
        return f"CAST(CONV({digits}, 16, 10) AS UNSIGNED)"
