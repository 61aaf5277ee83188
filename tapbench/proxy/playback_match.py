"""Decides whether a request matches a recorded one, and lists how two requests differ.

A request is reduced to the facts that decide its reply, and these are compared as a call's arguments are: key order,
spacing and 5 against 5.0 make no difference. Call ids are replaced by the calls' places, since clients make up their
own. Sampling settings are left out, as clients work some of them out afresh; the format asked of the reply is not.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from tapbench.agents.general import AGENT as GENERAL
from tapbench.agents.interface import Agent
from tapbench.proxy.playback_folders import renamed
from tapbench.record import redact
from tapbench.store.playback import bare_path, request_key
from tapbench.wire.calls import Difference, argument_differences, arguments_or_text, call_key
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.encoding import decode
from tapbench.wire.exchange import HeaderPairs, header
from tapbench.wire.jsontext import dumps, loads_clean
from tapbench.wire.model import Json, Message, Request, ToolCall
from tapbench.wire.parse import dialect_of, parse_request
from tapbench.wire.request_fields import attached_data, reply_format
from tapbench.wire.shapes import Object


@dataclass(frozen=True, slots=True)
class ComparableRequest:
    path: str
    parsed: Request | None
    key: int
    """A coarse hash, by which the database finds candidates."""
    identity: str
    """Equal for two requests exactly when they match."""
    _facts: ToolCall

    @classmethod
    def of(cls, method: str, path: str, query: str, headers: HeaderPairs, body: bytes) -> "ComparableRequest":
        dialect, encoding = dialect_of(method, path), header(headers, "content-encoding")
        try:
            request = parse_request(dialect, body, encoding) if dialect else None
        except ValueError:
            request = None
        facts: Object = {"method": method, "path": bare_path(path)}
        if request is None:
            facts |= {"query": "&".join(sorted(redact.query(query).split("&"))), "body": _json_or_digest(body)}
        else:
            facts |= _compared_fields(request)
            if any(message.attachments for message in request.messages):
                items = loads_clean(decode(body, encoding) if encoding else body)[DIALECTS[request.dialect].items_key]
                facts["attachments"] = sorted(_digest(data.encode()) for data in attached_data(items))
        written = ToolCall(None, None, dumps(facts))
        return cls(path, request, request_key(method, path, body, request), call_key(written), written)

    @property
    def messages(self) -> Sequence[Message]:
        return self.parsed.messages if self.parsed else ()

    def loosened(self, agent: Agent, ignored: Sequence[re.Pattern[str]]) -> "ComparableRequest":
        """Return it without the ignored text, and without what differs between two runs of the agent."""
        folders = {name: f"<folder {n}>" for n, name in sorted(agent.folders_in(self.messages).items(), reverse=True)}

        def loosen(text: str) -> str:
            for pattern in ignored:
                text = pattern.sub("", text)
            return renamed(text, folders)

        facts = json.loads(self._facts.arguments)
        turns = facts.get("messages", {}).values()
        stable = {"system": agent.stable_prompt, "user": agent.stable_prompt, "tool": agent.stable_result}
        for turn in turns if agent is not GENERAL else ():
            turn["text"] = stable.get(turn["role"], str)(turn["text"])
        written = ToolCall(None, None, dumps(_with_texts(facts, loosen)))
        return replace(self, identity=call_key(written), _facts=written)

    def differences_from(self, recorded: "ComparableRequest") -> list[Difference]:
        return argument_differences(recorded._facts, self._facts)


def _compared_fields(request: Request) -> Object:
    return {
        "model": request.model,
        "stream": request.stream,
        "tool_choice": request.tool_choice.name or request.tool_choice.mode,
        "response_format": reply_format(request.settings),
        "previous_response_id": request.previous_response_id,
        "tools": {
            tool.full_name: {"description": tool.description, "parameters": tool.parameters} for tool in request.tools
        },
        "messages": {str(number): turn for number, turn in enumerate(_compared_messages(request.messages), 1)},
    }


def _compared_messages(messages: Sequence[Message]) -> Iterator[Object]:
    """Yield the messages to compare. Results of parallel calls arrive in any order, so they are sorted by call."""
    places: dict[str | None, int] = {}
    for are_results, run in groupby(messages, lambda message: message.role == "tool"):
        if are_results:
            answers = sorted(((places.get(m.call_id, 0), m.text) for m in run), key=lambda answer: answer[0])
            yield from ({"role": "tool", "text": text} for _, text in answers)
            continue
        for message in run:
            places |= {call.id: place for place, call in enumerate(message.calls) if call.id}
            calls = [{"name": call.full_name or None, "arguments": arguments_or_text(call)} for call in message.calls]
            extras = {"reasoning": message.reasoning, "calls": calls}
            yield {"role": message.role, "text": message.text} | {key: part for key, part in extras.items() if part}


def _with_texts(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        return {name: _with_texts(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _json_or_digest(body: bytes) -> Json:
    try:
        return loads_clean(body)
    except ValueError:
        return _digest(body)


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()[:24]}"
