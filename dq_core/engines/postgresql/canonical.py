"""Canonical texts on PostgreSQL. Its database may be in any encoding, so bytes are always taken in UTF-8."""

from dq_core.sql.canonical import Canonical, Family, Hash
from dq_core.sql.canonical_writer import CanonicalWriter


class PostgresCanonical(CanonicalWriter):
    text_type = "TEXT"
    double_type = "DOUBLE PRECISION"
    max_digits = 65
    max_places = 30

    def is_nan(self, double: str) -> str:
        return f"{double} = 'NaN'"

    def utf8(self, text: str) -> str:
        return f"CONVERT_TO({text}, 'UTF8')"

    def sha256(self, data: str) -> str:
        return f"ENCODE(SHA256({data}), 'hex')"

    def hex_of_bytes(self, data: str) -> str:
        return f"UPPER(ENCODE({data}, 'hex'))"

    def as_bytes(self, sql: str, node: Canonical) -> str:
        return sql if node.family == Family.BINARY else self.utf8(self.as_text(sql))

    def whole_seconds(self, instant: str) -> str:
        seconds = self.integer_text(f"EXTRACT(EPOCH FROM DATE_TRUNC('second', {instant} AT TIME ZONE 'UTC'))")
        return f"CASE WHEN ISFINITE({instant}) THEN {seconds} ELSE {self.as_text(instant)} END"

    def from_hexadecimal(self, digits: str, node: Hash) -> str:
        # A sum of BIGINTs is a NUMERIC here.
        return f"CAST(CAST('x' || {digits} AS BIT({4 * node.digits})) AS BIGINT)"
