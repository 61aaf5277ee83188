"""Says from a fault's samples whether it is fixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tapbench.diagnose.judge import Diagnosis
from tapbench.diagnose.observation import Observation
from tapbench.output.text import counted, with_full_stop
from tapbench.store import runs
from tapbench.store.runs import Result
from tapbench.verify.stored import AnswerDetail, FaultSpec, Noted

Verdict: TypeAlias = Literal["fixed", "still-there", "unclear"]

_MOST_WITHOUT_EVIDENCE = 6


@dataclass(frozen=True, slots=True)
class Sample:
    """One answer to one request."""

    came: bool | None
    """Whether the fault came. None if the answer is no evidence either way."""
    why: str | None = None
    """Why it is no evidence."""
    findings: tuple[Noted, ...] = ()
    other_model: str | None = None
    diagnoses: tuple[Diagnosis, ...] = ()
    """The findings with their remedies. They are not stored, so a sample from before a resume has none."""
    observation: Observation | None = None
    """What the diagnoses were made from. It is not stored either."""

    @property
    def new(self) -> list[Noted]:
        return [finding for finding in self.findings if finding.is_new]


@dataclass(frozen=True, slots=True)
class Conclusion:
    result: Verdict
    why: str
    samples: tuple[Sample, ...]


def stored_sample(result: Result) -> Sample:
    detail = runs.typed(result.detail, AnswerDetail) if result.detail else AnswerDetail(None)
    return Sample(detail.seen, result.reason or result.error, detail.findings, detail.other_model)


def is_decided(fault: FaultSpec, samples: Sequence[Sample]) -> bool:
    """Return whether more samples would be wasted."""
    came = [sample.came for sample in samples]
    hopeless = came.count(None) >= _MOST_WITHOUT_EVIDENCE + came.count(False)
    return True in came or came.count(False) >= fault.needed or hopeless


def conclude(fault: FaultSpec, samples: Sequence[Sample]) -> Conclusion:
    came = [sample.came for sample in samples]
    clean = came.count(False)
    reason = next((sample.why for sample in reversed(samples) if sample.came is None and sample.why), None)
    result: Verdict = "unclear"
    if fault.not_sent:
        why = fault.not_sent
    elif True in came:
        result, why = "still-there", f"It came again, on try {came.index(True) + 1}."
    elif clean >= fault.needed:
        result, why = "fixed", f"It did not come in {counted(clean, 'answer')} that could have shown it."
    else:
        why = with_full_stop(reason) if reason else "The run ended, or reached --max-requests, before it was decided."
        if clean:
            why = f"It did not come in {counted(clean, 'answer')}, but it takes {fault.needed} to tell. {why}"
    return Conclusion(result, why, tuple(samples))
