"""A query's rows, and their CSV form."""

import math
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from tests.support.maxcompute.sql.values import OPAQUE, STRING


@dataclass
class Result:
    names: list
    types: list
    rows: list
    zone: ZoneInfo

    @classmethod
    def of(cls, columns, rows, zone):
        names = []
        for column in columns:
            names.append(f"{column.name}{len(names) + 1}" if column.name in names else column.name)
        types = [STRING if column.type.kind in ("VOID", "INTERVAL", *OPAQUE) else column.type for column in columns]
        return cls(names, types, rows, zone)

    def csv(self, max_rows):
        writers = [CELL_WRITERS.get(each.kind, str) for each in self.types]
        lines = [",".join(map(_quoted, self.names))]
        for row in self.rows[:max_rows]:
            cells = (r"\N" if cell is None else write(cell) for write, cell in zip(writers, row, strict=True))
            lines.append(",".join(cells))
        return "\n".join(lines) + "\n"


def decimal_text(number):
    text = format(number, "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def _quoted(text):
    return '"' + text.replace('"', '""') + '"'


def _double_text(number):
    return repr(number) if math.isfinite(number) else repr(number).replace("nan", "NaN").replace("inf", "Infinity")


CELL_WRITERS = {
    "STRING": _quoted,
    "BOOLEAN": lambda value: str(value).lower(),
    "DECIMAL": decimal_text,
    "DOUBLE": _double_text,
    "FLOAT": lambda value: _double_text(float(f"{value:.7g}")),
    "DATETIME": lambda value: value.isoformat(" ", "seconds"),
    "BINARY": lambda value: "".join(f"={byte:02X}" for byte in value),
}
