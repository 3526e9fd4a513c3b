"""What a run found. Its JSON is what `dq run --format json` prints, and the XCom `result`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal

from dq_core.errors import RuleError
from dq_core.timevars.base import parse_zone, zone_name

Status = Literal["pass", "warn", "fail", "error"]
FailOn = Literal["fail", "warn", "never"]

# Bad data outranks an error: a retry cannot heal it.
SEVERITY_ORDER: tuple[Status, ...] = ("pass", "warn", "error", "fail")
# A base time that is ahead of the clock by more than this has not come yet.
CLOCK_SKEW_SECONDS = 60


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=SEVERITY_ORDER.index, default="pass")


@dataclass(frozen=True)
class Origin:
    """The task instance that made a run. A run from the command line or from Python has none of it."""

    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int = -1
    try_number: int = 1

    @property
    def task(self) -> "Origin":
        """The DAG, the task and the map index, which are the same in every run."""
        return Origin(self.dag_id, None, self.task_id, self.map_index)


@dataclass(frozen=True)
class Launch:
    """How a task's run came about, which decides whose results it replaces on the overview."""

    # A person triggered it.
    is_manual: bool = False
    # That person gave the base time as a date, to have that day checked again.
    is_recheck: bool = False
    # For a scheduled run: the Unix time at which it was due.
    due_at: float | None = None

    def replaces(self, result: "Result", later: int, *, was_manual: bool) -> bool:
        """Whether this run's result replaces that of a run on the same rows and day, whose base time is `later`.

        Pressing Trigger gives a run the present time, which must not outrank a rerun of the day's scheduled task.
        """
        return (self.is_recheck or was_manual) and later - result.base_time.timestamp() < result.holds_for


@dataclass(frozen=True)
class FailedRowsSample:
    """Some of the rows that broke a rule, with each value as text."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str | None]]
    # Excluded columns that the query gave, in lower case.
    left_out: Sequence[str] = ()


@dataclass(frozen=True)
class CheckResult:
    """The result of one rule on one table at one base time."""

    name: str
    table: str
    status: Status
    # Whether this rule can fail the task: false for `severity: Normal`, and while it is muted.
    blocking: bool
    # A decimal string; percentages are ratios.
    value: str | None
    reason: str | None
    message: str
    sql: str | None = None
    assertion: str = ""
    identity: str | None = None
    metric: str = ""
    columns: Sequence[str] = ()
    unit: str = "number"
    source: str = ""
    base_time: str = ""
    filter: str = ""
    # Where the rule is typed, as file:line.
    location: str = ""
    failed_rows_sql: str | None = None
    # By kind of rule: thresholds, baselines, band, groups, sides, schema changes.
    details: Mapping[str, Any] = field(default_factory=dict)
    # The same for this rule and table from run to run.
    key: str = ""
    # Before its time variables are filled in.
    table_in_spec: str = ""
    description: str = ""
    owner: str | None = None
    tags: Sequence[str] = ()
    # While a mute holds: its `until`, and its `reason` or None.
    muted: Mapping[str, str | None] | None = None
    # Never part of the JSON, which reaches logs and XCom.
    failed_rows: FailedRowsSample | None = field(default=None, repr=False)

    @property
    def weight(self) -> Status:
        """The status that this check gives the run. A check that does not block counts as a warning at most."""
        return self.status if self.blocking or self.status == "pass" else "warn"

    @property
    def rows_read(self) -> tuple[str, ...]:
        """A key that is equal for two checks of the same rows.

        Custom SQL or a `condition` may name an hour, which counts too.
        """
        return self.table, self.filter, *self.details.get("other_times", ())

    @property
    def holds_for(self) -> float:
        """The seconds after its base time for which the same rows would surely keep this status.

        Only freshness changes with the base time alone. An age of 1h under `< 3h` holds for two hours.
        """
        if "freshness(" not in self.metric:
            return math.inf
        bounds = self.details.get("bounds")
        # Not a number of groups, a change or a difference.
        is_an_age = self.metric.startswith("freshness(") and self.unit == "seconds" and "measured" not in self.details
        if not (is_an_age and bounds) or self.value is None:
            return 0
        ahead = (float(bound) - float(self.value) for bound in bounds)
        return min((seconds for seconds in ahead if seconds >= 0), default=math.inf)

    @property
    def title(self) -> str:
        """The check's name, with the rule's own filter. Two rules may differ in nothing else."""
        return str(self.details.get("title", self.name))

    def to_json(self) -> dict[str, Any]:
        values = vars(self) | {"columns": list(self.columns), "tags": list(self.tags)}
        del values["failed_rows"]
        return values


@dataclass(frozen=True)
class Result:
    """The results of all the checks of a run."""

    base_time: datetime
    checks: Sequence[CheckResult]
    spec: str = ""
    notes: Sequence[str] = ()
    # Every statement that was sent.
    statements: Sequence[str] = ()
    # What fails the task that made this run.
    fail_on: FailOn = "fail"

    @property
    def status(self) -> Status:
        return worst(check.weight for check in self.checks)

    def blockers(self, fail_on: FailOn | None = None) -> list[CheckResult]:
        """The checks that fail the task. `fail_on` defaults to the run's own."""
        fail_on = fail_on or self.fail_on
        blocking = {"fail": ("fail", "error"), "warn": ("fail", "error", "warn"), "never": ()}[fail_on]
        return [check for check in self.checks if check.blocking and check.status in blocking]

    @property
    def holds_for(self) -> float:
        """The seconds after its base time for which the same rows would surely get no worse a status."""
        if self.status in ("fail", "error"):
            return math.inf
        return min((check.holds_for for check in self.checks), default=math.inf)

    def may_heal(self, fail_on: FailOn | None = None) -> bool:
        """Whether trying again could clear everything that blocks."""
        return all(check.reason in RuleError.RETRYABLE for check in self.blockers(fail_on))

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "base_time": self.base_time.isoformat(),
            "timezone": zone_name(self.base_time),
            "spec": self.spec,
            "fail_on": self.fail_on,
            "checks": [check.to_json() for check in self.checks],
            "notes": list(self.notes),
            "statements": list(self.statements),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Result":
        known = {each.name for each in fields(CheckResult)}
        checks = [CheckResult(**{key: check[key] for key in known & check.keys()}) for check in data["checks"]]
        base = datetime.fromisoformat(data["base_time"]).astimezone(parse_zone(data["timezone"]))
        return cls(base, checks, data["spec"], data["notes"], data["statements"], data.get("fail_on", "fail"))

    @classmethod
    def merged(cls, results: Sequence["Result"]) -> "Result":
        """The results of several base times or specs as one, under the last one's base time."""
        return cls(
            results[-1].base_time,
            [check for result in results for check in result.checks],
            ", ".join(dict.fromkeys(result.spec for result in results)),
            list(dict.fromkeys(note for result in results for note in result.notes)),
            list(dict.fromkeys(sql for result in results for sql in result.statements)),
            results[-1].fail_on,
        )
