"""What makes two measurements points of one series."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from dq_core.filters.variables import variable_names
from dq_core.spec.model import Check, SourceName
from dq_core.timevars.base import zone_name


@dataclass(frozen=True)
class Series:
    id: str
    # The rest is for people who list the store.
    source: str
    table_name: str
    metric: str
    filter: str
    timezone: str


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def series_of(
    check: Check, identities: Mapping[SourceName, str], variables: Mapping[str, str], base: datetime
) -> Series:
    """Stored ids depend on this definition. A key that is added must be left out wherever it is not used."""
    rule = check.rule
    definition = {
        "terms": [
            {
                "source": identities[dataset.source],
                "table": dataset.tables[0] if term.dataset else check.table,
                "filter": None if term.metric == "schema" else dataset.filter,
                "metric": term.query or term.metric,
                "columns": [column.lower() for column in term.columns],
            }
            for term, dataset in zip(rule.terms, check.datasets, strict=True)
        ],
        "comparison": rule.comparison,
        "filters": rule.filters,
        "group_by": [column.lower() for column in rule.group_by],
        # Whole, so that no key of a metric can be forgotten here.
        "options": rule.options.model_dump(mode="json", exclude_none=True) if rule.options.model_fields_set else {},
    }
    texts = [text for text in _texts(definition) if "$" in text]
    values = {**variables, **rule.parameters}
    used = {name: values[name] for text in texts for name in sorted(variable_names(text)) if name in values}
    # In another zone, the same filter at the same instant selects other rows.
    key = digest([definition, used, zone_name(base) if texts else None])
    filters = [text for text in (check.dataset.filter, *rule.filters) if text and rule.terms[0].metric != "schema"]
    told = " AND ".join(filters) + "".join(f" [{name}={value}]" for name, value in used.items())
    return Series(key, identities[check.dataset.source], check.table, rule.metric[:1000], told[:1000], zone_name(base))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
