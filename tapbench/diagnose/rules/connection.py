"""The connection: does the server take the request, and does its whole reply arrive?

An error whose meaning is not known is quoted, and its fix makes no guess.
"""

import re
from collections.abc import Iterator

from tapbench.diagnose import remedies
from tapbench.diagnose.chances import Feature
from tapbench.diagnose.excerpts import because, clip
from tapbench.diagnose.history import pair_up
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.registry import Fix, Symptom, Trait, rule
from tapbench.diagnose.room import NEARLY_FULL
from tapbench.diagnose.server_errors import ServerFailure, failure_of
from tapbench.diagnose.tokens import context_of, estimate_request
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import EMPTY_BODY, Request

_READ_THE_LOG = "Read the server's log at this time."
_BROKE_OFF = f"{_READ_THE_LOG} If the server went on with the request, a proxy in front of it closed the connection."
_WAIT = "Wait until the server has loaded the model and has a free slot, then retry."
_LONGER_TIMEOUT = "Raise the timeout of the server, or of the gateway before it: a long prompt can take minutes."
_STATUS_FIXES: dict[int | None, Fix] = {
    401: "Give the framework the server's API key.",
    403: "Check that the API key may use this model.",
    408: _LONGER_TIMEOUT,
    413: "Raise the limit on request size in the server, or in the proxy before it.",
    429: "Send fewer requests at a time, or check the account's quota.",
    502: remedies.StartBackend(),
    503: _WAIT,
    504: _LONGER_TIMEOUT,
    529: "The server is overloaded. Wait, then retry.",
    **dict.fromkeys((301, 302, 307, 308), "The server redirects: use the address in the reply's Location header."),
}
_MEANING_FIXES: dict[str, Fix] = {
    "no-backend": remedies.StartBackend(),
    "crash": "The process that runs the model ended. The server's log says why.",
    "busy": _WAIT,
    "timeout": _LONGER_TIMEOUT,
}
_EXPLAINED = (Trait.EXPLAINS_FAILURE, "schema-violation", "tool-choice-ignored")
"""Some servers check the model's output themselves, and report those two as errors."""
_PARTS_OF_ROUTES = re.compile(r"(?:/(?:v1|api|chat|completions|generate|messages|responses|models|tags)?){0,8}")


@rule("stream-cut", 3, "error", unless=_EXPLAINED, needs=Feature.TURN | Feature.STREAM)
def stream_cut(seen: Observation, request: Request) -> Iterator[Symptom]:
    """The server's stream ends early, or with an error that no other code explains. Not when the client left."""
    reply = seen.reply
    if not reply.streamed or seen.status is None or seen.status >= 300:
        return
    text, arguments = len(reply.content) + len(reply.reasoning), sum(len(call.arguments) for call in reply.calls)
    came = f"{text:,} characters of text" + (f" and {arguments:,} of arguments" if reply.calls else "")
    if failure := failure_of(seen):
        yield Symptom(f"{failure.summary}, after {came}.", _failure_fix(seen, request, failure), "error event")
    elif not reply.finished and seen.outcome in ("complete", "upstream-cut"):
        how = "The connection dropped" if seen.outcome == "upstream-cut" else "The stream ended"
        if text or reply.calls:
            yield Symptom(f"{how} after {came}, with no finish reason.", _BROKE_OFF, "ended early")
        else:
            yield Symptom(f"{how} before any output, with no error.", _silence_fix(seen, request), "no output")


@rule("upstream-error", 3, "error", unless=(*_EXPLAINED, "stream-cut"), needs=Feature.TURN)
def upstream_error(seen: Observation, request: Request) -> Iterator[Symptom]:
    """Any other failure of a generation request: an error status, no connection, or a reply that cannot be read."""
    reply, status = seen.reply, seen.status
    if seen.outcome == "unreachable" and status == 503:
        evidence = because("tapbench refused the request", seen.failure)
        yield Symptom(evidence, "Send less at once, or give tapbench more open files: `ulimit -Hn`.", "no descriptors")
    elif seen.outcome == "unreachable":
        evidence = because("The request reached no server", seen.failure)
        yield Symptom(evidence, "Start the server, or correct its address.", "unreachable")
    elif seen.outcome == "too-large" and seen.answered_by_proxy:
        evidence = because("tapbench refused the request", seen.failure)
        yield Symptom(evidence, "Restart tapbench serve with a larger --max-body, or send less.", "too large")
    elif failure := failure_of(seen):
        steps, orphans = pair_up(request)
        if failure.meaning == "pairing" and (orphans or any(step.result_index is None for step in steps)):
            return  # Layer 4 reports it.
        yield Symptom(f"{failure.summary}.", _failure_fix(seen, request, failure), f"status {status}")
    elif seen.outcome == "upstream-cut" and (seen.answered_by_proxy or not reply.finished):
        yield Symptom(because("The connection dropped", seen.failure), _BROKE_OFF, "dropped")
    elif seen.outcome == "complete" and (seen.garbled or not reply.finished) and status is not None and status < 300:
        check = "Check that the upstream URL is the model server's own, and that it has this route."
        fix: Fix = check, _base_url_fix(seen, request) or ""
        if request.messages and reply.unreadable == EMPTY_BODY and not _base_url_fix(seen, request):
            fix = _silence_fix(seen, request)
        yield Symptom(
            f"The server answered {status}, but {clip(reply.unreadable or 'its reply is not whole')}.",
            fix,
            "unreadable",
        )


def _failure_fix(seen: Observation, request: Request, failure: ServerFailure) -> Fix:
    meaning, api = failure.exact_meaning, DIALECTS[request.dialect]
    if meaning == "no-route":
        absent = f"Check the base URL. If it is right, this server has no {api.path}: update it, or use another API."
        return _base_url_fix(seen, request) or absent
    if meaning == "no-model":
        return _model_fix(seen, request)
    if meaning == "no-memory":
        return remedies.LessMemory()
    if failure.meaning == "arguments" and api.refuses_text_arguments and any(m.calls for m in request.messages):
        return f"Have the framework send each call's arguments back as an object: {api.path} takes no JSON text."
    general = "Correct what the server's message names." if 400 <= (seen.status or 0) < 500 else _READ_THE_LOG
    return _MEANING_FIXES.get(meaning) or _STATUS_FIXES.get(seen.status, general)


def _base_url_fix(seen: Observation, request: Request) -> str | None:
    """Return the fix for a path that is not the API's usual one, because its base lacks /v1 or has too much.

    A path with a prefix of its own belongs to a gateway or a provider, whose routes are not known.
    """
    usual, sent = DIALECTS[request.dialect].path, seen.path.rstrip("/")
    own_end = usual.removeprefix("/v1")
    if sent == usual or not (sent.endswith(own_end) and _PARTS_OF_ROUTES.fullmatch(sent.removesuffix(own_end))):
        return None
    went = f"The request went to {clip(sent)}, not {usual}."
    if sent == own_end:
        return f"{went} Add /v1 to the end of the framework's base URL."
    if sent.endswith(usual):
        return f"{went} Take {sent.removesuffix(usual)} out of the framework's base URL."
    return f"{went} Make the framework's base URL end in /v1, in place of {sent.removesuffix(own_end)}."


def _model_fix(seen: Observation, request: Request) -> str:
    """Frameworks choose a provider by a prefix on the model's name, and some then fail to take it off."""
    prefixed, server = re.fullmatch(r"([\w-]+[:/])(.+)", request.model or ""), _letters(seen.server.name or "")
    if prefixed and server and _letters(prefixed[1]).startswith(server):
        return (
            f"Send the model's name as {clip(prefixed[2])}: {prefixed[1]} is the framework's prefix, not a part of it."
        )
    return "Send the model's name exactly as the server lists it, or install or load that model."


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _silence_fix(seen: Observation, request: Request) -> Fix:
    """A server that has sent its 200 before it reads the prompt has no status left with which to refuse it."""
    context, size = context_of(seen), estimate_request(request)
    look = f"Send the request again without streaming, to see the error. {_READ_THE_LOG}"
    look = look if request.stream else _READ_THE_LOG
    if seen.server.hosted or (context and size < NEARLY_FULL * context):
        return look
    overflow = f"Some servers answer so to a prompt that overflows the context, and this one takes about {size:,.0f}"
    return f"{overflow} tokens. {look} If the context is too small:", remedies.MoreContext()
