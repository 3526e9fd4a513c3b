"""Chooses a table's slice, proposes rules from its past, and keeps those that would have been quiet."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

from dq_core.compile.checks import BoundCheck
from dq_core.engines.base import Settings, Source
from dq_core.errors import RuleError, SpecError, UsageError
from dq_core.execute.rounds import Rounds
from dq_core.execute.sessions import Sessions
from dq_core.metrics.measures import Cells
from dq_core.spec.model import SourceName
from dq_core.sql.tables import TableName
from dq_core.suggest import completeness, hours, tables, values
from dq_core.suggest.past import PastSlices, SliceQuery
from dq_core.suggest.profile import Profile, profile_of
from dq_core.suggest.slices import Guess, guesses
from dq_core.suggest.suggestion import Suggestion
from dq_core.suggest.writing import spec_text

# In the order of the spec.
_PROPOSERS = (
    tables.schema,
    tables.key,
    tables.references,
    completeness.expected_segments,
    hours.arrival,
    completeness.missing_values,
    completeness.filled_segments,
    values.texts,
    values.ranges,
)


def starter_spec(
    table: TableName, dataset: Mapping[str, object], sources: Mapping[SourceName, Source], settings: Settings, days: int
) -> str:
    """Returns the YAML of a spec. `dataset` has the table's keys, and a filter only if the user gave one."""
    sessions = Sessions(sources, settings)
    [session] = sessions
    with ExitStack() as cleanup:
        cleanup.callback(sessions.close)
        cleanup.callback(session.stop)
        rounds = Rounds(sessions, settings.checkpoint.results, defer=False)
        guessed = [] if "filter" in dataset else guesses(session.describe(table))
        past, guess = _past_with_rows(dataset, guessed, settings.base, sessions, rounds)
        profile = profile_of(past, days)
        proposed = [each for propose in _PROPOSERS for each in propose(profile)]
        odd = {day.base for day in profile.days if day.is_odd}
        quiet = [each for each in _tried(profile, proposed) if odd.issuperset(each.fired or ())]
        # However often it would have fired, no spec goes without it.
        volume = _tried(profile, list(tables.volume(profile)))
    return spec_text(profile, {**dataset, **({"filter": guess.filter} if guess else {})}, guess, [*volume, *quiet])


def _past_with_rows(
    dataset: Mapping[str, object], guessed: Sequence[Guess], base: datetime, sessions: Sessions, rounds: Rounds
) -> tuple[PastSlices, Guess | None]:
    """Finds the first guessed filter that selects any rows. With no guess, it is the user's own filter, or none."""
    options: Sequence[Guess | None] = guessed or [None]
    for guess in options:
        past = PastSlices({**dataset, "filter": guess.filter} if guess else dataset, base, sessions, rounds)
        rows = past.subject.count()
        if rows.evaluate(past.measure({(): SliceQuery([rows])})[()][0][()]):
            return past, guess
    tried = " or ".join(each.filter for each in guessed) or dataset.get("filter") or "no filter"
    raise UsageError(
        f"{past.latest.table} has no rows at this base time with {tried}. Give another --at, or a --filter."
    )


def _tried(profile: Profile, proposed: Sequence[Suggestion]) -> list[Suggestion]:
    """Returns the suggestions that the engine can run, each with the days on which it would have failed."""
    compiled = list(_compiled(profile.past, proposed))
    wanted = [check for each, checks in compiled if each.fired is None and each.can_be_tried for check in checks]
    cells = {day.base: day.cells for day in profile.days}
    known = profile.days[-1].cells.keys()
    if unknown := [check.value for check in wanted if not known >= set(check.value.measures())]:
        requests: dict[Hashable, SliceQuery] = {(): SliceQuery([profile.past.subject.count(), *unknown])}
        measured = zip(profile.past.slices, profile.past.measure(requests)[()], strict=True)
        # A slice that has been emptied meanwhile tells nothing.
        cells = {base: {**cells[base], **groups[()]} for base, groups in measured if base in cells and groups}
    tried = []
    for each, checks in compiled:
        if each.fired is None and each.can_be_tried:
            each = replace(each, fired=[base for base in cells if any(_fails(check, cells[base]) for check in checks)])
        tried.append(each)
    return tried


def _compiled(past: PastSlices, proposed: Sequence[Suggestion]) -> Iterator[tuple[Suggestion, list[BoundCheck]]]:
    for each in proposed:
        try:
            yield each, past.compiled(each.rule)
        except (RuleError, SpecError):
            # As for a name that a spec cannot spell, or a parent table that this account cannot read.
            continue


def _fails(check: BoundCheck, cells: Cells) -> bool:
    value = check.value.evaluate(cells)
    return value is None or check.check.rule.thresholds.status(value) == "fail"
