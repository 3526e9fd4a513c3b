"""What can be told without running anything: a spec's mistakes, and the statements that it would send."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from dq_core.compile.compiler import BoundCheck, Compiler
from dq_core.compile.reader import Memory
from dq_core.engines.base import Session, Statement
from dq_core.errors import Problem, Problems, RuleError, or_error
from dq_core.execute.measuring import statement_for
from dq_core.plan.plan import plan
from dq_core.spec.model import SourceName, Spec
from dq_core.sql.catalog import Catalog, NoSchema
from dq_core.sql.dialect import Dialect


@dataclass(frozen=True)
class Built:
    bound_checks: list[BoundCheck]
    # Of rules that could not be evaluated.
    errors: list[Problem]
    warnings: list[Problem]


@dataclass(frozen=True)
class Planned:
    sql: str
    source: str | None
    # What the engine expects to bill for.
    bytes: int | None = None
    error: str | None = None


def build_all(spec: Spec, bases: Sequence[datetime], builder: Compiler) -> Built:
    """Raises SpecError with every mistake at once."""
    problems = Problems()
    bound_checks, errors = [], []
    for base in bases:
        for check in spec.checks:
            with problems.at(check.rule.place.location):
                bound_check = or_error(builder.build, check, base)
                if isinstance(bound_check, BoundCheck):
                    bound_checks.append(bound_check)
                else:
                    errors.append(Problem(check.rule.place.location, str(bound_check)))
    problems.raise_any()
    warnings = [*spec.warnings, *(note for bound_check in bound_checks for note in bound_check.notes)]
    return Built(bound_checks, list(dict.fromkeys(errors)), list(dict.fromkeys(warnings)))


def unconnected(dialects: Mapping[SourceName, Dialect]) -> dict[SourceName, Catalog]:
    return {name: NoSchema(dialect) for name, dialect in dialects.items()}


def dry_run(
    spec: Spec,
    bases: Sequence[datetime],
    dialects: Mapping[SourceName, Dialect],
    variables: Mapping[str, str],
    memory: Memory,
    *,
    refuse_edges: bool = True,
) -> Built:
    """Renders every filter before any connection is made."""
    return build_all(spec, bases, Compiler(unconnected(dialects).__getitem__, variables, False, refuse_edges, memory))


def planned(bound_checks: Sequence[BoundCheck]) -> list[Planned]:
    found = []
    for work in (work for lane in plan(bound_checks) for work in lane.work):
        statement = or_error(statement_for, work)
        session = work.source if isinstance(work.source, Session) else None
        estimate = session.estimate([statement])[0] if session and isinstance(statement, Statement) else None
        error = next((str(each) for each in (statement, estimate) if isinstance(each, RuleError)), None)
        sql = statement.sql if isinstance(statement, Statement) else ""
        found.append(
            Planned(sql, session.identity if session else None, estimate if isinstance(estimate, int) else None, error)
        )
    return found
