"""The base of the tree: values that can be walked and rebuilt."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Node:
    """A node of the SQL tree. Each subclass becomes a dataclass, which the type checker treats as frozen.

    Equality and hashing are written once here: generating them for each class would take most of our import time.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    # Gives a node's class, and the values of its fields that are compared.
    _key: ClassVar[Callable[[Any], object]]

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__
        dataclass(eq=False, repr=False)(cls)
        cls._key = attrgetter("__class__", *(each.name for each in fields(cls) if each.compare))

    def __eq__(self, other: object) -> bool:
        key = type(self)._key
        return self is other or (type(other) is type(self) and key(self) == key(other))

    def __hash__(self) -> int:
        # Cached, since a big filter is part of many measures.
        known: dict[str, int] = self.__dict__
        if "_hash" not in known:
            known["_hash"] = hash(type(self)._key(self))
        return known["_hash"]

    def __repr__(self) -> str:
        values = (getattr(self, each.name) for each in fields(self) if each.compare)
        return f"{type(self).__name__}({', '.join(map(repr, values))})"

    def children(self) -> Iterator["Node"]:
        for name in self.__dataclass_fields__:
            value = getattr(self, name)
            if isinstance(value, Node):
                yield value
            elif isinstance(value, tuple):
                yield from (item for item in value if isinstance(item, Node))

    def walk(self) -> Iterator["Node"]:
        """Yields this node and all below it, each parent before its children."""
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


def kept(find: Callable[[Node], T]) -> Callable[[Node], T]:
    """A decorator that caches a function's answer on the node, since one big filter is part of every measure."""

    def found(node: Node) -> T:
        known: dict[str, T] = node.__dict__
        if find.__name__ not in known:
            known[find.__name__] = find(node)
        return known[find.__name__]

    return found
