"""A point: what a rule measured at one base time, and whether that may serve as a baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from dq_core.evaluate.readings import GroupKey
from dq_core.metrics.measures import Value

# The key of the one value that a rule without groups has.
WHOLE: GroupKey = ()


class SchemaColumn(NamedTuple):
    name: str
    type: str
    # None where it is not known.
    not_null: bool | None = None
    charset: str | None = None


Schema = tuple[SchemaColumn, ...]
# None marks a slice that was measured and found empty.
PointValue = Value | Mapping[GroupKey, Value] | Schema | None
# For each of a rule's baselines, the value that it expected, or None if the rule held against it.
Expected = tuple[Value | None, ...]
# In place of that, for a point that waits to be accepted because its rule has lost its baseline.
HELD_BACK: Expected = ()
# The rule's own run saw it; it was measured later; its own spec stored it before the rule began; or another spec did.
PointOrigin = Literal["run", "measured", "stored", "borrowed"]


@dataclass(frozen=True)
class Acceptance:
    by: str
    # In Unix seconds.
    at: int


@dataclass(frozen=True)
class Point:
    value: PointValue
    # The groups that did not pass.
    breaches: Mapping[GroupKey, Expected] = field(default_factory=dict)
    # The groups that passed only against an accepted level.
    excused: frozenset[GroupKey] = frozenset()
    accepted: Acceptance | None = None
    origin: PointOrigin = "measured"
    # False until the rule has judged it. Only then is it known whether it may be a baseline.
    judged: bool = True
    # False for one that is trusted only because it had no baseline of its own.
    compared: bool = False

    def number(self, key: GroupKey) -> Value | None:
        if isinstance(self.value, Mapping):
            return self.value.get(key)
        return None if isinstance(self.value, tuple) else self.value

    def is_sound(self, key: GroupKey = WHOLE) -> bool:
        return self.accepted is not None or key not in self.breaches

    def baseline(self, key: GroupKey) -> Value | None:
        """The group's value, if it may serve as a baseline."""
        number = self.number(key)
        # A float is an infinity: a diff_percent against nothing.
        return number if self.is_sound(key) and not isinstance(number, float) else None

    @property
    def keys(self) -> list[GroupKey]:
        """The groups that it has, and those that it was found to lack."""
        present = self.value if isinstance(self.value, Mapping) else [WHOLE]
        return list(dict.fromkeys([*present, *self.breaches]))

    def respelt(self, spellings: Mapping[GroupKey, GroupKey]) -> "Point":
        """The same point, with its groups under other spellings."""
        if not isinstance(self.value, Mapping):
            return self
        return replace(
            self,
            value={spellings.get(key, key): number for key, number in self.value.items()},
            breaches={spellings.get(key, key): expected for key, expected in self.breaches.items()},
            excused=frozenset(spellings.get(key, key) for key in self.excused),
        )


# By Unix time: datetimes in the repeated hour of daylight saving would be equal.
Points = dict[int, Point]
