"""Layer 1: does a conversation's prompt stay in the server's cache?"""

from collections.abc import Iterator

from tapbench.diagnose import remedies
from tapbench.diagnose.chances import Feature
from tapbench.diagnose.differences import SAME_TOOLS, as_rendered, only_loaded, text_change, tools_change
from tapbench.diagnose.observation import Observation, Prefix, system_text
from tapbench.diagnose.registry import Symptom, Trait, rule
from tapbench.diagnose.reloads import reload_of
from tapbench.wire.model import Request

_LEAST_REREAD = 2000  # Hosted servers do not cache short prompts at all, so a smaller loss shows nothing.
_CACHE_SLACK = 8
"""A template's closing tokens differ from turn to turn, and are read again even when the cache holds."""
_END_CHARS = 16
"""Two system prompts that differ within this many characters of both ends are different prompts, not one edited."""
_NOT_THE_CLIENT = ("template", "evicted", "cache-off", "unexplained")
_LATER_CHANGES = {"history-changed": "history", "settings-changed": "settings"}


@rule(
    "cache-miss",
    1,
    "warning",
    Trait.CALLS_STILL_RUN,
    Trait.COMPARES_REQUESTS,
    unless=("cache-bust", "model-reloaded", "prompt-truncated"),
    needs=Feature.TURN | Feature.FOLLOW_UP | Feature.AS_LARGE,
    expected="The server reads only the new part of a prompt that grew.",
)
def cache_miss(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The request only grew, and the server read 2,000 or more tokens again. The finding names the cause."""
    miss = seen.miss
    if miss is None or miss.lost_tokens < _LEAST_REREAD:
        return
    # Many agents move a note along at the end of the history, which by itself would cost next to nothing.
    if miss.cause in _NOT_THE_CLIENT or (miss.cause in _LATER_CHANGES and miss.before_change >= _LEAST_REREAD):
        yield Symptom(miss.evidence, miss.fix, miss.cause, miss.inferred)


@rule(
    "cache-bust",
    1,
    "warning",
    Trait.CALLS_STILL_RUN,
    Trait.COMPARES_REQUESTS,
    needs=Feature.TURN | Feature.FOLLOW_UP,
    expected="The start of the prompt stays the same from turn to turn.",
)
def cache_bust(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The system prompt or the tools changed within a conversation, or a change to the history or a setting cost 2,000
    or more cached tokens.

    Not on a compaction, or when the model changes or another agent takes over.
    """
    previous = seen.previous
    if not seen.answered or (previous and (previous.status or 0) >= 400) or _handed_off(request):
        return
    if seen.at_compaction or seen.is_chore or (previous and previous.went_elsewhere) or _speaker_changed(seen, request):
        return
    yield from _changes_at_start(seen, request)
    miss = seen.miss
    is_costly = miss and miss.lost_tokens - miss.before_change >= _LEAST_REREAD
    if miss and is_costly and miss.cause in _LATER_CHANGES and not reload_of(seen, request):
        yield Symptom(miss.evidence, miss.fix, _LATER_CHANGES[miss.cause], miss.inferred)


def _changes_at_start(seen: Observation, request: Request) -> Iterator[Symptom]:
    """Find a changed system prompt or tools, which costs the cache whether or not the server has figures."""
    before, previous = seen.previous_prefix, seen.previous
    if before is None:
        return
    cached = seen.reply.usage.cached_tokens
    if cached and previous and previous.prompt_tokens and cached >= previous.prompt_tokens - _CACHE_SLACK:
        return
    now = Prefix.of(request)
    # A server that holds the history may hold the system text with it.
    held = request.previous_response_id and not (now.system and before.system)
    if now.system != before.system and not held:
        yield Symptom(
            f"The system prompt changed {text_change(before.system, now.system)}. {_reread_cost(seen)}",
            remedies.StablePrompt(),
            "system prompt",
        )
    if list(map(as_rendered, now.tools)) == list(map(as_rendered, before.tools)):
        return
    if only_loaded(before.tools, now.tools, request):
        if seen.server.hosted:  # These render such a tool where the history loads it.
            return
        # Another server may do so too. Only its figures, or a longer list at the top, tell.
        known = {tool.full_name for tool in before.tools}
        lost = (previous.prompt_tokens or 0) - cached if previous and cached is not None else 0
        if lost >= _LEAST_REREAD or any(t.place.startswith("tools.") and t.full_name not in known for t in now.tools):
            yield Symptom(
                f"The history changed the tools on offer, as a tool search does: "
                f"{tools_change(before.tools, now.tools)}. {_reread_cost(seen)}",
                remedies.AllToolsAtStart(),
                "tool search",
            )
    else:
        yield Symptom(
            f"The tools changed: {tools_change(before.tools, now.tools)}. {_reread_cost(seen)}",
            SAME_TOOLS,
            "tools",
        )


def _handed_off(request: Request) -> bool:
    """Tell whether the model's last turn passed the work to another agent, with a prompt and tools of its own."""
    calls = next((message.calls for message in reversed(request.messages) if message.role == "assistant"), ())
    return any((call.name or "").startswith("transfer_to_") for call in calls)


def _speaker_changed(seen: Observation, request: Request) -> bool:
    """Tell whether agents take turns in one thread: the last reply is back as a user's, under another prompt."""
    count, before = seen.previous and seen.previous.messages_count, seen.previous_prefix
    if not (count and before and before.system) or {message.role for message in request.messages[count:]} != {"user"}:
        return False
    then, now = before.system, system_text(request)
    return then[:_END_CHARS] != now[:_END_CHARS] and then[-_END_CHARS:] != now[-_END_CHARS:]


def _reread_cost(seen: Observation) -> str:
    usage, milliseconds = seen.reply.usage, seen.reply.timings.prompt_ms
    took = "" if milliseconds is None else f", which took {milliseconds:,.0f} ms"
    if usage.prompt_tokens and usage.cached_tokens is not None:
        read = usage.prompt_tokens - usage.cached_tokens
        return f"The server read {read:,} of {usage.prompt_tokens:,} prompt tokens afresh{took}."
    if usage.prompt_tokens:
        return f"The server had up to {usage.prompt_tokens:,} prompt tokens to read afresh{took}."
    return f"The server had to read the prompt afresh from there{took}."
