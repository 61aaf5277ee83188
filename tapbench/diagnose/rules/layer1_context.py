"""Layer 1: does the fixed part of the prompt leave room in the context?"""

from collections.abc import Iterator

from tapbench.diagnose import remedies
from tapbench.diagnose.chances import Feature
from tapbench.diagnose.observation import EarlierExchange, Observation, system_text
from tapbench.diagnose.registry import Symptom, Trait, rule
from tapbench.diagnose.room import tokens_needed
from tapbench.diagnose.server_errors import failure_of
from tapbench.diagnose.tokens import context_of, fixed_tokens
from tapbench.output.text import counted
from tapbench.wire.model import Request


@rule(
    "prompt-bloat",
    1,
    "warning",
    Trait.CALLS_STILL_RUN,
    Trait.NEEDS_CONTEXT_SIZE,
    unless=(Trait.HIDES_TOOLS, "overflow-spiral"),
    needs=Feature.TURN | Feature.TOOLS | Feature.CONTEXT_KNOWN,
    expected="The system prompt and the tools leave most of the context free.",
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


@rule(
    "overflow-spiral",
    1,
    "error",
    Trait.COMPARES_REQUESTS,
    needs=Feature.TURN | Feature.TOOLS,
    expected="The system prompt and the tools fit in the context.",
)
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
