"""What a server's error means.

The words of one program are rows in its file in `servers/`. The rows here are those that many programs share. The first
row that matches wins. Some errors quote the model's text or the request, which can hold any words, so those rows come
first, and only the start of a message is read.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from tapbench.diagnose.excerpts import quote
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.traits import ErrorRow, Meaning
from tapbench.wire.shapes import as_text

_READ_CHARS = 1500
_FIRST_ROWS: tuple[ErrorRow, ...] = (
    ("no-model", r"^(the )?model \S{1,200} (not found|does not exist)"),
    ("no-backend", r"^[\w :-]{0,60}failed to start command '"),
)
"""These quote a model's name or a command line, in which another row could find its words."""
_TELLING_ROWS: tuple[ErrorRow, ...] = (
    ("invalid-call", r"parameters for tool \S+ did not match schema"),
    ("wrong-choice", r"tool.choice is \w+, but (the )?model (did not call|called) a tool"),
    ("parser", r"failed to (parse|generate) (a valid |the )?(tool|function).?call|tool_use_failed"),
    ("parser", r"failed to parse (the )?(model|chat|generated) (output|response)|tool.?(call.)?parser (error|fail)"),
    ("overflow", r"input length .{0,30}exceeds the maximum|tokens \+ .max_new_tokens. must be"),
    ("overflow", r"context.length.exceeded|maximum context length|context.?window.?exceeded|context overflow"),
    ("overflow", r"(exceed(s|ed)?|(long|larg|great)er than) .{0,40}context (window|length|size|limit)"),
    ("overflow", r"context (window|size|limit) (is |was )?(exceeded|full)|(prompt|input) is too long"),
    ("overflow", r"too.many.(prompt|input).tokens|length of (all|the) messages is too long"),
    ("shared-overflow", r"failed to decode.{0,40}context size"),
    ("no-memory", r"out of (\w+ )?memory|outofmemory|(failed|unable) to allocate"),
)
"""These are tried among the programs' own rows, in the order of `_TURNS`."""
_TURNS: tuple[tuple[Meaning, ...], ...] = (
    ("invalid-call", "wrong-choice"),
    ("parser", "arguments", "any-arguments"),
    ("shared-overflow",),
    ("overflow",),
    ("tools-off",),
    ("schema", "schema-limit"),
    ("template",),
    ("no-memory",),
)
_LOOSE_ROWS: tuple[ErrorRow, ...] = (
    ("template", r"jinja|template.?error|raise_exception|chat.template|undefinederror|roles must alternate"),
    ("template", r"system message must be|no user query found|can only get item pairs from a mapping"),
    ("template", r"only supports single tool.calls|tool call id(s should be| was)"),
    # Some servers give a template's own words, with nothing to say where they come from.
    ("template", r"unexpected (message )?role|system role not supported|only [\w ,]{1,60} roles are supported"),
    ("template", r"message has tool role, but|cannot pass both content and thinking|containing <\|channel"),
    ("template", r"can only concatenate str|'\w+ object' has no attribute|assistant message must have a string"),
    ("pairing", r"must be followed by tool messages|must be a response to a prece|no tool (output|call) found"),
    ("pairing", r"tool_use.? ids were found without|unexpected .?tool_use_id|same number of function calls"),
    ("schema", r"\btools(\[|\.|['\"], )(\d|list\[)"),  # A path into the tools may end in any word, even "arguments".
    ("arguments", r"(function|call|tool_calls?)\W.{0,40}arguments|tool_use\.input|arguments.{0,40}valid json"),
    ("arguments", r"unterminated string|expecting (value|property name|.{1,3} delimiter)|extra data: line"),
    ("schema", r"invalid (json )?schema for (function|tool)|input_schema"),
    ("schema", r"invalid .?tools\b|tool names must be unique|too many tools|grammar (error|compilation)"),
    ("schema", r"of tool must be|not supported by xgrammar|function name was |function\W{1,40}parameters\b"),
    ("tools-off", r"(not|n't) support .{0,20}\b(tool|function.call)|support tool use"),
    ("tools-off", r"\b(tools?|tool.choice|function.calling)\b.{0,40}(not (support|enabled|allowed)|unsupported)"),
    ("tools-off", r"(unsupported|unrecognized|unknown|invalid) .{0,30}\b(tools|tool_choice)\b"),
    ("no-memory", r"(insufficient|not enough) (\w+ )?memory"),
    ("no-model", r"model.{0,120}(not found|not loaded|does not exist)|(invalid|unknown) model (name|id)|no such model"),
    ("no-route", r"^\W*(404:? )?(page |file |route )?not found\b|^http 40[45]\b|<title>40[45] |^method not allowed"),
    ("no-route", r"cannot post /|(unknown|invalid) (request )?(url|endpoint|route)|route \S+ not found"),
    ("no-backend", r"connection (error|refused)|econnrefused|(cannot|could not|failed to|unable to) connect"),
    ("no-backend", r"no healthy upstream|upstream connect error|actively refused|all connection attempts failed"),
    ("timeout", r"(request|upstream|read|connection) timed out|gateway time-?out|\.timeout\b|server_timeout"),
    ("busy", r"overloaded|server (is )?busy"),
    ("unavailable", r"runner"),
)
"""These are tried last."""
_BROADER: dict[Meaning, Meaning] = {
    "any-arguments": "arguments",
    "shared-overflow": "overflow",
    "schema-limit": "schema",
}
_BROADER |= dict.fromkeys(
    ("no-route", "no-model", "no-memory", "no-backend", "crash", "busy", "timeout"), "unavailable"
)
_BROADER |= dict.fromkeys(("null-content", "parts-for-string", "content-part", "text-only"), "refused")
_BROADER |= dict.fromkeys(("call-output", "input-item", "reasoning-item"), "refused")
_NOT_ABOUT_THE_BODY = frozenset({401, 402, 403, 408, 429})
_CONTEXT = (
    r"(?:context (?:size|length|window)(?: is| of)?(?: only)?|maximum model length of|n_ctx|tokens >"
    r"|max_model_len|max_total_tokens|limit: \d+ \+ \d+ >|max_new_tokens. must be <|\d\.this model supports at most)"
    r"\W{1,3}(\d{3,9})\b"
)
_PROMPT = (
    r"(?:request \(|keep the first|resulted in|request has|too long:|n_keep(?::| \()|prompt \(length|you passed"
    r"|prompt contains|^prompt length|input length \(|context limit:|\. given:"
    r"|[(:](?= ?\d+ (?:in the|tokens from the input) messages))"
    r" ?(\d{3,9})\b(?! (?:input )?characters)"
)


@dataclass(frozen=True, slots=True)
class ServerFailure:
    meaning: Meaning
    exact_meaning: Meaning
    """The same, or a narrower meaning such as "shared-overflow"."""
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
    exact = "unavailable" if status in _NOT_ABOUT_THE_BODY else _classify(text, seen.known_errors)
    meaning = _BROADER.get(exact, exact)
    opening = f"The server answered {status}" if refused else f"The server reported an error inside a {status}"
    return ServerFailure(
        meaning=meaning,
        exact_meaning=exact,
        message=message[:_READ_CHARS],
        summary=f"{opening}: {quote(message, 300)}" if message.strip() else f"{opening}, with no message",
        context=_token_count(fields.get("n_ctx"), _CONTEXT, text) if meaning == "overflow" else None,
        prompt_tokens=_token_count(fields.get("n_prompt_tokens"), _PROMPT, text) if meaning == "overflow" else None,
    )


@lru_cache(maxsize=16)
def _classify(text: str, known: tuple[ErrorRow, ...]) -> Meaning:
    rows = (*_FIRST_ROWS, *sorted((*known, *_TELLING_ROWS), key=_turn_of), *_LOOSE_ROWS)
    return next((meaning for meaning, pattern in rows if re.search(pattern, text)), "unknown")


def _turn_of(row: ErrorRow) -> int:
    return next((turn for turn, meanings in enumerate(_TURNS) if row[0] in meanings), len(_TURNS))


def _token_count(given: object, pattern: str, text: str) -> int | None:
    if isinstance(given, int) and 0 < given < 10**9:
        return given
    match = re.search(pattern, text)
    return int(match[1]) if match else None
