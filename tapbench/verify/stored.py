"""The JSON that a run of `verify` stores. The names of these fields are a stored format."""

from dataclasses import dataclass

from tapbench.diagnose.observation import Severity
from tapbench.store import runs
from tapbench.store.database import Db
from tapbench.store.runs import Task

KIND = "verify"
FAULT_UNIT, HEALTHY_UNIT, TRY_UNIT = "fault-", "healthy-", "try-"


@dataclass(frozen=True, slots=True)
class VerifySettings:
    max_requests: int
    max_tries: int = 0
    """How many fixes may be tried for each fault."""


@dataclass(frozen=True, slots=True)
class FaultSpec:
    id: int
    code: str
    cause: str
    client: str
    upstream: str
    needed: int
    """How many clean answers show that it is fixed."""
    is_own_upstream: bool
    not_sent: str | None = None
    """Why none of its requests is sent."""


@dataclass(frozen=True, slots=True)
class RequestSpec:
    """The spec of a task. Recorded text is kept here, not in the run's settings, so that it goes with its source."""

    contender: str
    fault: FaultSpec | None = None
    """None for a healthy request."""


@dataclass(frozen=True, slots=True)
class Noted:
    """A finding of an answer."""

    code: str
    cause: str
    severity: Severity
    evidence: str
    fix: str
    is_new: bool
    """Neither the recorded exchange nor an open or dismissed fault has it."""


@dataclass(frozen=True, slots=True)
class AnswerDetail:
    seen: bool | None
    """Whether the fault came. None if the answer is no evidence either way; the trial's `reason` says why."""
    findings: tuple[Noted, ...] = ()
    other_model: str | None = None
    """Says so, if another model answered than when the request was recorded."""


@dataclass(frozen=True, slots=True)
class Case:
    """A fault, with a task for each of its requests."""

    fault: FaultSpec
    contender: str
    tasks: tuple[Task, ...]


def cases_of(db: Db, run_id: int) -> list[Case]:
    cases = []
    for tasks in _units(db, run_id, FAULT_UNIT):
        spec = runs.typed(tasks[0].spec, RequestSpec)
        if spec.fault:
            cases.append(Case(spec.fault, spec.contender, tuple(tasks)))
    return cases


def healthy_tasks_of(db: Db, run_id: int) -> list[Task]:
    return [task for tasks in _units(db, run_id, HEALTHY_UNIT) for task in tasks]


def _units(db: Db, run_id: int, prefix: str) -> list[list[Task]]:
    return [runs.tasks_of(db, run_id, unit) for unit in runs.units(db, run_id) if unit.startswith(prefix)]
