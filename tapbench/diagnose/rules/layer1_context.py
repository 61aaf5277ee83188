"""Layer 1: does the fixed part of the prompt leave room in the context, and stay in the server's cache?"""

from bisect import bisect_left
from collections.abc import Iterator

from tapbench.diagnose import remedies
from tapbench.diagnose.excerpts import listed, quote
from tapbench.diagnose.observation import EarlierExchange, Observation, Prefix, system_text
from tapbench.diagnose.registry import Symptom, Trait, rule
from tapbench.diagnose.room import tokens_needed
from tapbench.diagnose.server_errors import failure_of
from tapbench.diagnose.tokens import context_of, fixed_tokens
from tapbench.output.text import counted
from tapbench.wire.model import Request, Tool

_LEAST_REREAD = 2000  # Hosted servers do not cache short prompts at all, so a smaller loss shows nothing.
_CACHE_SLACK = 8
"""A template's closing tokens differ from turn to turn, and are read again even when the cache holds."""
_END_CHARS = 16
"""Two system prompts that differ within this many characters of both ends are different prompts, not one edited."""


@rule(
    "prompt-bloat",
    1,
    "warning",
    Trait.CALLS_STILL_RUN,
    Trait.NEEDS_CONTEXT_SIZE,
    unless=(Trait.HIDES_TOOLS, "overflow-spiral"),
)
def prompt_bloat(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The system prompt and the tools take over half the context."""
    context, failure = context_of(seen), failure_of(seen)
    if not context or not (seen.answered or (failure and failure.meaning == "overflow")):
        return
    fixed, exact = fixed_tokens(seen, request)
    if fixed > context / 2:
        yield Symptom(
            f"{_fixed_part(request, fixed, exact)}: {fixed / context:.0%} of the context of {context:,}.",
            (_shorter_prompt_fix(request), "Or:", _room_for_fixed_part(seen, request, fixed)),
            inferred=not exact,
        )


@rule("overflow-spiral", 1, "error", Trait.COMPARES_REQUESTS)
def overflow_spiral(seen: Observation, request: Request) -> Iterator[Symptom]:
    """Overflows repeat while the framework works on the history, and the system prompt and tools alone do not fit."""
    failure, context = failure_of(seen), context_of(seen)
    if not (failure and failure.meaning == "overflow" and context):
        return
    overflows = [each for each in seen.earlier if "context-overflow" in each.codes]
    if not any(_history_was_reworked(each, len(request.messages), seen.request_bytes) for each in overflows):
        return
    fixed, exact = fixed_tokens(seen, request)
    if fixed >= context:
        yield Symptom(
            f"The context overflowed again after the framework reworked the history, now "
            f"{counted(len(request.messages), 'message')}. {_fixed_part(request, fixed, exact)}, "
            f"and the context holds {context:,}. No compaction can make that fit.",
            (_room_for_fixed_part(seen, request, fixed), "Or:", _shorter_prompt_fix(request)),
            inferred=not exact,
        )


def _history_was_reworked(before: EarlierExchange, count: int, size: int | None) -> bool:
    """Tell whether the request is neither a plain retry nor the same history with more on the end."""
    if before.messages_count is None or count < before.messages_count:
        return True
    if before.request_bytes is None or size is None:
        return False
    return size != before.request_bytes if count == before.messages_count else size < before.request_bytes


def _fixed_part(request: Request, tokens: int, exact: bool) -> str:
    return (
        f"The system prompt ({len(system_text(request)):,} characters) and {counted(len(request.tools), 'tool')} "
        f"({request.tools_chars:,} characters) take {'' if exact else 'about '}{tokens:,} tokens"
    )


def _room_for_fixed_part(seen: Observation, request: Request, fixed: int) -> remedies.MoreContext:
    """Ask for a context of which the system prompt and the tools take half at most."""
    return remedies.MoreContext(max(2 * fixed, tokens_needed(seen, request) or 0))


def _shorter_prompt_fix(request: Request) -> str | remedies.Remedy:
    if request.tools_chars < len(system_text(request)):
        return "Shorten the system prompt; `tapbench show ID --budget` sizes its sections."
    largest = [tool.full_name for tool in sorted(request.tools, key=lambda tool: -tool.chars)[:3]]
    return remedies.FewerTools(tuple(largest))


@rule("cache-bust", 1, "warning", Trait.CALLS_STILL_RUN, Trait.COMPARES_REQUESTS)
def cache_bust(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The system prompt or the tools changed within a conversation, so the server's prefix cache is lost.

    Not when the model changes, or another agent takes over.
    """
    before, previous = seen.previous_prefix, seen.previous
    if before is None or not seen.answered or (previous and (previous.status or 0) >= 400) or _handed_off(request):
        return
    if seen.at_compaction or seen.is_chore or (previous and previous.went_elsewhere) or _speaker_changed(seen, request):
        return
    cached = seen.reply.usage.cached_tokens
    if cached and previous and previous.prompt_tokens and cached >= previous.prompt_tokens - _CACHE_SLACK:
        return
    now = Prefix.of(request)
    # A server that holds the history may hold the system text with it.
    held = request.previous_response_id and not (now.system and before.system)
    if now.system != before.system and not held:
        yield Symptom(
            f"The system prompt changed {_text_change(before.system, now.system)}. {_reread_cost(seen)}",
            remedies.StablePrompt(),
            "system prompt",
        )
    if list(map(_as_rendered, now.tools)) == list(map(_as_rendered, before.tools)):
        return
    if _only_loaded(before.tools, now.tools, request):
        if seen.server.hosted:  # These render such a tool where the history loads it.
            return
        # Another server may do so too. Only its figures, or a longer list at the top, tell.
        known = {tool.full_name for tool in before.tools}
        lost = (previous.prompt_tokens or 0) - cached if previous and cached is not None else 0
        if lost >= _LEAST_REREAD or any(t.place.startswith("tools.") and t.full_name not in known for t in now.tools):
            yield Symptom(
                f"The history changed the tools on offer, as a tool search does: "
                f"{_tools_change(before.tools, now.tools)}. {_reread_cost(seen)}",
                remedies.AllToolsAtStart(),
                "tool search",
            )
    else:
        yield Symptom(
            f"The tools changed: {_tools_change(before.tools, now.tools)}. {_reread_cost(seen)}",
            "Send the same tools in the same order on every turn: sort them, and use tool_choice to limit them.",
            "tools",
        )


def _only_loaded(before: tuple[Tool, ...], now: tuple[Tool, ...], request: Request) -> bool:
    """Tell whether the tools differ only by those that are deferred, or that the history adds or withdraws."""
    later = {tool.full_name for tool in (*before, *now) if tool.added_later or tool.deferred}
    if any("tool_removal" in message.attachments for message in request.messages):
        later |= {tool.full_name for tool in before} - {tool.full_name for tool in now}
    old, new = ([_as_rendered(tool) for tool in tools if tool.full_name not in later] for tools in (before, now))
    return old == new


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


def _as_rendered(tool: Tool) -> tuple[str, str, str]:
    """Return what a template renders of a tool: the schema's keys in order, and no field such as `cache_control`."""
    return tool.full_name, tool.description, str(tool.parameters)


def _text_change(old: str, new: str) -> str:
    start = _common_length(old, new)
    end = _common_length(old[start:][::-1], new[start:][::-1])
    before, after = (quote(text[max(0, start - 30) : len(text) - end + 20]) for text in (old, new))
    return f"at character {start:,} of {len(new):,}, from {before} to {after}"


def _common_length(old: str, new: str) -> int:
    """Return the length of the start that two texts have in common."""
    return bisect_left(range(min(len(old), len(new))), True, key=lambda last: not new.startswith(old[: last + 1]))


def _tools_change(old: tuple[Tool, ...], new: tuple[Tool, ...]) -> str:
    was, now = ({tool.full_name: tool for tool in tools} for tools in (old, new))
    added, removed = [name for name in now if name not in was], [name for name in was if name not in now]
    if added or removed:
        return "; ".join(f"{verb} {listed(names)}" for verb, names in (("added", added), ("removed", removed)) if names)
    for name, tool in now.items():
        if tool.description != was[name].description:
            return f"the description of {name} differs {_text_change(was[name].description, tool.description)}"
        if _as_rendered(tool) != _as_rendered(was[name]):
            return f"the schema of {name} differs {_text_change(str(was[name].parameters), str(tool.parameters))}"
    return f"their order was {listed(list(was), 8)}, and is now {listed(list(now), 8)}"


def _reread_cost(seen: Observation) -> str:
    usage, milliseconds = seen.reply.usage, seen.reply.timings.prompt_ms
    took = "" if milliseconds is None else f", which took {milliseconds:,.0f} ms"
    if usage.prompt_tokens and usage.cached_tokens is not None:
        read = usage.prompt_tokens - usage.cached_tokens
        return f"The server read {read:,} of {usage.prompt_tokens:,} prompt tokens afresh{took}."
    if usage.prompt_tokens:
        return f"The server had up to {usage.prompt_tokens:,} prompt tokens to read afresh{took}."
    return f"The server had to read the prompt afresh from there{took}."
