"""Regexes for MySQL 5.7, whose engine is POSIX and reads bytes.

Each set of characters is spelt out as the UTF-8 bytes of its members, so a Chinese character still counts as one.
"""

from collections.abc import Iterator
from functools import lru_cache

from dq_core.errors import RuleError
from dq_core.metrics.regex import CharacterSet, parts_of

# The engine stops at a NUL, so values have it replaced by this byte, which UTF-8 never uses.
NUL_STAND_IN = 0xF8
_MAX_REPEATS = 255
_SYNTAX = {"(?:": b"(", r"\z": b"$"}
# The last code point that takes one, two and three bytes.
_WIDTH_ENDS = (0x7F, 0x7FF, 0xFFFF)
_SURROGATES = range(0xD800, 0xE000)

_ByteRange = tuple[int, int]


@lru_cache(maxsize=1024)
def byte_regex(regex: str) -> bytes:
    """Translates a portable regex. Raises RuleError for the little that MySQL 5.7 cannot match."""
    written = []
    previous: str | CharacterSet = "|"
    for part in [*parts_of(regex), None]:
        # POSIX has no empty alternative, but has an empty group.
        if part in ("|", ")", None) and previous in ("|", "(?:"):
            written.append(b"()")
        if isinstance(part, CharacterSet):
            written.append(_any_of(part))
        elif part is not None:
            _check_repeat(part)
            written.append(_SYNTAX.get(part, part.encode()))
        previous = part or ""
    return b"".join(written)


def _check_repeat(part: str) -> None:
    if part.startswith("{") and max(int(count or 0) for count in part.strip("{}").split(",")) > _MAX_REPEATS:
        raise RuleError(
            f"MySQL 5.7 cannot repeat more than {_MAX_REPEATS} times in a regex, as {part} does. "
            "For a length, use valid.maxLength or valid.minLength.",
            "unsupported",
        )


def _any_of(characters: CharacterSet) -> bytes:
    if characters.categories:
        raise RuleError(
            f"MySQL 5.7 has no Unicode categories, such as {characters.categories[0]}, in a regex. "
            r"List the ranges instead, as in [A-Za-z\u4e00-\u9fff].",
            "unsupported",
        )
    sequences = [sequence for low, high in characters.ranges for sequence in _sequences(low, high)]
    single = [sequence[0] for sequence in sequences if len(sequence) == 1]
    options = [_bracket(single)] if single else []
    options += [b"".join(_bracket([each]) for each in sequence) for sequence in sequences if len(sequence) > 1]
    if len(options) == 1 and single:
        return options[0]
    # No text has the byte FF, so a set with no members matches nothing.
    return b"(" + b"|".join(options or [b"[\xff]"]) + b")"


def _sequences(low: int, high: int) -> Iterator[list[_ByteRange]]:
    """Splits a range of code points into parts, each of which is a range of values for each of its bytes."""
    if low == 0:
        yield [(NUL_STAND_IN, NUL_STAND_IN)]
        low = 1
    if low > high:
        return
    if low < _SURROGATES.stop and high >= _SURROGATES.start:
        yield from _sequences(low, _SURROGATES.start - 1)
        yield from _sequences(_SURROGATES.stop, high)
    elif (end := _end_of_first_part(low, high)) < high:
        yield from _sequences(low, end)
        yield from _sequences(end + 1, high)
    else:
        yield list(zip(chr(low).encode(), chr(high).encode(), strict=True))


def _end_of_first_part(low: int, high: int) -> int:
    """Returns where to split a range of code points, so that each part is one pattern of bytes.

    Within a part, all code points take as many bytes, and a byte varies only if those after it take every value.
    """
    for end in _WIDTH_ENDS:
        if low <= end < high:
            return end
    for following_bytes in range(1, len(chr(low).encode())):
        # Each byte after the first holds six bits.
        mask = (1 << 6 * following_bytes) - 1
        if low | mask < high and low & mask:
            return low | mask
        if low | mask < high and high & mask != mask:
            return (high & ~mask) - 1
    return high


def _bracket(ranges: list[_ByteRange]) -> bytes:
    [(first, last), *others] = ranges
    if first == last and not others and bytes([first]).isalnum():
        return bytes([first])
    members = (_member(low) + (b"-" + _member(high) if high > low else b"") for low, high in ranges)
    return b"[" + b"".join(members) + b"]"


def _member(byte: int) -> bytes:
    # A backslash does not escape inside brackets. These signs are written as collating elements instead.
    return b"[.%c.]" % byte if byte in b"[]^-" else bytes([byte])
