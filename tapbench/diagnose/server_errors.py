"""What a server's error means.

The first row that matches wins. Some errors quote the model's text or the request, which can hold any words, so
those rows come first, and only the start of a message is read.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias

from tapbench.diagnose.excerpts import quote
from tapbench.diagnose.observation import Observation, ServerKind
from tapbench.wire.shapes import as_text

Meaning: TypeAlias = Literal[
    "parser", "arguments", "overflow", "tools-off", "schema", "template", "pairing", "unavailable", "unknown"
]

_READ_CHARS = 1500
_MESSAGES: tuple[tuple[Meaning, ServerKind | None, str], ...] = (
    ("unavailable", None, r"^(the )?model \S{1,200} (not found|does not exist)"),
    ("parser", "llama-server", r"failed to parse input at pos|invalid diff:|does not match the expected .{0,40}format"),
    ("parser", "ollama", r"error parsing tool call|tool call parsing failed|xml syntax error on line"),
    ("parser", "ollama", r"expected element type <|failed to parse xml|llama-server returned invalid tool call"),
    ("parser", "vllm", r"error in extracting tool call|harmonyerror|unexpected tokens remaining in message header"),
    ("parser", "vllm", r"unexpected token \d+ while expecting start token"),
    ("arguments", "llama-server", r"failed to parse tool call arguments"),
    ("arguments", "ollama", r"invalid tool call arguments|^failed to parse function call arguments: "),
    ("arguments", "ollama", r"^value looks like object, but"),
    ("parser", None, r"failed to (parse|generate) (a valid |the )?(tool|function).?call|tool_use_failed"),
    (
        "parser",
        None,
        r"failed to parse (the )?(model|chat|generated) (output|response)|tool.?(call.)?parser (error|fail)",
    ),
    ("overflow", "llama-server", r"exceed_context_size|exceeds the available context|context size has been exceeded"),
    ("overflow", "llama-server", r"larger than the max context size|context shift is disabled"),
    (
        "overflow",
        "lm-studio",
        r"tokens to keep from the initial prompt|trying to keep the first \d|reached context length|with n_keep",
    ),
    ("overflow", "ollama", r"input length exceeds (the |maximum )?context|prompt too long; exceeded"),
    ("overflow", "ollama", r"longer than the context length currently available"),
    ("overflow", "vllm", r"longer than the maximum model length|(exceeds?|greater than) .{0,30}max_model_len"),
    # vLLM takes what is left of the context for the output limit. -1 is a client's own word for no limit.
    ("overflow", "vllm", r"context length is only \d|max_tokens must be at least 1, got -(?!1\b)"),
    ("overflow", None, r"input length .{0,30}exceeds the maximum|tokens \+ .max_new_tokens. must be"),
    ("overflow", "anthropic", r"prompt is too long: \d|exceed context limit"),
    ("overflow", None, r"context.length.exceeded|maximum context length|context.?window.?exceeded|context overflow"),
    ("overflow", None, r"(exceed(s|ed)?|(long|larg|great)er than) .{0,40}context (window|length|size|limit)"),
    ("overflow", None, r"context (window|size|limit) (is |was )?(exceeded|full)|(prompt|input) is too long"),
    ("tools-off", "llama-server", r"requires --jinja|cannot use (tools with stream|custom grammar constraints with)"),
    ("tools-off", "vllm", r"--enable-auto-tool-choice|--tool-call-parser"),
    ("tools-off", "ollama", r"does not support tools"),
    ("schema", "llama-server", r"json schema conversion failed|failed to parse (grammar|tools)|unrecognized schema"),
    ("schema", "llama-server", r"error (parsing grammar|resolving ref)|number of repetitions exceeds"),
    ("schema", "ollama", r"cannot unmarshal .{0,80}\btools\."),
    ("template", "lm-studio", r"error rendering prompt with jinja"),
    (
        "template",
        "llama-server",
        r"while executing \w+ at line|at row \d+, column \d|unable to generate parser for this template",
    ),
    ("template", "ollama", r"template: .{0,40}(executing|:\d+:)"),
    ("template", None, r"jinja|template.?error|raise_exception|chat.template|undefinederror|roles must alternate"),
    ("template", None, r"system message must be|no user query found|can only get item pairs from a mapping"),
    ("template", None, r"only supports single tool.calls|tool call id(s should be| was)"),
    # vLLM gives a template's own words, with nothing to say where they come from.
    ("template", None, r"unexpected (message )?role|system role not supported|only [\w ,]{1,60} roles are supported"),
    ("template", None, r"message has tool role, but|cannot pass both content and thinking|containing <\|channel"),
    ("template", None, r"can only concatenate str|'\w+ object' has no attribute|assistant message must have a string"),
    ("pairing", None, r"must be followed by tool messages|must be a response to a prece|no tool (output|call) found"),
    ("pairing", None, r"tool_use.? ids were found without|unexpected .?tool_use_id|same number of function calls"),
    ("arguments", None, r"(function|call|tool_calls?)\W.{0,40}arguments|tool_use\.input|arguments.{0,40}valid json"),
    ("arguments", None, r"unterminated string|expecting (value|property name|.{1,3} delimiter)|extra data: line"),
    ("schema", None, r"invalid (json )?schema for (function|tool)|\btools(\[|\.|['\"], )\d|input_schema"),
    ("schema", None, r"invalid .?tools\b|tool names must be unique|too many tools|grammar (error|compilation)"),
    ("schema", None, r"of tool must be|not supported by xgrammar|function name was |function\W{1,40}parameters\b"),
    ("tools-off", None, r"(not|n't) support .{0,20}\b(tool|function.call)|support tool use"),
    (
        "tools-off",
        None,
        r"\b(tools?|tool.choice|function.calling)\b.{0,40}(not (supported|enabled|allowed)|unsupported)",
    ),
    ("tools-off", None, r"(unsupported|unrecognized|unknown|invalid) .{0,30}\b(tools|tool_choice)\b"),
    ("unavailable", "llama-server", r"loading model"),
    ("unavailable", None, r"out of memory|model.{0,120}(not found|not loaded|does not exist)|runner|overloaded"),
)
_ERROR_KINDS: dict[str | None, ServerKind] = {"BadRequestError": "vllm", "unavailable_error": "llama-server"}
_NOT_ABOUT_THE_BODY = frozenset({401, 402, 403, 408, 429})
_CONTEXT = (
    r"(?:context (?:size|length|window)(?: is| of)?(?: only)?|maximum model length of|n_ctx|tokens >"
    r"|max_model_len|max_total_tokens)\W{1,3}(\d{3,9})\b"
)
_PROMPT = (
    r"(?:request \(|keep the first|resulted in|request has|too long:|n_keep(?::| \()|prompt \(length|you passed"
    r"|prompt contains|input length \() ?(\d{3,9})\b(?! (?:input )?characters)"
)


@dataclass(frozen=True, slots=True)
class ServerFailure:
    meaning: Meaning
    server: ServerKind | None
    message: str
    summary: str
    """A sentence, without its full stop, that gives the status and the server's words."""
    context: int | None
    prompt_tokens: int | None


def failure_of(seen: Observation) -> ServerFailure | None:
    """Return the error that the server reported, by its status or inside a 200."""
    reply, status = seen.reply, seen.status
    refused = status is not None and status >= 400
    if not (refused or reply.error or reply.stop == "error") or seen.answered_by_proxy:
        return None
    error = reply.error
    # A gateway that finishes with "error" gives its reason as the content.
    aborted = reply.stop == "error" and reply.finish_reason != "error"
    message = error.message if error else f"finish reason {reply.finish_reason}" if aborted else reply.content
    kind, fields = (error.kind, error.fields) if error else (None, {})
    # LM Studio says only "Invalid", and names the field apart.
    if (field := as_text(fields.get("param"))) and field not in message:
        message = f"{message} ({field})"
    text = f"{message[:_READ_CHARS]} {kind or ''} {fields.get('code', '')!s:.80}".lower()
    meaning, server = ("unavailable", None) if status in _NOT_ABOUT_THE_BODY else _classify(text)
    opening = f"The server answered {status}" if refused else f"The server reported an error inside a {status}"
    return ServerFailure(
        meaning=meaning,
        server=server or _ERROR_KINDS.get(kind),
        message=message[:_READ_CHARS],
        summary=f"{opening}: {quote(message, 300)}" if message.strip() else f"{opening}, with no message",
        context=_token_count(fields.get("n_ctx"), _CONTEXT, text) if meaning == "overflow" else None,
        prompt_tokens=_token_count(fields.get("n_prompt_tokens"), _PROMPT, text) if meaning == "overflow" else None,
    )


@lru_cache(maxsize=16)
def _classify(text: str) -> tuple[Meaning, ServerKind | None]:
    rows = ((meaning, server) for meaning, server, pattern in _MESSAGES if re.search(pattern, text))
    return next(rows, ("unknown", None))


def _token_count(given: object, pattern: str, text: str) -> int | None:
    if isinstance(given, int) and 0 < given < 10**9:
        return given
    match = re.search(pattern, text)
    return int(match[1]) if match else None
