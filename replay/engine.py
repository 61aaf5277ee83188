"""What a replay's trial does. It needs only the stored run, so starting, resuming and adding a contender are alike."""

from replay import captures
from replay.captures import Unsendable
from replay.edits import outgoing
from replay.trial import judged
from replay.verdicts import compare_calls
from tapbench.runs.runner import Attempt, Kind
from tapbench.store.database import Db
from tapbench.store.runs import Result, Run


def kind_for(db: Db, run: Run) -> Kind:
    async def perform(attempt: Attempt) -> Result:
        try:
            return await _one_turn(attempt)
        except Unsendable as reason:
            return Result("skipped", reason=str(reason))

    return Kind(perform)


async def _one_turn(attempt: Attempt) -> Result:
    capture = captures.load(attempt.runner.db, attempt.task.source_exchange_id)
    request = outgoing(capture, attempt.contender)
    answer = await attempt.send(request.dialect, request.body, request.headers)
    reference, reply = capture.reference, answer.reply
    compared = compare_calls(reference.calls, reply.calls, capture.request.tools) if reference and reply else None
    return judged(attempt.answers, compared, has_reference=reference is not None)
