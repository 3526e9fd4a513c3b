"""The state of a run between its rounds: which jobs it has submitted. It is plain JSON."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass
class Job:
    # The identity of its source.
    source: str
    # Sent with the submission, so that sending it twice starts one job.
    token: str
    attempt: int
    # In Unix seconds.
    deadline: float
    instance: str | None = None
    estimated_bytes: int = 0


@dataclass
class Checkpoint:
    """A run is resumed by running it again with its checkpoint: a statement that is listed is not submitted again."""

    jobs: dict[str, Job] = field(default_factory=dict)
    attempt: int = 1
    # By rule and round, the earlier base times that are being measured.
    baselines: dict[str, list[int]] = field(default_factory=dict)
    on_change: Callable[[dict[str, Any]], None] | None = None

    @classmethod
    def from_json(cls, state: dict[str, Any] | None, attempt: int) -> "Checkpoint":
        jobs = {key: Job(**job) for key, job in (state or {}).get("jobs", {}).items()}
        return cls(jobs, attempt, (state or {}).get("baselines") or {})

    def to_json(self) -> dict[str, Any]:
        return {"jobs": {key: asdict(job) for key, job in self.jobs.items()}, "baselines": self.baselines}

    def record(self, key: str, job: Job) -> None:
        self.jobs[key] = job
        if self.on_change:
            self.on_change(self.to_json())


class Waiting(BaseException):
    """Jobs are running, and the caller has asked to do the waiting itself."""

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = jobs
