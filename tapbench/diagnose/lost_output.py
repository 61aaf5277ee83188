"""What became of output that the model wrote and the client did not get whole."""

import json
import re
from collections.abc import Mapping, Sequence

from tapbench.diagnose.formats import CALL_END
from tapbench.diagnose.markup import calls_in_text
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.quoting import outside_thinking
from tapbench.diagnose.remedies import Remedy
from tapbench.diagnose.tokens import estimate, message_text
from tapbench.wire.model import Json, Request, ToolCall

_DENSE = 1.6
"""Code and numbers take up to this many times the tokens of their estimate."""
_FRAME_TOKENS = 4
"""The think tags and the end of the turn."""
_CALL_TOKENS, _ARGUMENT_TOKENS = 22, 6
"""The markup around a call, and around each of its arguments."""
_FEWEST_LOST = 8
_SHORTEST_CALL = 12
_MOST_GLUED = 64
_WORDS = re.compile(r"\w \w{1,30} \w")
_DECODER = json.JSONDecoder(strict=False)


class SeparateCalls(Remedy, frozen=True):
    def general_words(self) -> str:
        return (
            "Calls are glued together when a stream gives them all the same index. Update the server or the gateway, "
            "or have the framework start a new call at each new id. Until then, send parallel_tool_calls false, "
            "or do not stream."
        )

    def request_edits(self, request: Request) -> Mapping[str, Json]:
        return {"parallel_tool_calls": False}


def unseen_tokens(seen: Observation) -> int:
    """Return how many of the counted output tokens are in no part of the reply, or 0 if they are few."""
    reply = seen.reply
    if seen.server.hosted:
        return 0
    thinking = reply.usage.reasoning_tokens or _DENSE * estimate(reply.reasoning)
    markup = sum(_CALL_TOKENS + _ARGUMENT_TOKENS * call.arguments.count('":') for call in reply.calls)
    shown = thinking + _DENSE * estimate(message_text(reply.as_message())) + markup + _FRAME_TOKENS
    unseen = round((reply.usage.completion_tokens or 0) - shown)
    return unseen if unseen >= _FEWEST_LOST else 0


def has_room_for_call(seen: Observation) -> bool:
    """Tell whether the count of output tokens allows for a call beside the reasoning. With no count, it does."""
    usage = seen.reply.usage
    thinking = usage.reasoning_tokens or estimate(seen.reply.reasoning + seen.reply.content)
    return not seen.server.hosted and (
        not usage.completion_tokens or usage.completion_tokens - thinking >= _SHORTEST_CALL
    )


def ends_in_cut_call(seen: Observation, request: Request) -> bool:
    """Tell whether a limit ended the answer inside a call that is still text."""
    if not (request.tools and seen.answered and seen.hit_output_limit):
        return False
    answer = outside_thinking(seen.reply.content)
    start = max((leak.start for leak in calls_in_text(answer, request)), default=None)
    return start is not None and not _is_whole(answer[start:])


def _is_whole(call: str) -> bool:
    """Tell whether words follow a call's closing tag, or its JSON. JSON inside a tag's value is only an argument."""
    if closing := CALL_END.search(call):
        return bool(_WORDS.search(call, closing.end()))
    opening = re.match(r"(?:(?!<param|<arg_)[^{]){0,80}", call)
    values, rest = _leading_json(call[opening.end() if opening else 0 :])
    return bool(values and _WORDS.search(rest))


def glued_objects(call: ToolCall) -> list[Json]:
    """Return the JSON objects of arguments that are two or more in a row, and nothing else."""
    values, rest = _leading_json(call.arguments)
    return values if len(values) > 1 and not rest and not call.freeform else []


def is_glued_from(call: ToolCall, originals: Sequence[ToolCall]) -> bool:
    """Tell whether a call's arguments are those of several calls, one after the other."""
    sent = [value for original in originals for value in _leading_json(original.arguments)[0]]
    glued = glued_objects(call)
    return len(originals) > 1 and bool(glued) and all(value in sent for value in glued)


def _leading_json(text: str) -> tuple[list[Json], str]:
    """Return the JSON objects that open a text, and the rest."""
    values: list[Json] = []
    rest = text.strip()
    while rest.startswith("{") and len(values) < _MOST_GLUED:
        try:
            value, end = _DECODER.raw_decode(rest)
        except (ValueError, RecursionError):
            break
        values.append(value)
        rest = rest[end:].lstrip()
    return values, rest
