"""Turns an entry of `rules` into Rules: one, or several under `group by`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dq_core.errors import Mistake, Problem, SpecError, excerpt, located, suggestion
from dq_core.metrics.options import NO_OPTIONS, OPTION_NAMES, Options
from dq_core.metrics.units import Unit
from dq_core.spec.assertion import Anomaly, Assertion, Change, parse_assertion, tidy
from dq_core.spec.document import Place
from dq_core.spec.keys import RuleKeys
from dq_core.spec.model import SCHEMA_CHANGES, Dataset, Rule, Sampling, SchemaChange, Term
from dq_core.spec.shape import read_keys
from dq_core.spec.templates import Templates
from dq_core.spec.terms import measured_unit, read_terms, refuse_unknown_keys
from dq_core.spec.thresholds import Threshold, Thresholds, parse_threshold
from dq_core.sql.tables import unquote_name

_CLAUSES = {"pass": "passing", "warn": "warn", "fail": "fail"}
_NOT_INHERITED = ("assertion", "rule", "fields", "rules", "filter")


@dataclass(frozen=True)
class Context:
    """What a rule takes from its surroundings."""

    datasets: Sequence[Dataset]
    templates: Templates
    # From an enclosing `group by`.
    inherited: tuple[tuple[str, Any], ...] = ()
    filters: tuple[str, ...] = ()
    group_by: tuple[str, ...] = ()
    # A template may leave its thresholds to the rules that use it.
    needs_threshold: bool = True


def read_rules(place: Place, context: Context, data: object = None) -> Iterator[Rule]:
    """Yields the rules of one entry of `rules`. `data`, if given, is read in place of the entry's own value."""
    data = place.value if data is None else data
    data = {"assertion": data} if isinstance(data, str) else data
    if not isinstance(data, dict):
        raise SpecError([Problem(place.location, 'a rule is an assertion such as "row_count > 0", or keys with one.')])
    data = dict(context.inherited) | data
    keys = read_keys(RuleKeys, place, data)
    if not keys.enabled:
        return
    with located(place.location):
        given = [key for key in ("assertion", "rule", "templateId") if key in data]
        if len(given) != 1:
            refuse_unknown_keys((), keys, place)
            raise Mistake(
                f"a rule needs one of `assertion` and `templateId`, but has {' and '.join(given) or 'neither'}."
            )
    with located((place / given[0]).location):
        if keys.template_id:
            data, groups = context.templates.expand(keys, data)
            keys = read_keys(RuleKeys, place, data)
            context = replace(context, group_by=context.group_by + groups)
        elif keys.template_parameters:
            raise Mistake("`templateParameters` goes only with `templateId`.")
        text = tidy(keys.assertion or keys.rule or "")
        if keys.filter:
            context = replace(context, filters=(*context.filters, keys.filter))
        if text.lower() == "group by":
            yield from _grouped(keys, data, place, context)
        elif keys.fields or keys.rules:
            raise Mistake("`fields` goes only with a template or `group by`, and nested `rules` only with `group by`.")
        else:
            build = _schema_rule if text.lower() == "change for schema" else _metric_rule
            yield build(text, keys, place, context)


def is_turned_off(place: Place) -> bool:
    return isinstance(place.value, dict) and "enabled" in place.value and not read_keys(RuleKeys, place).enabled


def _grouped(keys: RuleKeys, data: dict[str, Any], place: Place, context: Context) -> Iterator[Rule]:
    """Yields the rules nested under `group by`. Each inherits the outer rule's keys."""
    refuse_unknown_keys((), keys, place)
    if not (keys.fields and keys.rules and "rules" in place.value):
        raise Mistake("`group by` needs `fields`, and the `rules` that each group must meet.")
    if context.group_by:
        raise Mistake("`group by` cannot be nested. List several `fields` instead.")
    inherited = tuple((key, value) for key, value in data.items() if key not in _NOT_INHERITED)
    inner = replace(context, inherited=inherited, group_by=tuple(map(unquote_name, keys.fields)))
    for nested in (place / "rules").items():
        yield from read_rules(nested, inner)


def _rule(text: str, keys: RuleKeys, place: Place, context: Context, terms: tuple[Term, ...]) -> Rule:
    """Builds a Rule with the fields that every kind of rule has."""
    label = f"{text} by {', '.join(context.group_by)}" if context.group_by else text
    clauses = tuple((key, clause) for key in _CLAUSES for clause, _ in _clauses(key, keys, place))
    assertion = ", ".join([label, *(f"{key} when {clause}" for key, clause in clauses)])
    excluded = tuple(map(unquote_name, keys.exclude_columns or ()))
    return Rule(
        place=place,
        name=keys.name or label,
        assertion=assertion,
        identity=keys.identity,
        blocking=keys.severity == "High",
        filters=context.filters,
        on_empty=keys.on_empty,
        sampling=Sampling(keys.collect_failed_rows, keys.failed_rows_query, keys.failed_rows_limit, excluded),
        terms=terms,
        parameters={name: ", ".join(values) for name, values in (keys.template_parameters or {}).items()},
        clauses=clauses,
    )


def _clauses(key: str, keys: RuleKeys, place: Place) -> Iterator[tuple[str, Place]]:
    """Yields each clause under the key `pass`, `warn` or `fail`, without its "when", and its place."""
    for index, clause in enumerate(getattr(keys, _CLAUSES[key]) or ()):
        where = place / key / index
        with located(where.location):
            text = re.sub(r"^when\b ?", "", tidy(clause), flags=re.IGNORECASE)
        yield text, where


def _metric_rule(text: str, keys: RuleKeys, place: Place, context: Context) -> Rule:
    assertion = parse_assertion(text)
    refuse_unknown_keys(assertion.calls, keys, place)
    terms = read_terms(assertion, keys, place, context.datasets)
    group_by = tuple(dict.fromkeys(context.group_by + assertion.calls[0].group_by))
    if group_by and (assertion.comparison or terms[0].query or terms[0].metric == "table_size"):
        raise Mistake("comparisons, custom SQL and table_size cannot be grouped.")
    measured = measured_unit(terms, assertion.comparison)
    unit = _judged_unit(assertion, measured)
    inline = parse_threshold(assertion.threshold, unit) if assertion.threshold else None
    thresholds = Thresholds(inline, *(tuple(_thresholds(key, keys, place, unit)) for key in _CLAUSES))
    if isinstance(assertion.over_time, Anomaly):
        if any(thresholds) or group_by:
            raise Mistake("anomaly detection finds its own band for one value, and takes no threshold or groups.")
    elif context.needs_threshold and not any(thresholds):
        raise Mistake(f'"{excerpt(text)}" has no threshold. Add one, such as "> 0", or a pass, warn or fail clause.')
    options = {name: value for name in OPTION_NAMES if (value := getattr(keys, name))}
    return replace(
        _rule(text, keys, place, context, terms),
        comparison=assertion.comparison,
        options=Options.model_construct(**options) if options else NO_OPTIONS,
        group_by=group_by,
        over_time=assertion.over_time,
        thresholds=thresholds,
        measured_unit=measured,
        unit=unit,
    )


def _judged_unit(assertion: Assertion, measured: Unit) -> Unit:
    """The unit of the value that thresholds are compared with."""
    if not isinstance(assertion.over_time, Change):
        return measured
    deviations = {baseline.kind == "var" for baseline in assertion.over_time.baselines}
    if len(deviations) > 1:
        raise Mistake("`var` counts standard deviations, so it cannot share a threshold with other baselines.")
    if True in deviations:
        return Unit.NUMBER
    return Unit.RATIO if assertion.over_time.percent else measured


def _thresholds(key: str, keys: RuleKeys, place: Place, unit: Unit) -> Iterator[Threshold]:
    for clause, where in _clauses(key, keys, place):
        with located(where.location, f"`{key}`: "):
            threshold = parse_threshold(clause, unit)
        yield threshold


def _schema_rule(text: str, keys: RuleKeys, place: Place, context: Context) -> Rule:
    refuse_unknown_keys((), keys, place)
    if context.filters or context.group_by or keys.passing or any(getattr(keys, key) for key in OPTION_NAMES):
        raise Mistake("`change for schema` takes only `warn` and `fail` clauses: no filter, groups or `pass`.")
    if context.needs_threshold and not (keys.warn or keys.fail):
        raise Mistake('`change for schema` needs a `warn` or `fail` clause, such as "when column delete".')
    change = SchemaChange(*(frozenset(_schema_changes(key, keys, place)) for key in ("warn", "fail")))
    return replace(_rule(text, keys, place, context, (Term("schema"),)), over_time=change)


def _schema_changes(key: str, keys: RuleKeys, place: Place) -> Iterator[str]:
    for clause, where in _clauses(key, keys, place):
        if clause.lower() in ("any changes", "any change"):
            yield from SCHEMA_CHANGES
        elif clause.lower() in SCHEMA_CHANGES:
            yield clause.lower()
        else:
            hint = suggestion(clause, ("any changes", *SCHEMA_CHANGES), cutoff=0)
            raise SpecError([Problem(where.location, f'unknown schema condition "{excerpt(clause)}".{hint}')])
