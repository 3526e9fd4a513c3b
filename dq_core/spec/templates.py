"""Finds a rule's template, and writes the rule out in full."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from dq_core.errors import Mistake, Problem, SpecError, excerpt, suggestion
from dq_core.filters.variables import variable_names
from dq_core.spec.document import Place, read_file
from dq_core.spec.keys import RuleKeys
from dq_core.spec.system_templates import SYSTEM_TEMPLATES
from dq_core.sql.tables import unquote_name

SPEC_SUFFIXES = (".yaml", ".yml", ".json")
_CATALOGUE_KEYS = ("id", "identity", "catalog")
_FIELDS = re.compile(r"\$\{ *fields? *\}")
# DataWorks gives these no threshold, and means that no value may be invalid.
_FORMAT_TEMPLATES = "system:field:pattern_match"
_SYSTEM = {name.lower(): template for name, template in SYSTEM_TEMPLATES.items()}


def is_template(place: Place) -> bool:
    """Whether a place holds a template, or a list of them, and not a spec."""
    first = (place.items() or [place])[0].value
    return isinstance(first, dict) and "assertion" in first and ("id" in first or not isinstance(place.value, list))


def template_body(place: Place) -> dict[str, Any]:
    """The keys that a template gives to a rule: all but those that identify it."""
    return {key: value for key, value in place.value.items() if key not in _CATALOGUE_KEYS}


def _read(file: Path) -> Place:
    """Reads a template file. It is cached until it changes, since a folder of specs shares its templates."""
    return _read_version(file, (file.stat().st_mtime_ns, file.stat().st_size) if file.exists() else None)


@lru_cache(maxsize=512)
def _read_version(file: Path, _version: object) -> Place:
    return read_file(file, str(file))


class Templates:
    """The SYSTEM templates, the files that a spec names, and those in a `templates` folder beside it."""

    def __init__(self, folder: Path, named: Sequence[str] = ()) -> None:
        default = [folder / "templates"] if (folder / "templates").is_dir() else []
        self._paths = [folder / name for name in named] or default

    @cached_property
    def _own(self) -> dict[str, dict[str, Any]]:
        """The user's own templates, by id."""
        found: dict[str, dict[str, Any]] = {}
        for path in self._paths:
            files = [path]
            if path.is_dir():
                files = sorted(file for file in path.rglob("*") if file.suffix in SPEC_SUFFIXES)
            for place in (item for file in files for item in _read(file).items()):
                name = is_template(place) and (place.value.get("id") or place.value.get("identity"))
                if not isinstance(name, str):
                    raise SpecError([Problem(place.location, "a template needs an `id` and an `assertion`.")])
                if name in found:
                    raise SpecError([Problem(place.location, f'a second template has the id "{excerpt(name)}".')])
                found[name] = template_body(place)
        return found

    def find(self, name: str) -> dict[str, Any]:
        if name.lower() in _SYSTEM:
            return _SYSTEM[name.lower()]
        if name.lower() == "system:user_defined_sql":
            raise Mistake("write custom SQL as an assertion on a name of your own, with that name's `query` beside it.")
        if name.upper().startswith("SYSTEM:"):
            raise Mistake(f'unknown template "{excerpt(name, 90)}".{suggestion(name, SYSTEM_TEMPLATES, cutoff=0)}')
        if name not in self._own:
            hint = suggestion(name, [*self._own, *SYSTEM_TEMPLATES]) or " Put its file in `templates`, beside the spec."
            raise Mistake(f'unknown template "{excerpt(name, 90)}".{hint}')
        return self._own[name]

    def expand(self, keys: RuleKeys, rule: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
        """Merges a rule with its template. Returns the merged keys, and the columns that the template groups by."""
        assert keys.template_id
        template = dict(self.find(keys.template_id))
        parameters = keys.template_parameters or {}
        fields = [unquote_name(name) for name in keys.fields or parameters.get("fields", [])]
        grouped = template.pop("groupBy", None) is True
        takes_fields = grouped or bool(_FIELDS.search(str(template)))
        if takes_fields != bool(fields) and "fields" not in template:
            needs = "takes no `fields`" if fields else "names no field. Add `fields: [column]`"
            raise Mistake(f"the rule with the template {keys.template_id} {needs}.")

        def parameter(match: re.Match[str]) -> str:
            if match[1] in ("field", "fields"):
                return ", ".join(
                    name if re.fullmatch(r"\w+", name) else f"`{name.replace('`', '``')}`" for name in fields
                )
            if match[1] not in parameters:
                raise Mistake(f"the template {keys.template_id} needs `templateParameters.{match[1]}`.")
            return ", ".join(parameters[match[1]])

        template["assertion"] = re.sub(r"\$\{ *(\w+) *\}", parameter, str(template["assertion"]))
        own = {key: value for key, value in rule.items() if key not in ("templateId", "fields")}
        for name in variable_names(str([template, own])):
            if len(parameters.get(name, ())) > 1:
                raise Mistake(f"`templateParameters.{name}` is a list, but in SQL or a value ${{{name}}} is one value.")
        if "filter" in template and "filter" in own:
            raise Mistake(f"the template {keys.template_id} has its own `filter`, which the rule's would replace.")
        if keys.template_id.lower().startswith(_FORMAT_TEMPLATES) and not own.keys() & {"pass", "warn", "fail"}:
            template["pass"] = "when = 0"
        return _with_fields(template, fields) | own, tuple(fields) if grouped else ()


def _with_fields(value: Any, fields: list[str]) -> Any:
    """Replaces ${fields} in a template's values. The names go into SQL unquoted, so they must be plain."""
    if isinstance(value, dict):
        return {key: _with_fields(item, fields) for key, item in value.items()}
    if not (isinstance(value, str) and _FIELDS.search(value)):
        return value
    for name in fields:
        if not re.fullmatch(r"[^\W\d]\w*", name):
            raise Mistake(f'"{excerpt(name)}" cannot go into a template\'s SQL: it is not a plain name.')
    return _FIELDS.sub(", ".join(fields), value)
