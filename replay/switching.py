"""Answers the question that a replay is run for: can I switch to this contender?

A yes needs the whole 95% interval to lie within a margin, since "no clear difference" may only mean little data.
"""

from dataclasses import dataclass
from typing import Literal

from tapbench.output.text import counted, percent
from tapbench.runs.stats import Comparison, Rate

_MARGIN = 0.1


@dataclass(frozen=True, slots=True)
class SwitchAnswer:
    answer: Literal["yes", "no", "unknown"]
    why: str


def can_switch(
    missing: int, agreement: Rate | None, call_agreement: Rate | None, against_baseline: Comparison | None
) -> SwitchAnswer:
    if missing:
        return SwitchAnswer("unknown", f"It has {counted(missing, 'trial')} still to run.")
    if agreement is None:
        return SwitchAnswer("unknown", "None of its replies could be compared with the original's.")
    if call_agreement is None:
        return SwitchAnswer("unknown", "Neither side made a call, and text is not judged. Rate the answers.")
    agrees = f"It agrees with the original in {agreement.successes:.0f} of {agreement.trials}"
    if against_baseline is None:
        if call_agreement.low >= 1 - _MARGIN:
            return SwitchAnswer("yes", f"{agrees}, and on at least {percent(call_agreement.low)} of the calls.")
        if agreement.value == 1:
            return SwitchAnswer("unknown", f"{agrees}, but these are too few. Replay more conversations.")
        return SwitchAnswer("unknown", f"{agrees}. A model disagrees with itself too, which a baseline measures.")
    if against_baseline.verdict == "worse":
        return SwitchAnswer("no", f"{agrees}, clearly less than the original model agrees with itself.")
    low = against_baseline.low
    if against_baseline.verdict != "too little data" and low is not None and low >= -_MARGIN:
        return SwitchAnswer("yes", f"{agrees}, and is at worst {_MARGIN * 100:.0f} points below the baseline.")
    return SwitchAnswer("unknown", f"{agrees}, but may yet be worse than the baseline. Replay more conversations.")
