"""Turns a task's score into its row in `trials`. Only a contender that answered passes or fails."""

from dataclasses import replace

from tapbench.assess import findings_of
from tapbench.bench.scoring import Score
from tapbench.diagnose.judge import RULES
from tapbench.diagnose.observation import Observation
from tapbench.store.runs import Result
from tapbench.wire.exchange import Received
from tapbench.wire.model import Reply, Request


def lost_call(request: Request | None, received: Received, reply: Reply | None) -> str | None:
    """Say why a call that the model wrote did not arrive as a tool call. Return None if none was lost."""
    findings = findings_of(Observation(request, reply or Reply(), received.status, received.outcome))
    return next((RULES[each.code].lost_call for each in findings if RULES[each.code].lost_call), None)


def with_score(result: Result, score: Score, lost: str | None) -> Result:
    counted = replace(
        result,
        n_tools=score.n_tools,
        duplicate_calls=score.duplicate_calls,
        parse_ok=score.parse_ok and not lost,
        hit_cap=score.hit_cap,
    )
    if result.status != "done":
        return counted
    reason = f"{lost}; {score.reason}" if lost and not score.passed else score.reason
    return replace(counted, passed=score.passed, reason=reason)
