"""The JSON that an ablation stores. The names of these fields are a stored format."""

from dataclasses import dataclass
from typing import TypedDict

from replay.ablate.behaviour import Behaviour
from replay.ablate.minimise import Ending
from replay.ablate.parts import PartKind, RemovablePart
from tapbench.servers.base import Snapshot
from tapbench.store.runs import Result, typed

KIND = "ablate"


@dataclass(frozen=True, slots=True)
class Kept(RemovablePart):
    undecided: bool
    """The server failed without it, so it may not be needed."""


@dataclass(frozen=True, slots=True)
class BestSoFar:
    ending: Ending = "unfinished"
    task: str | None = None
    confirmed: bool = False
    requests: int = 0
    kept: tuple[Kept, ...] = ()


@dataclass(frozen=True, slots=True)
class AblationSettings:
    exchange_id: int | None
    behaviour: Behaviour
    max_requests: int
    parts: dict[PartKind, int]
    outcome: BestSoFar = BestSoFar()
    scrubbed: bool = False
    """The request is scrubbed before it is split and sent."""
    server: Snapshot | None = None
    """How the server described itself, if a finding is looked for."""


class CandidateSpec(TypedDict):
    parts: tuple[int, ...]


class SampleDetail(TypedDict):
    seen: bool


def was_seen(result: Result) -> bool | None:
    """Return whether a sample showed the behaviour, or None if it is no evidence."""
    return typed(result.detail, SampleDetail)["seen"] if result.detail else None
