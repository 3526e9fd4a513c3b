"""A commented starter spec, each of whose rules has been run on the slice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from textwrap import indent

import yaml

from dq_core.errors import RuleError, UsageError
from dq_core.report.text import base_time_text, one_line
from dq_core.result import CheckResult, Result
from dq_core.sql.tables import TableFacts
from dq_core.suggest.rules import RuleData, Suggestion, suggestions
from dq_core.suggest.slices import Guess, guesses

# Runs a spec at the base time.
Runner = Callable[[Mapping[str, object]], Result]


def starter_spec(table: TableFacts, dataset: Mapping[str, object], base: datetime, run: Runner) -> str:
    """Returns the YAML of a starter spec for a table.

    `dataset` has the table's keys, and a filter only if the user gave one.
    """

    def checks(text: object, rules: Sequence[RuleData]) -> Sequence[CheckResult]:
        keys = dict(dataset, filter=text) if text else dataset
        result = run({"datasets": keys, "rules": rules})
        if result.checks[0].status == "error":
            raise RuleError(result.checks[0].message)
        return result.checks

    guessed = [] if "filter" in dataset else guesses(table)
    # None stands for the user's own filter, or for no filter.
    options: Sequence[Guess | None] = guessed if guessed else [None]
    texts = [option.filter if option else dataset.get("filter") for option in options]
    chosen = next((at for at, text in enumerate(texts) if checks(text, ["row_count > 0"])[0].status == "pass"), None)
    if chosen is None:
        tried = " or ".join(str(text) for text in texts if text) or "no filter"
        raise UsageError(f"{table.name} has no rows at this base time with {tried}. Give another --at, or a --filter.")
    guess, text = options[chosen], texts[chosen]

    def profile(rules: Mapping[object, RuleData]) -> dict[object, CheckResult]:
        return dict(zip(rules, checks(text, list(rules.values())), strict=True))

    found = list(suggestions(table, guess, "$" in str(text), base, profile))
    tried_out = checks(text, [each.rule for each in found])
    sound = [
        each
        for each, check in zip(found, tried_out, strict=True)
        if check.status == "pass" or check.reason == "no_baseline"
    ]
    return "\n".join(_lines(table, dataset, text, guess, base, sound))


def _lines(
    table: TableFacts,
    dataset: Mapping[str, object],
    text: object,
    guess: Guess | None,
    base: datetime,
    sound: list[Suggestion],
) -> Iterator[str]:
    yield one_line(f"# Suggested from {table.name} at the base time {base_time_text(base)}.")
    yield "# Each rule held then. Read them: one slice cannot tell what is a law and what is chance."
    yield "# To see the rows behind a failure, give its rule `collectFailedRows: true`."
    yield "datasets:"
    yield _yaml([{key: value for key, value in dataset.items() if key != "filter"}], 2)
    if guess:
        yield one_line(f"    # The day before the base time. {guess.why}.")
    if text:
        yield _yaml({"filter": text}, 4)
    else:
        yield "    # No column seems to date the rows, so every run checks all of them."
    yield "\nrules:"
    for each in sound:
        yield one_line(f"  # {each.why}")
        yield _yaml([each.rule], 2)


class _Dumper(yaml.SafeDumper):
    """A YAML dumper that keeps a list of plain values on one line."""

    def represent_list(self, data: Sequence[object]) -> yaml.Node:  # type: ignore[override]
        inner = bool(self.object_keeper[1:]) and all(isinstance(item, str) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=inner)


_Dumper.add_representer(list, _Dumper.represent_list)


def _yaml(value: object, depth: int) -> str:
    text = yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=10_000)
    return indent(text.rstrip(), " " * depth)
