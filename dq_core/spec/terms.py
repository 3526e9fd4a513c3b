"""Resolves the metrics that an assertion names, and checks them against the rule's other keys."""

from collections.abc import Iterable, Sequence

from dq_core.errors import Mistake, Problems, excerpt, suggestion
from dq_core.metrics.catalog import METRIC_ALIASES, METRICS
from dq_core.metrics.options import Options
from dq_core.metrics.units import Unit
from dq_core.spec.assertion import Assertion, MetricCall
from dq_core.spec.document import Place
from dq_core.spec.keys import CustomMetricKeys, RuleKeys
from dq_core.spec.model import Dataset, Term
from dq_core.spec.shape import key_names, read_keys, unknown_key


class UnknownDataset(Mistake):
    """An assertion names a dataset that the spec does not have."""


def custom_key(call: MetricCall, keys: RuleKeys) -> str | None:
    """The rule's key that defines this metric as custom SQL, if it has one."""
    wanted = f"{call.dataset}.{call.name}" if call.dataset else call.name
    return next((key for key in keys.model_extra or () if key.lower() == wanted.lower()), None)


def refuse_unknown_keys(calls: Sequence[MetricCall], keys: RuleKeys, place: Place) -> None:
    """Refuses each extra key of a rule, unless it defines a custom metric that the assertion uses."""
    problems = Problems()
    used = {custom_key(call, keys) for call in calls}
    for key, value in (keys.model_extra or {}).items():
        if key not in used:
            is_metric = isinstance(value, dict) and "query" in value
            message = f'the assertion does not use the metric "{excerpt(key)}".' if is_metric else None
            problems.add((place / key).location, message or unknown_key(key, key_names(RuleKeys)))
    problems.raise_any()


def read_terms(assertion: Assertion, keys: RuleKeys, place: Place, datasets: Sequence[Dataset]) -> tuple[Term, ...]:
    """Looks up the assertion's metrics: two for a comparison, else one."""
    terms = tuple(_term(call, keys, place, datasets) for call in assertion.calls)
    rows = [term.metric == "rows" and not term.query for term in terms]
    if any(rows) and not (all(rows) and assertion.comparison and terms[1].dataset):
        raise Mistake("`rows` is compared with another dataset's rows, as in diff(rows, other.rows).")
    if not assertion.comparison and terms[0].dataset:
        raise Mistake("a dataset's name goes before a metric only inside diff(...) or diff_percent(...).")
    if assertion.comparison and any(call.group_by for call in assertion.calls):
        raise Mistake("a comparison cannot be grouped.")
    if assertion.comparison and terms[0] == terms[1]:
        raise Mistake("both sides are the same. Put the reference dataset's name before the second: other.row_count.")
    _check_options(terms, keys)
    return terms


def measured_unit(terms: Sequence[Term], comparison: str | None) -> Unit:
    if comparison == "diff_percent":
        return Unit.RATIO
    first = terms[0]
    if first.query:
        return Unit.NUMBER
    if first.metric == "rows":
        return Unit.COUNT
    return METRICS[first.metric].unit


def _term(call: MetricCall, keys: RuleKeys, place: Place, datasets: Sequence[Dataset]) -> Term:
    dataset = _reference(call.dataset, datasets) if call.dataset else None
    if key := custom_key(call, keys):
        if call.columns or call.group_by:
            raise Mistake(f"the custom metric {call.name} takes no columns or groups. Write them in its query.")
        query = read_keys(CustomMetricKeys, place / key, (keys.model_extra or {})[key]).query
        return Term(call.name, query=query, dataset=dataset)
    name = METRIC_ALIASES.get(call.name.lower(), call.name.lower())
    if name == "rows" and not call.columns:
        return Term(name, dataset=dataset)
    if name not in METRICS:
        if name in ("diff", "diff_percent"):
            raise Mistake(f"{name} takes two metrics, as in {name}(row_count, other.row_count).")
        hint = (
            suggestion(name, METRICS) or f" A custom metric needs the key `{excerpt(call.name)}`, holding its `query`."
        )
        raise Mistake(f'unknown metric "{excerpt(call.name)}".{hint}')
    takes, count = METRICS[name].columns, len(call.columns)
    if not {"no column": count == 0, "one column": count == 1, "one or more columns": count > 0}[takes]:
        raise Mistake(f"{name} takes {takes}, but has {count}.")
    if keys.references and len(keys.references.fields or call.columns) != count:
        raise Mistake(f"`references.fields` must name as many columns as {name} has.")
    return Term(name, call.columns, dataset=dataset)


def _reference(name: str, datasets: Sequence[Dataset]) -> Dataset | None:
    """Finds the dataset with this name. Returns None for the primary one, which is the dataset being checked."""
    named = {dataset.name.lower(): dataset for dataset in datasets if dataset.name}
    if name.lower() not in named:
        raise UnknownDataset(f'no dataset has the name "{excerpt(name)}".{suggestion(name, named)}')
    dataset = named[name.lower()]
    if not any(other.primary for other in datasets):
        raise Mistake("to compare datasets, mark the one to be checked with `primary: true`.")
    if len(dataset.tables) > 1:
        raise Mistake(f'the dataset "{name}" has several tables, so a comparison cannot tell which is meant.')
    return None if dataset.primary else dataset


def _check_options(terms: Sequence[Term], keys: RuleKeys) -> None:
    """Refuses a rule that lacks a key that its metric needs, or has one that no metric reads.

    An unread key would be ignored in silence, and the rule would check less than it seems to.
    """
    read: set[str] = set()
    for term in terms:
        metric = None if term.query else METRICS.get(term.metric)
        needs: Iterable[str] = ()
        if metric:
            needs = metric.needs
            read.update(metric.takes)
        elif not term.query:
            # `rows` is the only term that is neither in the catalog nor custom SQL.
            needs = ("diff",)
        read.update(needs)
        for option in needs:
            if getattr(keys, option) is None:
                raise Mistake(f"{term.metric} needs the key `{option}` beside its assertion.")
    for option, field in Options.model_fields.items():
        if getattr(keys, option) is not None and option not in read:
            raise Mistake(f"{terms[0].metric} does not use the key `{field.alias}`.")
