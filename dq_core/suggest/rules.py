"""Rules that hold on a profiled slice, with room for ordinary variation but not for a real break."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import ROUND_DOWN, ROUND_UP, Context, Decimal

from dq_core.result import CheckResult
from dq_core.sql.tables import NUMBERS, ColumnFacts, Kind, TableFacts
from dq_core.suggest.slices import Guess, guesses, names_a_day, typed_name

RuleData = str | dict[str, object]
# Runs rules on the slice, and gives each one's check under its key.
Profile = Callable[[Mapping[object, RuleData]], Mapping[object, CheckResult]]

_KEY_NAME = re.compile(r"(^|_)(id|no|num|number|key|code|uuid|sn)$|[a-z]Id$|^ID$|_ID$|号$")
_FORMATS = {"email": "mail|邮箱", "mobile": "mobile|phone|tel|手机", "idcard": "id_?card|身份证"}
_MOST_VALUES = 12
# Fewer rows than this say too little about a column's usual values.
_ENOUGH_ROWS = 30


@dataclass(frozen=True)
class Suggestion:
    """A rule, and the comment that is written above it."""

    rule: RuleData
    why: str


def suggestions(
    table: TableFacts, guess: Guess | None, moves: bool, base: datetime, profile: Profile
) -> Iterator[Suggestion]:
    """Profiles the slice, and yields rules that hold on it. `moves` tells whether its filter has a variable."""
    columns = [column for column in table.columns or () if not (guess and column == guess.column)]
    asked: dict[object, RuleData] = {"rows": "row_count > 0"}
    asked |= {(column, name): rule for column in columns for name, rule in _questions(column)}
    clocks = guesses(table, Kind.DATETIME, Kind.TIMESTAMP) if guess else []
    clock = clocks[0].column if clocks else None
    if clock:
        asked["age"] = f"freshness({typed_name(clock.name)}) >= 0"
    found = {key: Decimal(check.value) for key, check in profile(asked).items() if check.value is not None}
    rows = int(found["rows"])
    yield Suggestion("row_count > 0", f"The slice has {rows:,} rows.")
    if moves:
        # A small count varies more by chance.
        swing = min(80, 5 * math.ceil(max(25, 450 / math.sqrt(rows)) / 5))
        bands = {"warn": f"when not between -{swing}% and {swing}%", "fail": f"when < -{swing + 10}%"}
        yield Suggestion({"assertion": "change 7 days ago percent for row_count", **bands}, "Against the same weekday.")
    if clock and "age" in found and rows >= _ENOUGH_ROWS:
        # Room for many of the usual gaps between rows.
        late = base - timedelta(seconds=float(found["age"]), hours=max(2, 24 * 10 / rows))
        if late.date() == base.date() - timedelta(days=1):
            text = f"{typed_name(clock.name)} >= '$[yyyy-mm-dd-1] {late:%H}:00:00'"
            rule = {"name": "The day's last hours arrived", "assertion": "row_count > 0", "filter": text}
            yield Suggestion({**rule}, "Catches a load that stops early.")
    most_values = min(_MOST_VALUES, rows / 10)
    few = [c for c in columns if c.kind == Kind.TEXT and 0 < found.get((c, "distinct"), 0) <= most_values]
    # No count is below 0, so every group fails, and the result lists each value.
    groups = profile({column: f"row_count(group_by={typed_name(column.name)}) < 0" for column in few}) if few else {}
    for column in columns:
        own = {key[1]: value for key, value in found.items() if isinstance(key, tuple) and key[0] == column}
        yield from _completeness(column, own, rows)
        yield from _uniqueness(column, own, rows, table)
        yield from _range(column, own, rows)
        yield from _validity(column, own, rows, groups.get(column))


def _questions(column: ColumnFacts) -> Iterator[tuple[str, RuleData]]:
    """Yields the rules that profile a column. Only their values are used, so their thresholds do not matter."""
    name = typed_name(column.name)
    yield "missing", f"missing_count({name}) >= 0"
    if column.kind in (Kind.TEXT, Kind.INTEGER):
        yield "distinct", f"distinct_count({name}) >= 0"
    if column.kind in NUMBERS and not _KEY_NAME.search(column.name):
        yield from ((metric, f"{metric}({name}) >= 0") for metric in ("min", "max", "avg"))
    for form, hint in _FORMATS.items():
        if column.kind == Kind.TEXT and re.search(hint, column.name, re.IGNORECASE):
            yield form, {"assertion": f"invalid_count({name}) >= 0", "valid": {"format": form}}


def _completeness(column: ColumnFacts, found: Mapping[str, Decimal], rows: int) -> Iterator[Suggestion]:
    name, missing = typed_name(column.name), found.get("missing")
    if missing == 0 and column.nullable:
        yield Suggestion(f"missing_count({name}) = 0", "Never NULL in this slice.")
    elif missing and (limit := _room_above(missing, rows)) < 100:
        yield Suggestion(f"missing_percent({name}) < {limit}%", f"NULL in {missing / rows:.1%} of rows.")


def _room_above(count: Decimal, rows: int) -> int:
    """A limit, in per cent, that chance will not reach: 1.5 times the share found, plus four standard errors."""
    share = float(count) / rows
    return math.ceil(100 * (min(1.5 * share, share + 0.15) + 4 * math.sqrt(share * (1 - share) / rows)) + 1)


def _uniqueness(
    column: ColumnFacts, found: Mapping[str, Decimal], rows: int, table: TableFacts
) -> Iterator[Suggestion]:
    enforced = any(index.unique and index.columns == (column.name,) for index in table.indexes or ())
    all_differ = rows > 1 and found.get("distinct") == rows
    has_format = bool(found.keys() & _FORMATS)
    if all_differ and _KEY_NAME.search(column.name) and not (enforced or has_format):
        yield Suggestion(
            f"duplicate_count({typed_name(column.name)}) = 0", "Different in every row. Catches a load that ran twice."
        )


def _range(column: ColumnFacts, found: Mapping[str, Decimal], rows: int) -> Iterator[Suggestion]:
    name = typed_name(column.name)
    if "min" not in found or found["min"] < 0 or names_a_day(column):
        return
    yield Suggestion(f"min({name}) >= 0", f"From {found['min']:,f} to {found['max']:,f}.")
    # One large value moves the average of a long tail too far to bound it.
    if rows >= _ENOUGH_ROWS and 0 < found["max"] < found["avg"] * rows / 10:
        low = Context(2, ROUND_DOWN).plus(found["avg"] / 2)
        high = Context(2, ROUND_UP).plus(found["avg"] * 2)
        yield Suggestion(
            f"avg({name}) between {low:f} and {high:f}", f"About {found['avg']:,.2f}. Catches a change of unit."
        )


def _validity(
    column: ColumnFacts, found: Mapping[str, Decimal], rows: int, groups: CheckResult | None
) -> Iterator[Suggestion]:
    name = typed_name(column.name)
    present = rows - found.get("missing", 0)
    if form := next((form for form in _FORMATS if form in found and found[form] < present / 10), None):
        assertion = f"invalid_percent({name}) < {_room_above(found[form], rows)}%"
        yield Suggestion(
            {"assertion": assertion, "valid": {"format": form}}, f"{found[form]} values have another format."
        )
    # One value alone, or a date, is likely the slice's own, and tomorrow's will differ.
    elif groups and rows >= _ENOUGH_ROWS and found["distinct"] > 1 and not names_a_day(column):
        keys = (value for group in groups.details.get("failed_groups", ()) for value in group["group"].values())
        values = sorted(value for value in keys if value is not None)
        if values and all(map(_can_be_listed, values)):
            rule: RuleData = {"assertion": f"invalid_count({name}) = 0", "valid": {"values": values}}
            yield Suggestion(rule, "The values in this slice. Add any that are rare but right.")


def _can_be_listed(value: str) -> bool:
    """Whether a value can go in `valid.values`: it is short and printable, and is no date or variable."""
    return len(value) <= 40 and value.isprintable() and not re.search(r"20\d\d[-/]?[01]\d|\$[\[{A-Za-z]|\{\{", value)
