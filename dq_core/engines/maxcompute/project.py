"""A project's own settings: whether it has schemas, its time zone, and how many rows a result may hold."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple
from xml.etree import ElementTree

from dq_core.engines.maxcompute.source import ZONE_SETTING, MaxComputeSource
from dq_core.errors import RuleError
from dq_core.sql.tables import TableName

DEFAULT_ZONE = "Asia/Shanghai"
_SCHEMAS_SETTING = "odps.namespace.schema"
# An older or a private service has no tenants, and answers 403, 404 or 400.
_NO_TENANTS = ("denied", "no_table", "bad_sql")


class TablePlace(NamedTuple):
    project: str
    # None where there are no schemas.
    schema: str | None
    table: str


class Project:
    """Asks the service for each setting when it is first needed. `call` runs a request with the PyODPS client."""

    def __init__(self, source: MaxComputeSource, call: Callable[[Callable[[Any], Any]], Any]) -> None:
        self._source, self._call = source, call
        self._hints = dict(source.hints)

    @cached_property
    def properties(self) -> Mapping[str, str] | None:
        """The project's settings, or None for an account that may not read them."""
        return self._read_or_none(_read_properties, "denied")

    @cached_property
    def has_schemas(self) -> bool:
        """Whether `a.b` is schema.table, rather than project.table."""
        if self._source.schema:
            return True
        said = self._hints.get(_SCHEMAS_SETTING) or (self.properties or {}).get(_SCHEMAS_SETTING)
        # Not PyODPS's own test, which takes any fault, such as one HTTP 429, for "no".
        said = said or (self._read_or_none(_read_tenant, *_NO_TENANTS) or {}).get(_SCHEMAS_SETTING)
        return str(said).lower() == "true"

    @property
    def schema_hints(self) -> dict[str, str]:
        """The hints with which a job finds each table just where `place_of` does."""
        if not self.has_schemas:
            return {_SCHEMAS_SETTING: "false"}
        hints = {_SCHEMAS_SETTING: "true", "odps.sql.allow.namespace.schema": "true"}
        return hints | {"odps.default.schema": self._default_schema}

    @property
    def _default_schema(self) -> str:
        name = "odps.default.schema"
        return self._source.schema or self._hints.get(name) or (self.properties or {}).get(name) or "default"

    def place_of(self, table: TableName) -> TablePlace:
        *owners, name = table.parts
        if len(owners) == 2:
            return TablePlace(owners[0], owners[1], name)
        if self.has_schemas:
            return TablePlace(self._source.project, owners[0] if owners else self._default_schema, name)
        return TablePlace(owners[0] if owners else self._source.project, None, name)

    @property
    def zone(self) -> str:
        """The zone in which the site's other SQL reads a DATETIME."""
        return self._source.timezone or (self.properties or {}).get(ZONE_SETTING) or DEFAULT_ZONE

    @property
    def max_result_rows(self) -> int | None:
        limit = (self.properties or {}).get("READ_TABLE_MAX_ROW", "")
        return int(limit) if limit.isdecimal() else None

    def _read_or_none(self, read: Callable[[Any], Mapping[str, str]], *reasons: str) -> Mapping[str, str] | None:
        """Gives None in place of an error with one of these reasons."""
        try:
            found: Mapping[str, str] = self._call(read)
        except RuleError as error:
            if error.reason in reasons:
                return None
            raise
        return found


def _read_properties(client: Any) -> Mapping[str, str]:
    reply = client.rest.get(client.get_project().resource())
    if "<Project" not in reply.text:
        raise RuleError("the endpoint answers, but not as MaxCompute does. It usually ends with /api.", "bad_source")
    project = ElementTree.fromstring(reply.content)
    return {each.findtext("Name", ""): each.findtext("Value", "") for each in project.iterfind("Properties/Property")}


def _read_tenant(client: Any) -> Mapping[str, str]:
    tenant = client.rest.get(f"{client.endpoint}/tenants").json()
    return dict(tenant.get("Tenant", tenant).get("Parameters") or {})
