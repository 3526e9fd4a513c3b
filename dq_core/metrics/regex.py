r"""Rewrites a regex so that ICU (MySQL), PCRE (MariaDB), RE2 and Java (MaxCompute) all read it alike.

They differ on what `\d`, `\w`, `\s`, `.` and `$` match, on set syntax and on case folding, so those are spelt out.
What one of them lacks is refused by name.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from dq_core import limits
from dq_core.errors import Mistake

_Ranges = list[tuple[int, int]]

_TOKEN = re.compile(
    r"(?P<set>\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\])"
    r"|(?P<repeat>(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})[?+]?)"
    r"|(?P<open>\((?:\?P?<\w+>|\?<[=!]|\?.)?)"
    r"|(?P<other>\\x\{[0-9a-fA-F]{1,6}\}|\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\[pP]\{\w+\}|\\.|.)",
    re.DOTALL,
)
_MEMBER = re.compile(
    r"\[:\^?\w+:\]|\\x\{[0-9a-fA-F]{1,6}\}|\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\[pP]\{\w+\}|\\.|.", re.DOTALL
)
# Each two characters are the ends of a range: "09AZ" is 0-9 and A-Z.
_SETS = {
    **dict.fromkeys((r"\d", "[:digit:]"), "09"),
    **dict.fromkeys((r"\w", "[:word:]"), "09AZ__az"),
    **dict.fromkeys((r"\s", "[:space:]"), "\t\r  "),
    "[:alpha:]": "AZaz",
    "[:alnum:]": "09AZaz",
    "[:upper:]": "AZ",
    "[:lower:]": "az",
    "[:xdigit:]": "09AFaf",
    "[:blank:]": "\t\t  ",
    "[:punct:]": "!/:@[`{~",
    r"\p{Han}": "\u3400\u4dbf\u4e00\u9fff\uf900\ufaff\U00020000\U000323af",
}
_CATEGORY = re.compile(r"\\[pP]\{(?:L[ulmot]?|N[dlo]?|P|S|Z|M)\}")
_CONTROLS = {r"\t": "\t", r"\n": "\n", r"\r": "\r", r"\f": "\f"}
_ANCHORS = {"^": "^", r"\A": "^", "$": r"\z", r"\z": r"\z", r"\Z": r"\z"}
_GROUPS = {"(?=": "lookahead", "(?!": "lookahead", "(?<=": "lookbehind", "(?<!": "lookbehind", "(?>": "an atomic group"}
_MAX_REPEATS = 1000
_LAST_CHARACTER = 0x10FFFF


@lru_cache(maxsize=1024)
def portable_regex(regex: str) -> str:
    """Returns the regex in a form that every engine reads alike, or raises Mistake."""
    if not regex:
        raise Mistake("the regex is empty.")
    if len(regex) > limits.REGEX_CHARACTERS:
        raise Mistake(f"the regex is longer than the limit of {limits.REGEX_CHARACTERS:,} characters.")
    any_case = regex.startswith("(?i)")
    written: list[str] = []
    depth, repeatable = 0, False
    for match in _TOKEN.finditer(regex, 4 if any_case else 0):
        token, kind = match.group(), match.lastgroup
        if kind == "open":
            depth += 1
        elif token == ")":
            depth -= 1
        if depth < 0:
            raise Mistake("the regex closes a bracket that it never opened.")
        if kind == "repeat":
            written.append(_repeat(token, repeatable))
        elif kind == "open":
            written.append(_open(token))
        elif token in (")", "|", *_ANCHORS):
            written.append(_ANCHORS.get(token, token))
        else:
            written.append(_characters(token, kind == "set", any_case))
        repeatable = kind not in ("repeat", "open") and token not in ("|", *_ANCHORS)
    if depth:
        raise Mistake("the regex opens a bracket that it never closes.")
    return "".join(written) or "^"


class CharacterSet(NamedTuple):
    """The characters that one place in a regex matches."""

    # Code points, in order and with no overlap.
    ranges: _Ranges
    # Unicode categories, such as \p{L}, which the ranges leave out.
    categories: list[str]


def parts_of(portable: str) -> Iterator[str | CharacterSet]:
    """Splits what `portable_regex` wrote into its sets of characters and the signs between them."""
    for match in _TOKEN.finditer(portable):
        token = match.group()
        if match.lastgroup in ("repeat", "open") or token in (")", "|", *_ANCHORS):
            yield token
            continue
        members = _members(token) if match.lastgroup == "set" else [token]
        categories = [member for member in members if _CATEGORY.fullmatch(member)]
        outside = _complement(_ranges([member for member in members if member not in categories]))
        yield CharacterSet(outside if token.startswith("[^") else _complement(outside), categories)


def _members(token: str) -> list[str]:
    return _MEMBER.findall(token[2 if token.startswith("[^") else 1 : -1])


def _complement(ranges: _Ranges) -> _Ranges:
    gaps, start = [], 0
    for low, high in [*sorted(ranges), (_LAST_CHARACTER + 1, _LAST_CHARACTER + 1)]:
        if low > start:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return gaps


def _unshared(what: str) -> Mistake:
    return Mistake(f"the regex uses {what}, which does not mean the same on MySQL, MariaDB and MaxCompute.")


def _repeat(token: str, repeatable: bool) -> str:
    """Checks and rewrites a quantifier, such as `+?` or `{2,5}`."""
    if not repeatable:
        raise Mistake(f'in the regex, "{token}" has nothing to repeat.')
    if len(token) > 1 and token.endswith("+"):
        raise _unshared(f"the possessive quantifier {token}")
    counts = [int(number[:9]) for number in re.findall("[0-9]+", token)]
    if counts != sorted(counts) or max(counts, default=0) > _MAX_REPEATS:
        raise Mistake(f"in the regex, {token} must count upwards, to {_MAX_REPEATS} at most.")
    # Laziness never changes whether there is a match, and ICU can loop for ever on a lazy group.
    return token[0] + token[1:].removesuffix("?")


def _open(token: str) -> str:
    """Checks the start of a group, and makes it one that does not capture."""
    if token in _GROUPS:
        raise _unshared(f"{_GROUPS[token]} {token}...)")
    if token not in ("(", "(?:") and not token.endswith(">"):
        raise _unshared(f"the flag or group {token}...) (only (?i) at the very start is shared)")
    return "(?:"


def _characters(token: str, is_set: bool, any_case: bool) -> str:
    """Rewrites one character, class or set as explicit ranges."""
    if token == ".":
        return r"[^\n]"
    if not is_set and token in ("[", "{", "\\"):
        raise Mistake(f'the regex has a stray "{token}". Write \\{token} to match that character.')
    negated = token.startswith("[^")
    if is_set and ("&&" in token or token in _SETS):
        raise _unshared("&& inside a set" if "&&" in token else f"{token} outside a set (write [{token}])")
    opening = "[^" if negated else "["
    members = _members(token) if is_set else [token]
    categories = "".join(member for member in members if _CATEGORY.fullmatch(member))
    if not members or (categories and any_case):
        raise _unshared(f"(?i) with {categories}" if members else "an empty set")
    ranges = _ranges([member for member in members if not _CATEGORY.fullmatch(member)])
    if any_case:
        ranges += _other_cases(ranges)
    spelt = "".join(_literal(low) + (f"-{_literal(high)}" if high > low else "") for low, high in ranges)
    if not (negated or categories) and len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
        return spelt
    return f"{opening}{spelt}{categories}]"


def _ranges(members: list[str]) -> _Ranges:
    """The ranges of code points that a set's members cover."""
    ranges: _Ranges = []
    position = 0
    while position < len(members):
        found = _member(members[position])
        if members[position + 1 : position + 2] == ["-"] and position + 2 < len(members):
            end = _member(members[position + 2])
            if len(found) == len(end) == 1 and found[0][0] == found[0][1] and end[0][0] == end[0][1]:
                if end[0][0] < found[0][0]:
                    raise Mistake(
                        f"in the regex, the range {''.join(members[position : position + 3])} runs backwards."
                    )
                found = [(found[0][0], end[0][0])]
                position += 2
        ranges += found
        position += 1
    return ranges


def _member(member: str) -> _Ranges:
    """The ranges of code points that one character, escape or class covers."""
    if member in _SETS:
        ends = list(map(ord, _SETS[member]))
        return list(zip(ends[::2], ends[1::2], strict=True))
    if member in (r"\D", r"\W", r"\S"):
        return _complement(_member(member.lower()))
    if member[:2] in (r"\x", r"\u") and len(member) > 2:
        point = int(member[2:].strip("{}"), 16)
    elif len(member) == 1 or member in _CONTROLS or (len(member) == 2 and not member[1].isalnum()):
        point = ord(_CONTROLS.get(member, member[-1]))
    elif member in (r"\b", r"\B"):
        raise _unshared(f"the word boundary {member}")
    elif member[1].isdigit():
        raise _unshared(f"the back-reference {member}")
    else:
        raise _unshared(member)
    if point > _LAST_CHARACTER or 0xD800 <= point <= 0xDFFF:
        raise Mistake(f"in the regex, {member!r} is no character.")
    return [(point, point)]


def _other_cases(ranges: _Ranges) -> _Ranges:
    """The ranges to add so that each letter matches in both upper and lower case."""
    # Latin, Greek and Cyrillic end here.
    letters = [chr(point) for low, high in ranges for point in range(low, min(high, 0x52F) + 1)]
    others = sorted(
        {ord(letter.swapcase()) for letter in letters if len(letter.swapcase()) == 1} - set(map(ord, letters))
    )
    merged: _Ranges = []
    for point in others:
        if merged and merged[-1][1] == point - 1:
            merged[-1] = (merged[-1][0], point)
        else:
            merged.append((point, point))
    return merged


def _literal(point: int) -> str:
    """Writes one code point, escaped where an engine needs it."""
    character = chr(point)
    if character in r"\.^$|?*+()[]{}-&:":
        return f"\\{character}"
    # ICU skips a space in a set, and a connection's character set may lack the rest.
    return character if character.isascii() and character.isprintable() and point != 32 else f"\\x{{{point:x}}}"
