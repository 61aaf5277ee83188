"""Layer 2: does an answer end at an output limit, and whose limit is it?"""

from collections.abc import Iterator

from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import quote
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.quoting import outside_thinking
from tapbench.diagnose.registry import Fix, Symptom, rule
from tapbench.diagnose.remedies import MoreOutput, RaiseRequestLimit
from tapbench.diagnose.room import limit_field, more_room_for_reply
from tapbench.diagnose.tokens import estimate
from tapbench.output.text import counted
from tapbench.wire.model import Request

_FEW_TOKENS = 64
"""Clients cut a health check, a label or a title this short on purpose."""


@rule(
    "answer-cut",
    2,
    "warning",
    unless=("repetition-loop", "budget-exhausted", "context-overflow", "unparsed-tool-call"),
    needs=Feature.TURN,
    expected="The answer is finished before any limit on output.",
)
def answer_cut(seen: Observation, request: Request) -> Iterator[Symptom]:
    """An answer ends at an output limit of more than 64 tokens. The finding says whose limit it is."""
    reply, limit = seen.reply, request.max_output_tokens
    written = reply.usage.completion_tokens
    # Some servers call a cut reply "completed".
    is_cut = reply.stop == "length" or (reply.finish_reason == "completed" and limit and written == limit)
    if not (seen.answered and is_cut) or reply.calls or not (answer := outside_thinking(reply.content)):
        return
    if 0 < (limit or 0) <= _FEW_TOKENS or (written or limit or estimate(answer)) <= _FEW_TOKENS:
        return
    cause, whose, fix = _whose_limit(seen, request)
    after = f" after {counted(written, 'token')}" if written else ""
    yield Symptom(f"The answer was cut off{after}, at {quote(answer[-60:])}. {whose}", fix, cause)


def _whose_limit(seen: Observation, request: Request) -> tuple[str, str, Fix]:
    limit, written, field = request.max_output_tokens, seen.reply.usage.completion_tokens, limit_field(request)
    fix = more_room_for_reply(seen, request)
    if not limit:
        return "server", "The request sets no limit, so the limit is the server's.", fix
    if written and written > 1.5 * limit and not seen.server.hosted:
        return (
            "server",
            f"The server ignored the request's {field} of {limit:,}, and used its own.",
            MoreOutput(written),
        )
    if isinstance(fix[0], RaiseRequestLimit):
        return "request", f"The limit is the request's own: {field} is {limit:,}.", fix
    return "server", f"The request's {field} allows {limit:,}, so the limit is the server's.", fix
