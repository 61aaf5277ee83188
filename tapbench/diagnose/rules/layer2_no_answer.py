"""Layer 2: why did neither an answer nor a whole call come?"""

import re
from collections import Counter
from collections.abc import Iterator

from tapbench.diagnose import remedies
from tapbench.diagnose.excerpts import clip, quote
from tapbench.diagnose.lost_output import ends_in_cut_call, has_room_for_call, unseen_tokens
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.quoting import outside_thinking, split_thinking
from tapbench.diagnose.registry import Fix, Symptom, rule
from tapbench.diagnose.room import NEARLY_FULL, more_room_for_reply
from tapbench.diagnose.stop_sequences import stop_sequences, stopped_by
from tapbench.diagnose.tokens import SMALLEST_USUAL_CONTEXT, context_of, estimate_request
from tapbench.output.text import counted
from tapbench.wire.model import Request

_NOT_FINAL = ("pause_turn", "compaction", "queued", "in_progress", "cancelled", "steered", "max_messages")
"""Finish reasons of a reply that was never meant to hold the answer."""
_LAST_THOUGHT_CHARS = 300
_CIRCLING_CHARS, _CIRCLING_SENTENCES, _SHORTEST_SENTENCE = 24_000, 24, 20
_RETRY = "Have the framework retry an empty reply."


@rule(
    "budget-exhausted",
    2,
    "error",
    unless=("context-overflow", "repetition-loop"),
    expected="An answer or a whole call comes before the limit on output.",
)
def budget_exhausted(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The output limit came before an answer or a whole call. A cut call is `bad-arguments` too."""
    reply = seen.reply
    # A limit of one token is how clients warm a cache or test a key.
    if not seen.answered or not seen.hit_output_limit or request.max_output_tokens in (0, 1):
        return
    thought = reply.reasoning + split_thinking(reply.content)[0]
    if call := seen.cut_call:
        where = f"inside the call to {clip(call.full_name or 'a tool', 80)}"
    elif reply.calls or reply.has_media:
        return
    elif not outside_thinking(reply.content):
        if repeated := _repeated_sentence(thought):
            yield Symptom(
                f"The output limit came while the thinking went in circles, saying {quote(repeated)} again and again.",
                (
                    "A higher limit only lengthens that. Use the sampling settings on the model's card. Or:",
                    remedies.ThinkingOff(),
                ),
                "circling",
            )
            return
        where = f"after {len(thought):,} characters of reasoning and no answer" if thought else "before any answer"
    elif ends_in_cut_call(seen, request):
        where = "in a call that is still text"
    elif request.tools and request.tool_choice.mode == "required":
        where = "before the call that tool_choice demands"
    else:
        return
    written, limit = reply.usage.completion_tokens, request.max_output_tokens
    figures = f" at {counted(written, 'token')}" if written else ""
    asked = f" The request allows {limit:,}." if limit and limit > 0 else ""
    thinking = ("Or:", remedies.ThinkingOff()) if thought else ()
    yield Symptom(f"The output limit came{figures}, {where}.{asked}", (*more_room_for_reply(seen, request), *thinking))


def _repeated_sentence(thought: str) -> str | None:
    """Return the commonest of the last sentences, if most of them have come three times or more, in any order."""
    parts = re.split(r"(?<=[.!?])\s|\n", thought[-_CIRCLING_CHARS:])
    sentences = [part.strip() for part in parts if len(part) >= _SHORTEST_SENTENCE]
    counts, last = Counter(sentences), sentences[-_CIRCLING_SENTENCES:]
    is_circling = sum(counts[sentence] >= 3 for sentence in last) >= 0.75 * _CIRCLING_SENTENCES
    return max(last, key=counts.__getitem__) if is_circling else None


@rule(
    "empty-reply",
    2,
    "error",
    unless=(
        "budget-exhausted",
        "context-overflow",
        "unparsed-tool-call",
        "wrong-finish-reason",
        "upstream-error",
        "protocol-mismatch",
    ),
    expected="The reply has text or a call.",
)
def empty_reply(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The reply has no text and no call. The finding tells a stop sequence, a swallowed call, an answer that was filed
    as reasoning and a prompt that may not fit from each other."""
    reply = seen.reply
    if not seen.answered or not request.messages or reply.calls or reply.stop in ("length", "filter"):
        return
    if reply.interlude or reply.hosted_calls or reply.has_media:
        return
    if reply.finish_reason in _NOT_FINAL or "audio" in request.settings:
        return
    in_content, answer = split_thinking(reply.content)
    stops = stop_sequences(seen, request)
    if answer != "":  # A think block that is left open is a `template-leak`.
        return
    thought, written = (reply.reasoning or in_content).strip(), reply.usage.completion_tokens
    ended = f"The reply ended ({reply.finish_reason or 'no finish reason'}) with no text and no call"
    ended += f", only reasoning: {quote(thought)}." if thought else "."
    may_call = bool(request.tools) and request.tool_choice.mode != "none"
    if may_call and not (stops and reply.stop_sequence) and (unseen := unseen_tokens(seen)):
        evidence = f"{ended} The model wrote {written:,} tokens, of which about {unseen:,} are not in the reply."
        yield Symptom(evidence, ("The tool parser likely swallowed a call.", remedies.CallParser()), "output lost")
    elif stops and (thought or written != 0 or reply.stop_sequence):
        yield stopped_by(stops, seen, ended, while_thinking=bool(thought))
    elif thought:
        yield Symptom(
            ended, _reasoning_only_fix(request, thought, may_call and has_room_for_call(seen)), "reasoning only"
        )
    else:
        yield _silence(seen, request, ended)


def _reasoning_only_fix(request: Request, thought: str, may_call: bool) -> Fix:
    last_words = set(re.findall(r"[\w-]+", thought[-_LAST_THOUGHT_CHARS:]))
    if may_call and (tool := next((tool.name for tool in request.tools if tool.name in last_words), None)):
        blame = f"The thinking ends on {tool}, so the tool parser may have swallowed that call."
        return blame, remedies.CallParser(), f"If the model made none: {_RETRY}"
    filed = "If that is the answer, it was filed as reasoning.", remedies.ReasoningParser()
    swallowed = ("If a call should follow, the tool parser may have swallowed it.", remedies.CallParser())
    stopped = "Otherwise the model stopped before its answer: have the framework retry."
    return *filed, *(swallowed if may_call else ()), stopped


def _silence(seen: Observation, request: Request, ended: str) -> Symptom:
    """Explain a reply with no text, call or reasoning."""
    # A model that says nothing still writes its end token. With no token at all, it never ran.
    reply, context = seen.reply, context_of(seen)
    prompt = reply.usage.prompt_tokens or round(estimate_request(request))
    is_large = prompt >= NEARLY_FULL * (context or SMALLEST_USUAL_CONTEXT)
    if is_large and not reply.usage.completion_tokens and not (reply.content or seen.server.hosted):
        size = f"{'' if reply.usage.prompt_tokens else 'about '}{prompt:,} tokens"
        check = "Some servers answer so to a prompt that overflows. Compare it with the loaded context length."
        more = remedies.MoreContext(max(prompt, context or 0))
        fix = f"{check} If it is over:", more, f"If it fits: {_RETRY}"
        return Symptom(f"{ended} No output token was counted, and the prompt takes {size}.", fix, "no output")
    template = "" if seen.server.hosted else "Check that the chat template is the model's own."
    return Symptom(f"{ended} It answers a {request.messages[-1].role} message.", (template, _RETRY))
