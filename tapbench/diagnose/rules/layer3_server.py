"""Layer 3: does the server parse the call out of the text, and deliver it?"""

import re
from collections.abc import Iterator
from itertools import chain, islice

from tapbench.diagnose import remedies
from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import clip, quote
from tapbench.diagnose.formats import CALL_TAG, SPECIAL_TOKEN, THINK_TAGS
from tapbench.diagnose.history import pair_up
from tapbench.diagnose.lost_output import ends_in_cut_call
from tapbench.diagnose.markup import TextCall, calls_in_text
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.quoting import ends_in_prose, quoting_at, split_thinking
from tapbench.diagnose.registry import Fix, Symptom, Trait, rule
from tapbench.diagnose.server_errors import failure_of
from tapbench.diagnose.stop_sequences import stop_sequences, stopped_by
from tapbench.output.text import counted
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import Reply, Request
from tapbench.wire.plain_tools import plain_name

_TOKENS_CHECKED = 16
_END_CHARS = 100_000
_GO_JSON_ERROR = re.compile(r"invalid character '|unexpected end of JSON input")


@rule(
    "unparsed-tool-call",
    3,
    "error",
    Trait.INVALID_CALL,
    lost_call="a call was left as text",
    needs=Feature.TOOLS | Feature.CALL,
    expected="The model's call comes back as a tool call, and not as text.",
)
def unparsed_tool_call(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The request has tools, and a call is left as text in the content or the reasoning: in a known format, or in any
    markup around an offered tool's name. Not a quoted example, nor a draft in the reasoning, nor a call that a limit
    cut, unless the server is known to parse those."""
    reply = seen.reply
    if not request.tools or not (reply.content or reply.reasoning):
        return
    expects_parsed = seen.server.parses_cut_calls or any("unparsed-tool-call" in each.codes for each in seen.earlier)
    if not expects_parsed and request.tool_choice.mode != "none" and ends_in_cut_call(seen, request):
        return
    thought, rest = split_thinking(reply.content)
    answer = rest or ""
    if leak := next((leak for leak in calls_in_text(answer, request) if not _was_parsed(leak, answer, reply)), None):
        yield _left_as_text(request, leak, answer, "content")
    elif seen.answered and not reply.calls:
        thinking = reply.reasoning or thought
        # A model may draft a call as it thinks. The call is lost if the thinking ends on it, or nothing follows.
        stopped = not answer and reply.stop != "length"
        for leak in calls_in_text(thinking, request):
            ends_on_it = not ends_in_prose(thinking)
            if (ends_on_it or stopped) if leak.native else (ends_on_it and stopped):
                yield _left_as_text(request, leak, thinking, "reasoning")
                return


def _was_parsed(leak: TextCall, text: str, reply: Reply) -> bool:
    """Tell whether the server did return this call. Some leave its text as well, or its opening tag."""
    near = text[leak.start : leak.start + 2000]
    if reply.calls and reply.stop != "length" and CALL_TAG.fullmatch(near):
        return True
    return any(
        all(word in near for word in re.findall(r"\w+", re.sub(r"\\(?:u\w{0,4}|.)", " ", call.arguments[:200])))
        for call in reply.calls[:32]
        if leak.tool in (call.name, plain_name(call), None)
    )


def _left_as_text(request: Request, leak: TextCall, text: str, field: str) -> Symptom:
    call = f"a call to {leak.tool}" if leak.tool else "a call"
    form = f"{leak.family} form" if leak.family else "unknown markup"
    parser = remedies.CallParser(leak.parser_name)
    fix: Fix = parser
    if request.tool_choice.mode == "none":
        fix = "With tool_choice none the server parses no calls. Leave the tools out of this request, or allow calls."
    elif field == "reasoning":
        fix = parser, "If the model goes on calling before it closes its thinking:", remedies.ThinkingOff()
    return Symptom(
        f"The {field} holds {call} in {form}, which the server did not parse: {quote(text[leak.start :], 200)}.",
        fix,
        leak.family or "unknown markup",
        inferred=not leak.native,
    )


@rule(
    "parser-error",
    3,
    "error",
    Trait.EXPLAINS_FAILURE,
    Trait.INVALID_CALL,
    lost_call="the server could not parse the model's output",
    unless=("poisoned-history",),
    needs=Feature.TOOLS | Feature.CALL,
    expected="The server returns the model's output, as a call or as text.",
)
def parser_error(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The server's own parser failed on the model's output."""
    failure = failure_of(seen)
    if not failure:
        return
    if failure.meaning == "parser" or failure.exact_meaning == "any-arguments":
        lacks_call = not request.previous_response_id and pair_up(request)[1]
        first = "Put back the call that the history lacks: a model copies the form of its earlier turns. If it goes on:"
        yield Symptom(f"{failure.summary}.", (first if lacks_call else "", remedies.CallParser()))
    elif request.tools and seen.status in (200, 500) and _GO_JSON_ERROR.match(failure.message):
        evidence = f"{failure.summary}. Servers written in Go pass on such an error from the JSON of a model's call."
        yield Symptom(evidence, remedies.CallParser(), inferred=True)


@rule(
    "malformed-call",
    3,
    "error",
    Trait.INVALID_CALL,
    needs=Feature.CALL | Feature.STREAM,
    expected="Each call has the fields that its API requires.",
)
def malformed_call(seen: Observation, request: Request) -> Iterator[Symptom]:
    """A call breaks its API's own rules: a missing name, an id that is missing or doubled within one reply, or
    arguments of the wrong JSON type."""
    defects = seen.reply.call_defects
    if seen.answered and defects:
        yield Symptom(
            f"In a reply with {counted(len(seen.reply.calls), 'call')}, {'; '.join(map(clip, defects[:3]))}.",
            (remedies.CallParser(), "Until then, try without streaming." if seen.reply.streamed else ""),
        )


@rule(
    "wrong-finish-reason",
    3,
    "warning",
    Trait.CALLS_STILL_RUN,
    unless=("unparsed-tool-call",),
    needs=Feature.TOOLS | Feature.CALL | Feature.STREAM,
    expected="The finish reason agrees with the reply.",
)
def wrong_finish_reason(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The finish reason contradicts the reply, or a whole stream has none. `stop` is right for a forced call, and on
    Ollama's own API."""
    reply, choice = seen.reply, request.tool_choice
    if not seen.answered:
        return
    said = f"The finish reason is {quote(reply.finish_reason or '', 40)}"
    if reply.finish_reason is None:
        if reply.streamed and DIALECTS[request.dialect].needs_finish_reason and (reply.content or reply.calls):
            yield Symptom(
                "The stream was closed properly but never gave a finish reason, which many frameworks take for a cut.",
                "Update the server or the gateway. Until then, try without streaming.",
                "missing",
            )
    elif reply.stop == "calls" and not reply.calls:
        yield Symptom(
            f"{said}, but the reply has no call.", ("A call was lost in parsing.", remedies.CallParser()), "no call"
        )
    elif reply.stop in ("calls", "end") and seen.cut_call:
        yield Symptom(
            f"{said}, but the limit of {request.max_output_tokens} tokens cut the last call short.",
            "Update the server. Until then, have the framework check that arguments parse before it runs a call.",
            "cut call",
        )
    elif reply.stop == "end" and reply.calls and choice.mode != "required" and not choice.name:
        yield Symptom(
            f"{said}, but the reply has {counted(len(reply.calls), 'call')}, so a framework may never run it.",
            "Update the server. Until then, have the framework look for calls and not at the finish reason.",
            "stop with calls",
        )


@rule(
    "template-leak",
    3,
    "warning",
    unless=("unparsed-tool-call", "protocol-mismatch", "repetition-loop"),
    expected="The content has no special tokens or think tags.",
)
def template_leak(seen: Observation, request: Request) -> Iterator[Symptom]:
    """Special tokens, stray think tags or a whole think block are in the content. Not when they are quoted, or the
    prompt speaks of them."""
    content = seen.reply.content
    if not ("<" in content or "[" in content or "]" in content or "◁" in content or "assistantfinal" in content):
        return
    if ends_in_cut_call(seen, request):
        return
    is_left_open = seen.answered and not seen.hit_output_limit and split_thinking(content)[1] is None
    if is_left_open and (stops := stop_sequences(seen, request)):
        yield stopped_by(stops, seen, f"The reply ends inside its think block: {quote(content)}.", while_thinking=True)
        return
    for tag, position in _stray_think_tags(seen):
        if _is_leaked(tag, position, content, request):
            yield Symptom(_leak_evidence("a stray", tag, position, content), remedies.ReasoningParser(), tag)
            return
    if block := _think_block_tag(seen, request):
        evidence = f"The model's thinking is in the content, in a {block} block: {quote(content)}."
        yield Symptom(evidence, remedies.ReasoningParser(), "think block")
    start = SPECIAL_TOKEN.finditer(content, 0, _END_CHARS)
    end = SPECIAL_TOKEN.finditer(content, max(_END_CHARS, len(content) - _END_CHARS))
    left_over = CALL_TAG.finditer(content, 0, _END_CHARS) if seen.reply.calls else ()
    for match in islice(chain(start, end, left_over), _TOKENS_CHECKED):
        token = match[0].strip()
        # With no tools in the request, call tags are the client's own protocol. </s> also closes HTML's <s>.
        if ("tool" in token.lower() and not request.tools) or (token == "</s>" and "<s>" in content):
            continue
        if _is_leaked(token, match.start(), content, request) and not _closes_an_example(token, content, seen):
            fix = "The template or the stop tokens do not match the model.", remedies.OtherTemplate()
            yield Symptom(_leak_evidence("the special token", token, match.start(), content), fix, token)
            return


def _stray_think_tags(seen: Observation) -> Iterator[tuple[str, int]]:
    """Yield each unpaired think tag, with its position. A cut reply is not expected to close one."""
    content = seen.reply.content
    for opening, closing in THINK_TAGS:
        opened, closed = content.count(opening), content.count(closing)
        if closed > opened:
            yield closing, content.rfind(closing) if opened else content.find(closing)
        elif opened > closed and seen.answered and not seen.hit_output_limit:
            yield opening, content.rfind(opening)


def _think_block_tag(seen: Observation, request: Request) -> str | None:
    """Return the tag of a whole think block that stands before the answer or the calls, unless that was asked for."""
    content = seen.reply.content.lstrip()
    tag = next((opening for opening, _ in THINK_TAGS if content.startswith(opening)), None)
    if not tag or request.settings.get("reasoning_format") in ("none", "raw", "deepseek-legacy"):
        return None
    answer = split_thinking(content)[1]
    is_whole = answer or (answer is not None and seen.reply.calls)
    return tag if is_whole and not any(tag in m.text for m in request.messages if m.role != "assistant") else None


def _is_leaked(token: str, position: int, content: str, request: Request) -> bool:
    if quoting_at(content, position)[0] != "bare":
        return False
    before, after = content[max(0, position - 24) : position], content[position + len(token) :][:24]
    if re.search(r"\w $", before) and re.match(r" [a-z]|[,.;)]", after):
        return False
    # Alone in a table's cell or a list's item, a token is being shown.
    if before.endswith(("| ", "\n- ", "\n* ")) and re.match(r" \||\n|$", after):
        return False
    return not any(token in message.text for message in request.messages if message.role != "assistant")


def _closes_an_example(token: str, content: str, seen: Observation) -> bool:
    return token.startswith("</") and token.replace("/", "") in content and not seen.reply.calls


def _leak_evidence(what: str, token: str, position: int, content: str) -> str:
    return f"The content holds {what} {token}: {quote(content[max(0, position - 60) : position + len(token) + 40])}."
