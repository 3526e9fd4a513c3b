"""Reads what a caller gives, the same way for the CLI, the operator and `dq_core.run`."""

import math
import os
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import Literal, TypeVar

from dq_core.engines.base import Source
from dq_core.engines.sources import Address, source_at
from dq_core.errors import Mistake, UsageError, excerpt, suggestion
from dq_core.spec.model import SourceName, Spec
from dq_core.timevars.base import parse_base_time, parse_zone
from dq_core.timevars.expressions import BUILT_INS, parse_time_variable

T = TypeVar("T")
_LONGEST_TIMEOUT = 7 * 86_400


def business_zone(zone: str | tzinfo | None, at: object = None) -> tzinfo:
    """The zone given, else that of an aware datetime, else the machine's."""
    if zone:
        return parse_zone(zone)
    if isinstance(at, datetime) and at.tzinfo:
        return parse_zone(at.tzinfo)
    import tzlocal

    return parse_zone(tzlocal.get_localzone())


def base_time(at: datetime | str | int, zone: str | tzinfo | None) -> datetime:
    return parse_base_time(at, business_zone(zone, at))


def read_variables(given: Mapping[str, object] | None) -> dict[str, str]:
    variables = {}
    for name, value in (given or {}).items():
        if not re.fullmatch(r"[\w.]+", str(name)):
            raise UsageError(f'"{excerpt(str(name))}" cannot name a variable. Use letters, digits and _.')
        if _spells_time(name) and name.lower() not in BUILT_INS:
            raise UsageError(f'"{name}" cannot name a variable, since ${{{name}}} is a time expression.')
        if value is None or isinstance(value, list | tuple | set | dict):
            raise UsageError(f"the variable {name} must be one text or number, not {type(value).__name__}.")
        variables[name] = str(value).lower() if isinstance(value, bool) else str(value)
        if re.search(r"[\x00\ud800-\udfff]", variables[name]):
            raise UsageError(f"the variable {name} holds a NUL or is not valid text.")
    return variables


def _spells_time(name: str) -> bool:
    try:
        return parse_time_variable(f"${{{name}}}") is not None
    except Mistake:
        return False


def read_timeout(given: float | str | timedelta) -> float:
    try:
        seconds = given.total_seconds() if isinstance(given, timedelta) else float(given)
    except (TypeError, ValueError):
        seconds = math.nan
    if not 0.001 <= seconds <= _LONGEST_TIMEOUT:
        raise UsageError("query_timeout must be a number of seconds, above 0 and up to 7 days.")
    return seconds


def mapped(name: SourceName, given: Mapping[str, T]) -> T | None:
    """What the caller has put in the place of this dataset's computeResource or dataSource."""
    keys = [name.compute_resource, *name.candidates]
    return next((given[key] for key in keys if key and key in given), None)


def compute_notes(spec: Spec, is_mapped: Callable[[str], bool]) -> list[str]:
    unmapped = {name.compute_resource for name in spec.sources if name.compute_resource}
    return [
        f"computeResource {resource} is not mapped to a connection, so each dataset's own source runs the checks."
        for resource in sorted(unmapped)
        if not is_mapped(resource)
    ]


class Urls:
    """Sources by name: those given, then DQ_SOURCE_<NAME>."""

    def __init__(self, given: Mapping[str, str] | None) -> None:
        self._given = {str(name): url for name, url in (given or {}).items()}

    def names_in_environment(self) -> list[str]:
        return [name.removeprefix(_variable("")).lower() for name in os.environ if name.startswith(_variable(""))]

    def has(self, name: str) -> bool:
        return name in self._given or _variable(name) in os.environ

    def find(self, name: SourceName) -> Source | None:
        keys = filter(None, [name.compute_resource, *name.candidates])
        url = mapped(name, self._given) or next(filter(None, (os.environ.get(_variable(key)) for key in keys)), None)
        if not (url or name.name) and len(self._given) == 1:
            [url] = self._given.values()
        try:
            return source_at(Address.from_url(url)) if url else None
        except UsageError as error:
            raise UsageError(f"source {name.candidates[-1]}: {error}") from None

    def require(self, name: SourceName) -> Source:
        if source := self.find(name):
            return source
        short = name.candidates[-1]
        hint = suggestion(short, self._given).replace("Did you mean", "You gave").replace("?", ".")
        raise UsageError(f'no source is named "{short}". Give --source {short}=URL, or set {_variable(short)}.{hint}')


def _variable(name: str) -> str:
    return "DQ_SOURCE_" + re.sub(r"\W", "_", name).upper()


def history_address(given: str | os.PathLike[str] | Literal[False] | None) -> Address | None:
    """A URL or a SQLite file; by default DQ_HISTORY, else a file in the user's data folder."""
    if given is False:
        return None
    where = os.fspath(given or os.environ.get("DQ_HISTORY") or _default_file())
    if where.lower() == "none":
        return None
    return Address.from_url(where) if "://" in where else Address("sqlite", path=where)


def _default_file() -> Path:
    import platformdirs

    return platformdirs.user_data_path("dq-core") / "history.db"
