"""The base of the tree: frozen values that can be walked and rebuilt."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Node:
    """Subclasses are frozen dataclasses. Hashes are kept, since a big filter is part of many measures."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)
        hash_fields = cls.__hash__

        def remembered_hash(self: Any) -> int:
            known: dict[str, int] = self.__dict__
            if "_hash" not in known:
                known["_hash"] = hash((cls, hash_fields(self)))
            return known["_hash"]

        cls.__hash__ = remembered_hash  # type: ignore[method-assign]

    def children(self) -> Iterator["Node"]:
        for name in self.__dataclass_fields__:
            value = getattr(self, name)
            if isinstance(value, Node):
                yield value
            elif isinstance(value, tuple):
                yield from (item for item in value if isinstance(item, Node))

    def walk(self) -> Iterator["Node"]:
        waiting: list[Node] = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting.extend(reversed(list(node.children())))

    def map(self, change: Callable[[Any], Any]) -> Self:
        """A copy with `change` applied to each child."""
        changed: dict[str, Any] = {}
        for name in self.__dataclass_fields__:
            value = getattr(self, name)
            if isinstance(value, Node):
                changed[name] = change(value)
            elif isinstance(value, tuple):
                changed[name] = tuple(change(item) if isinstance(item, Node) else item for item in value)
        return replace(self, **changed) if changed else self
