"""How much room a request needs, and which limit ended a reply: the request's, the server's, or the context."""

from tapbench.diagnose import remedies
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.server_errors import failure_of
from tapbench.diagnose.tokens import context_of, estimate, estimate_request, message_text
from tapbench.wire.calls import broken_arguments
from tapbench.wire.model import Reply, Request

ESTIMATE_MARGIN = 1.15
REPLY_TOKENS = 512
"""The room for a reply that a context must have beyond its prompt."""
NEARLY_FULL = 0.8
"""A text that is estimated at this share of the context may well fill it."""
_COUNTING_STEP = 64
"""Some servers round a count of reasoning tokens down to a multiple of this."""
_LIMIT_FIELDS = ("max_completion_tokens", "max_output_tokens", "max_tokens", "n_predict")


def tokens_needed(seen: Observation, request: Request) -> int | None:
    """Return the tokens that a prompt and its reply need, and no fewer than the context that proved too small.

    With no figure from the server there is none, since an estimate alone could be below the context that it has.
    """
    failure, context = failure_of(seen), context_of(seen)
    counted = failure.prompt_tokens if failure else seen.reply.usage.prompt_tokens
    if not (counted or context):
        return None
    prompt = counted or round(ESTIMATE_MARGIN * estimate_request(request))
    limit = request.max_output_tokens or 0
    # A server that refuses a prompt which fits has set the request's whole output limit aside.
    keeps_limit_free = failure and context and prompt < context
    return max(prompt + (limit if keeps_limit_free else min(limit or REPLY_TOKENS, REPLY_TOKENS)), context or 0)


def limit_field(request: Request) -> str:
    return next((name for name in _LIMIT_FIELDS if request.settings.get(name)), "num_predict")


def filled_context(seen: Observation) -> str | None:
    """Return the evidence that the context filled while the reply was written, if the server's figures show it."""
    reply, context = seen.reply, context_of(seen)
    prompt, written = reply.usage.prompt_tokens or 0, reply.usage.completion_tokens or 0
    if reply.finish_reason == "model_context_window_exceeded":
        return f"The reply stopped with {reply.finish_reason} after {prompt + written:,} tokens."
    # One server calls a cut reply "completed", so an exact fit needs no finish reason.
    if context and prompt and written and abs(prompt + written - context) <= (2 if _is_cut(reply) else 0):
        return f"{_stopped(prompt, written)}, which fill the context of {context:,}."
    return None


def seems_to_fill_context(seen: Observation, request: Request) -> str | None:
    """Return the evidence that a reply filled a context of unknown size: it was cut at a round total."""
    reply = seen.reply
    prompt, written = reply.usage.prompt_tokens or 0, reply.usage.completion_tokens or 0
    if context_of(seen) or not _is_cut(reply) or not (prompt and written) or _at_own_limit(seen, request):
        return None
    total = prompt + written
    # Some servers keep one token of the context free.
    is_usual_size = total >= 2047 and (total % 1024 in (0, 1023) or total % 1000 == 0) and written % 128 != 0
    if is_usual_size or (total >= 256 and total.bit_count() == 1):
        short = "short of any limit in the request"
        return f"{_stopped(prompt, written)}, {short}. Their sum, {total:,}, looks like a full context."
    return None


def ran_out_of_context(seen: Observation, request: Request) -> bool:
    return bool(filled_context(seen) or seems_to_fill_context(seen, request))


def more_room_for_reply(seen: Observation, request: Request) -> tuple[str | remedies.Remedy, ...]:
    """Return the fix for a reply that was cut off. A limit that was not reached is never the one to raise."""
    usage, context, limit = seen.reply.usage, context_of(seen), request.max_output_tokens
    written = usage.completion_tokens
    total = (usage.prompt_tokens or 0) + (written or 0)
    more_context = remedies.MoreContext(max(total, context or 0) or None)
    if ran_out_of_context(seen, request):
        return (more_context,)
    if limit and (_at_own_limit(seen, request) or (written and limit - written < _COUNTING_STEP)):
        return (remedies.RaiseRequestLimit(limit_field(request), limit),)
    if context and not written and estimate_request(request) + estimate(_output(seen)) >= NEARLY_FULL * context:
        return "The context seems to be full.", more_context
    if context or seen.server.hosted or (written and (written % 128 == 0 or written % 100 == 0)):
        return (remedies.MoreOutput(written),)
    if limit:
        unreached = "The request's own limit was not reached, so either the context is full or the server has a limit."
        return unreached, more_context, "Or raise the server's own limit on a reply."
    return remedies.MoreOutput(written), "If the context is full instead:", more_context


def _is_cut(reply: Reply) -> bool:
    """Tell whether a limit ended the reply."""
    # Some servers give the finish reason of a whole call to one that was cut.
    return reply.stop == "length" or any(map(broken_arguments, reply.calls[-1:]))


def _at_own_limit(seen: Observation, request: Request) -> bool:
    """Tell whether the reply is as long as the request allows. With no count, a token is a character at least."""
    limit, written = request.max_output_tokens, seen.reply.usage.completion_tokens
    if not limit:
        return False
    if written:
        return written >= limit - 1
    return not 0 < len(_output(seen)) < limit - REPLY_TOKENS


def _output(seen: Observation) -> str:
    return seen.reply.reasoning + message_text(seen.reply.as_message())


def _stopped(prompt: int, written: int) -> str:
    return f"The reply stopped after {prompt:,} prompt and {written:,} output tokens"
