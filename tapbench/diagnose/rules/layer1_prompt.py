"""Layer 1: does the prompt reach the model uncut, and with its tools?

Where the server rendered or counted the request, `seen.proof` says. Elsewhere it is inferred from the reply's counts.
"""

from collections.abc import Iterator, Sequence

from tapbench.diagnose import growth, remedies, tokens
from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import listed, quote
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.prompt_parts import PromptPart, tool_parts
from tapbench.diagnose.proof import Proof, parts_with_keys
from tapbench.diagnose.registry import Symptom, Trait, rule
from tapbench.diagnose.room import ESTIMATE_MARGIN
from tapbench.diagnose.shortfall import shortfall_of, tools_arrived, tools_expected
from tapbench.output.text import counted
from tapbench.wire.model import Request

_NAMED_TOOLS = 30


@rule(
    "prompt-truncated",
    1,
    "error",
    Trait.HIDES_TOOLS,
    needs=Feature.AS_LARGE,
    expected="The whole prompt reaches the model, or the request is refused.",
)
def prompt_truncated(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The server cut the prompt and said nothing. Where it renders the prompt, the turns that went are named."""
    if not seen.answered:
        return
    proof, count, context = seen.proof, seen.reply.usage.prompt_tokens, tokens.context_of(seen)
    limit = seen.server.prompt_limit(request)
    if limit and (count == limit[1] or (proof and proof.needed_tokens)):
        what = _what_was_cut(request, proof) if proof and proof.needed_tokens else "The prompt is just that long."
        evidence = f"The request's {limit[0]} keeps {limit[1]:,} tokens. {what}"
        yield Symptom(evidence, remedies.RemoveSetting(limit[0]), limit[0], not (proof and proof.needed_tokens))
    elif loss := _cut_by_proof(request, proof, count, context) if proof else _cut_by_counts(seen, request, context):
        room = f" The context holds {context:,} tokens." if context else ""
        estimate = max(tokens.estimate_request(request), tokens.floor_of_messages(request.messages))
        needed = (proof and proof.needed_tokens) or max(round(ESTIMATE_MARGIN * estimate), context or count or 0)
        yield Symptom(loss[0] + room, remedies.MoreContext(needed), inferred=not loss[1])


def _cut_by_proof(request: Request, proof: Proof, count: int | None, context: int | None) -> tuple[str, bool] | None:
    """Return the evidence of a cut, and whether it is proved."""
    least = proof.least_tokens or 0
    is_full = bool(count and context and context - 1 <= count <= context)
    if (
        least > (context or least)
        or (count and least > count and tokens.at_window_edge(count, context))
        or (is_full and least)
    ):
        read = f", but the server read {count:,}" if count else ""
        rest = f"What was left takes {least:,} tokens or more{read}, so the server cut inside a message."
        if proof.cut:
            return f"{_what_was_cut(request, proof)} {rest}", proof.confirmed
        evidence = f"The rendered prompt takes {least:,} tokens or more{read}: the server cut inside a message."
        return evidence, is_full and proof.confirmed and max(least, tokens.estimate_request(request)) > (count or 0)
    return (_what_was_cut(request, proof), proof.confirmed) if proof.cut or proof.needed_tokens else None


def _what_was_cut(request: Request, proof: Proof) -> str:
    parts = parts_with_keys(request, proof.cut)
    whole = f" Uncut, it takes {proof.needed_tokens:,} tokens." if proof.needed_tokens else ""
    gone = sorted({part.position + 1 for part in parts if part.kind != "tool"})
    tools = [part.name for part in parts if part.kind == "tool"]
    lost = [f"the tools {listed(tools)}"] if tools else []
    if gone:
        which = f"messages {gone[0]} to {gone[-1]}" if len(gone) > 1 else f"message {gone[0]}"
        first = next(part for part in parts if part.kind != "tool")
        lost.append(f"{which} of {len(request.messages)}, from {quote(first.text[:60])}")
    return f"The server cut the prompt to fit, and left out {' and '.join(lost) or 'a part of it'}.{whole}"


def _cut_by_counts(seen: Observation, request: Request, context: int | None) -> tuple[str, bool] | None:
    count, estimate = seen.reply.usage.prompt_tokens, tokens.estimate_request(request)
    if seen.server.truncates and context and estimate > context / 2 and not request.previous_response_id:
        least = tokens.floor_of_messages(request.messages) + tokens.floor_of_tools(request.tools)
        if least > context:
            read = f" The server counted {count:,}." if count else ""
            return f"The request takes about {estimate:,.0f} tokens, and hardly fewer than {least:,}.{read}", False
    short = shortfall_of(seen, request)
    if not short or short.missing != "messages" or _loses_messages(seen, request):
        return None
    characters = sum(len(message.text) for message in request.messages) + request.tools_chars
    return (
        f"The server counted {short.counted:,} prompt tokens, but the request ({characters:,} characters) "
        f"takes about {estimate:,.0f}, and hardly fewer than {short.messages_floor + short.tools_floor:,}."
    ), False


def _loses_messages(seen: Observation, request: Request) -> bool:
    """Tell whether messages that the template leaves out explain a small count."""
    return bool((seen.previous and "message-dropped" in seen.previous.codes) or growth.unread_messages(seen, request))


@rule(
    "tools-dropped",
    1,
    "error",
    Trait.HIDES_TOOLS,
    needs=Feature.TOOLS | Feature.PROMPT_CHECKED,
    expected="Each tool reaches the prompt, or the request is refused.",
)
def tools_dropped(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The server took a request, but some or all of the tools never reached the prompt. They are named. Not with
    `tool_choice: none`, nor for deferred tools, nor where truncation explains it."""
    if not tools_expected(seen, request):
        return
    tools, facts, proof = list(tool_parts(request)), seen.facts, seen.proof
    same = facts.same_prompt_without_tools if facts else None
    if proof and (proof.confirmed or not same):
        if missing := [part for part in tools if part.key in proof.dropped]:
            yield _missing_tools(seen, request, missing, proof.how_shown, inferred=not proof.confirmed)
    elif tools and same:
        yield _missing_tools(seen, request, tools, "The server renders the same prompt with and without them.")
    elif tools and facts and facts.supports_tools is False and same is None and not seen.reply.calls:
        why = "/props says that the chat template does not render tools (supports_tools is false)."
        yield _missing_tools(seen, request, tools, why)
    elif symptom := _tools_missing_by_counts(seen, request, tools):
        yield symptom


def _tools_missing_by_counts(seen: Observation, request: Request, tools: list[PromptPart]) -> Symptom | None:
    count = seen.reply.usage.prompt_tokens
    short = shortfall_of(seen, request) if count and not tools_arrived(seen, count) else None
    if short and short.missing == "tools" and not _loses_messages(seen, request):
        if _cut_by_counts(seen, request, tokens.context_of(seen)) or seen.server.prompt_limit(request):
            return None
        why = (
            f"The server counted only {short.counted:,} prompt tokens. The messages alone take "
            f"{short.messages_floor:,} or more, and the tools would add {short.tools_floor:,} or more."
        )
        return _missing_tools(seen, request, tools, why, inferred=True)
    skipped = [part for part in tools if seen.server.skips_tool(part.form, request)]
    called = {call.full_name for call in seen.reply.calls}
    if skipped and not any(request.tools[part.position].full_name in called for part in skipped):
        return _missing_tools(seen, request, skipped, "This server is known to skip those types.", inferred=True)
    return None


def _missing_tools(
    seen: Observation, request: Request, missing: Sequence[PromptPart], why: str, *, inferred: bool = False
) -> Symptom:
    total, count = len(request.tools), seen.reply.usage.prompt_tokens
    kinds = tuple(sorted({part.form for part in missing})) if all(part.form for part in missing) else ()
    how_many = "which" if len(missing) == total else f"of which {len(missing)}"
    typed = f" They were sent as {' or '.join(kinds)}." if kinds else ""
    size = f" The server counted {count:,} prompt tokens." if count and "counted" not in why else ""
    tools = [request.tools[part.position] for part in missing]
    evidence = (
        f"The request has {counted(total, 'tool')} ({request.tools_chars:,} characters), {how_many} never reached "
        f"the prompt: {listed([tool.full_name for tool in tools], _NAMED_TOOLS)}.{typed} {why}{size}"
    )
    if kinds:
        return Symptom(evidence, remedies.PlainFunctionTools(kinds), "tool types", inferred)
    if len(missing) < total and all(tool.added_later for tool in tools):
        evidence += " They were to be loaded by the history, as after a tool search."
        return Symptom(evidence, remedies.AllToolsAtStart(), "tool search", inferred)
    if _lost_after_result(seen, request, inferred):
        evidence += " The request ends in a tool's result, and some templates render tools only with a user's message."
        return Symptom(evidence, remedies.OtherTemplate("renders the tools after a result too"), "result", inferred)
    return Symptom(evidence, remedies.ToolTemplate(), "", inferred)


def _lost_after_result(seen: Observation, request: Request, inferred: bool) -> bool:
    """Tell whether the request ends in a result, and nothing shows that the tools were missing before the call."""
    if not request.messages or request.messages[-1].role != "tool":
        return False
    if seen.previous:
        return bool(seen.previous.calls) and "tools-dropped" not in seen.previous.codes
    return inferred
