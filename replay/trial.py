"""Turns a trial's replies into its row in `trials`.

A failure counts against a contender only where the original answered. A target that cannot be reached gets no
verdict at all, since that trial is sent again when the run is resumed.
"""

import dataclasses
from collections.abc import Sequence

from replay.verdicts import Compared, agrees
from tapbench.runs.runner import failure_result
from tapbench.runs.sender import Answer
from tapbench.runs.wording import format_answer
from tapbench.store.runs import Result


def judged(answers: Sequence[Answer], compared: Compared | None, *, has_reference: bool) -> Result:
    replies = [answer.reply for answer in answers if answer.reply and not answer.failure]
    result = failure_result(answers[-1]) if answers[-1].failure else Result()
    if result.status == "unreachable":
        return result
    if not has_reference:
        compared = Compared("no-reference")
    elif compared is None or result.status != "done":
        compared = Compared("error")
    return dataclasses.replace(
        result,
        answer="\n\n".join(filter(None, map(format_answer, replies))) if replies else None,
        verdict=compared.verdict,
        passed=agrees(compared.verdict),
        reason=compared.reason,
        n_tools=sum(len(reply.calls) for reply in replies) if replies else None,
        detail=compared.detail,
    )
