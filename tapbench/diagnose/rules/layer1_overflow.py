"""Layer 1: why did the context run out? The output limit, the history's growth, or the context's own size."""

import re
from collections.abc import Iterator

from tapbench.diagnose import remedies, room
from tapbench.diagnose.chances import Feature
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import Fix, Symptom, Trait, rule
from tapbench.diagnose.server_errors import ServerFailure, failure_of
from tapbench.diagnose.tokens import SMALLEST_USUAL_CONTEXT, context_of, estimate, estimate_request, fixed_tokens
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import Request
from tapbench.wire.shapes import as_object

_LEAST_USEFUL_REPLY = 128
_COUNTS_THE_OUTPUT = re.compile(r"max_\w*tokens|output tokens|completion", re.IGNORECASE)


class AskForUsage(remedies.Remedy, frozen=True):
    def general_words(self) -> str:
        return (
            "Have the framework send stream_options.include_usage: without it a stream need not count tokens, "
            "and the framework cannot tell how full the context is."
        )


@rule(
    "context-overflow",
    1,
    "error",
    Trait.EXPLAINS_FAILURE,
    unless=("prompt-truncated", "repetition-loop"),
    needs=Feature.AS_LARGE,
    expected="The prompt and the reply fit in the context.",
)
def context_overflow(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The context ran out: the request was refused, the server cut the user's message to fit, or the context filled
    while generating."""
    failure, context = failure_of(seen), context_of(seen)
    holds = f", and the context holds {context:,}" if context else ""
    about = f"about {estimate_request(request):,.0f}"
    if failure and failure.meaning == "overflow":
        size = f"{failure.prompt_tokens:,}" if failure.prompt_tokens else about
        yield Symptom(
            f"{failure.summary}. The prompt takes {size} tokens{holds}.", _refusal_fix(seen, request, failure)
        )
    elif failure and _lost_the_user_message(seen, request, failure):
        needed = max(round(room.ESTIMATE_MARGIN * estimate_request(request)) + room.REPLY_TOKENS, context or 0)
        yield Symptom(
            f"{failure.summary}. The request has a user message, so the server dropped it when it cut the history to "
            f"fit. The prompt takes {about} tokens{holds}.",
            (remedies.MoreContext(needed), *_then("Or:", _compact_in_time(seen, request))),
            inferred=True,
        )
    elif seen.answered:
        yield from _overflow_in_a_reply(seen, request)


def _overflow_in_a_reply(seen: Observation, request: Request) -> Iterator[Symptom]:
    reply, context, limit = seen.reply, context_of(seen), request.max_output_tokens
    prompt, written = reply.usage.prompt_tokens or 0, reply.usage.completion_tokens or 0
    more = remedies.MoreContext(max(prompt + written, context or 0) or None)
    fix = more, *_then("Or:", _compact_in_time(seen, request))
    if context and prompt > context and not (written or reply.content or reply.reasoning or reply.calls):
        yield Symptom(f"The server wrote nothing for {prompt:,} prompt tokens. The context holds {context:,}.", fix)
    elif limit and limit <= written:
        return
    elif evidence := room.filled_context(seen):
        yield Symptom(evidence, fix)
    elif evidence := room.seems_to_fill_context(seen, request):
        yield Symptom(evidence, fix, inferred=True)


def _lost_the_user_message(seen: Observation, request: Request, failure: ServerFailure) -> bool:
    """Tell whether a template misses a user message that was sent, on a server that drops the oldest messages."""
    if not (seen.server.truncates and "no user query" in failure.message.lower()):
        return False
    # Such a template takes a user message that is wrapped in this tag for a tool's result.
    has_query = any(m.role == "user" and not m.text.lstrip().startswith("<tool_response>") for m in request.messages)
    could_be_cut = estimate_request(request) > (context_of(seen) or SMALLEST_USUAL_CONTEXT) / 2
    return has_query and (could_be_cut or any(message.attachments for message in request.messages))


def _refusal_fix(seen: Observation, request: Request, failure: ServerFailure) -> Fix:
    if failure.exact_meaning == "shared-overflow" and not (seen.facts and seen.facts.slots == 1):
        return remedies.FewerAtOnce()
    more = remedies.MoreContext(room.tokens_needed(seen, request))
    if lower := _lower_limit(seen, request, failure):
        return "The prompt fits, but not with the output that the request reserves.", lower, "Or:", more
    compact = _compact_in_time(seen, request)
    return (*compact, "Or:", more) if compact else more


def _lower_limit(seen: Observation, request: Request, failure: ServerFailure) -> remedies.Remedy | None:
    """Return a lower output limit, if the request reserves over a quarter of the context and its prompt fits."""
    context, limit = context_of(seen), request.max_output_tokens
    if not (context and limit and (failure.prompt_tokens or _COUNTS_THE_OUTPUT.search(failure.message))):
        return None
    left = context - (failure.prompt_tokens or round(room.ESTIMATE_MARGIN * estimate_request(request)))
    # An estimate can be too low, so with one the limit need only be most of what seems to be left.
    is_over = limit > (left if failure.prompt_tokens else left / 2)
    if is_over and left >= _LEAST_USEFUL_REPLY and limit > context // 4:
        return remedies.LowerRequestLimit(room.limit_field(request), min(left, context // 4))
    return None


def _compact_in_time(seen: Observation, request: Request) -> tuple[str | remedies.Remedy, ...]:
    """Return what the framework must be told, if its history grew into the limit."""
    context = context_of(seen)
    if not any(message.role == "assistant" for message in request.messages):
        return ()
    if context and fixed_tokens(seen, request)[0] > room.NEARLY_FULL * context:
        return ()
    last = request.messages[-1]
    if (size := estimate(last.text)) > room.NEARLY_FULL * (context or estimate_request(request)):
        less = f"Have the tool return less: its last result alone takes about {size:,.0f} tokens."
        return (less,) if last.role == "tool" else ()
    asks_for_usage = as_object(request.settings.get("stream_options")).get("include_usage")
    if request.stream and DIALECTS[request.dialect].streams_usage_on_request and not asks_for_usage:
        return AskForUsage(), remedies.DeclareContext(context)
    return (remedies.DeclareContext(context),)


def _then(word: str, steps: tuple[str | remedies.Remedy, ...]) -> tuple[str | remedies.Remedy, ...]:
    return (word, *steps) if steps else ()
