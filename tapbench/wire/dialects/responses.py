"""OpenAI's Responses API.

A stream sends each text up to three times: in deltas, in the finished item, and in the closing response. The last
that is not empty counts. A tool that the server runs itself is not a call, since the client sends no result.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from tapbench.wire import limits
from tapbench.wire.dialect_spec import ChatConversion, DialectSpec
from tapbench.wire.draft import CallDraft, ReplyReader
from tapbench.wire.error_bodies import reported_error
from tapbench.wire.model import REFERENCE, Interlude, Json, Message, Reply, Request
from tapbench.wire.request_fields import LocatedMessage, content_of, kind_of, plain_text, role_of, system_messages
from tapbench.wire.shapes import Object, as_count, as_id, as_list, as_object, as_objects, as_text
from tapbench.wire.write import (
    arguments_as_text,
    chat_tool,
    present,
    response_format,
    with_ids,
)

# Built-in tools that the client runs: the tool's name, and the field that holds its arguments.
_CLIENT_TOOLS = {
    "local_shell_call": ("local_shell", "action"),
    "shell_call": ("shell", "action"),
    "computer_call": ("computer_use_preview", "action"),
    "apply_patch_call": ("apply_patch", "operation"),
    "tool_search_call": ("tool_search", "arguments"),
}
_CALL_KINDS = ("function_call", "custom_tool_call", *_CLIENT_TOOLS)
_RESULT_KINDS = ("tool_search_output", *(f"{kind}_output" for kind in _CALL_KINDS))
_INTERLUDES: dict[str, Interlude] = {
    "compaction": "compaction",
    "compaction_summary": "compaction",
    "mcp_approval_request": "approval",
}
# The event's name without ".delta" or ".done": the kind of item, the part of it, and the field of the ".done" event.
_TEXT_EVENTS = {
    "response.output_text": ("message", "text", "text"),
    "response.refusal": ("message", "text", "refusal"),
    "response.reasoning_text": ("reasoning", "thought", "text"),
    "response.reasoning": ("reasoning", "thought", "text"),
    "response.reasoning_summary_text": ("reasoning", "summary", "text"),
    "response.function_call_arguments": ("call", "", "arguments"),
    "response.custom_tool_call_input": ("call", "", "input"),
}
_FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done", "response.cancelled")


@dataclass(slots=True)
class _OutputItem:
    kind: str
    text: list[str] = field(default_factory=list)
    thought: list[str] = field(default_factory=list)
    summary: list[str] = field(default_factory=list)
    call: CallDraft | None = None
    is_done: bool = False

    @property
    def reasoning(self) -> list[str]:
        return self.thought or self.summary

    def update(self, later: "_OutputItem") -> None:
        self.text, self.thought = later.text or self.text, later.thought or self.thought
        self.summary = later.summary or self.summary
        if self.call and later.call:
            later.call.id, later.call.name = later.call.id or self.call.id, later.call.name or self.call.name
            later.call.namespace = later.call.namespace or self.call.namespace
            later.call.pieces = later.call.pieces or self.call.pieces
        self.call = later.call or self.call


def _parse_item(fields: Object) -> _OutputItem:
    kind = kind_of(fields) or "message"
    if kind in _CALL_KINDS and _runs_on_client(fields):
        return _OutputItem("call", call=_parse_call(fields))
    if kind == "reasoning":
        thought, summary = plain_text(fields.get("content")), plain_text(fields.get("summary"))
        return _OutputItem(kind, thought=[thought] if thought else [], summary=[summary] if summary else [])
    if kind == "message":
        text, thought, _ = content_of(fields.get("content"))
        return _OutputItem(kind, [text] if text else [], [thought] if thought else [])
    return _OutputItem(kind)


def _runs_on_client(item: Object) -> bool:
    """Check whether the client runs this tool. A tool search runs on the server unless it says otherwise."""
    return not kind_of(item).startswith("tool_search") or item.get("execution") == "client"


def _parse_call(fields: Object) -> CallDraft:
    kind = kind_of(fields)
    call = CallDraft(as_id(fields.get("call_id")), as_text(fields.get("name")), freeform=kind == "custom_tool_call")
    call.namespace = as_text(fields.get("namespace"))
    if kind == "computer_call" and fields.get("actions"):  # the preview of this tool has one action a call
        call.name = "computer"
        call.add({"actions": fields["actions"]}, dict)
    elif kind in _CLIENT_TOOLS:
        call.name, key = _CLIENT_TOOLS[kind]
        call.add(fields.get(key) or {}, dict)
    else:
        call.add(fields.get("input" if call.freeform else "arguments", ""), str)
    return call


def read_messages(body: Object) -> list[LocatedMessage]:
    found = system_messages(body.get("instructions"))
    sent = body.get("input")
    if isinstance(sent, str):
        return [*found, LocatedMessage(Message("user", sent), (0,))]
    items = [(position, item) for position, item in enumerate(as_list(sent)) if isinstance(item, dict)]
    for is_assistant, run in groupby(items, lambda pair: _is_from_assistant(pair[1])):
        if is_assistant:
            found.append(_assistant_message(dict(run)))
        else:
            found += (
                LocatedMessage(message, (position,)) for position, item in run if (message := _other_message(item))
            )
    return found


def _is_from_assistant(item: Object) -> bool:
    kind = kind_of(item)
    if kind in ("message", ""):
        return role_of(item) == "assistant"
    return kind in ("reasoning", REFERENCE) or kind.endswith("_call")


def _assistant_message(run: dict[int, Object]) -> LocatedMessage:
    items = [_parse_item(fields) for fields in run.values()]
    text = "".join(piece for item in items for piece in item.text)
    reasoning = "".join(piece for item in items for piece in item.reasoning)
    calls = tuple(item.call.freeze() for item in items if item.call)
    held = tuple(REFERENCE for item in items if item.kind == REFERENCE)
    return LocatedMessage(Message("assistant", text, reasoning, calls, attachments=held), tuple(run))


def _other_message(item: Object) -> Message | None:
    kind = kind_of(item)
    if kind in _RESULT_KINDS and _runs_on_client(item):
        text, _, attachments = content_of(item.get("output"), "tool")
        return Message("tool", text, call_id=as_id(item.get("call_id") or item.get("id")), attachments=attachments)
    if kind == "message" or (not kind and "role" in item):
        role = role_of(item)
        text, _, attachments = content_of(item.get("content"), role)
        return Message(role, text, attachments=attachments)
    return None


class ResponsesReader(ReplyReader):
    stop_means_calls = True

    def __init__(self) -> None:
        super().__init__()
        self._streamed: list[_OutputItem] = []
        self._closing: list[_OutputItem] = []
        self._known: dict[tuple[str, Json], _OutputItem] = {}
        self._latest: dict[str, _OutputItem] = {}
        self._has_output = False

    def read(self, event: Object) -> bool:
        kind = kind_of(event)
        stream, _, phase = kind.rpartition(".")
        if stream in _TEXT_EVENTS:
            self._read_text(event, stream, is_delta=phase == "delta")
        elif stream == "response.output_item":
            self._read_item(event, is_done=phase == "done")
        elif "response" in event and kind.startswith("response."):
            self.note_envelope({key: event[key] for key in ("timings", "usage") if key in event})
            self._read_response(as_object(event["response"]), phase if kind in _FINAL_EVENTS else None)
        elif "output" in event or event.get("object") == "response":
            self._read_response(event, "")
        else:
            return kind.startswith("response.")
        return True

    def has_output(self) -> bool:
        return self._has_output

    def reply(self) -> Reply:
        for items in (self._closing, self._streamed):
            self.content = self.content or [piece for item in items for piece in item.text]
            self.reasoning = self.reasoning or [piece for item in items for piece in item.reasoning]
            self.calls = self.calls or [item.call for item in items if item.call]
            self.hosted_calls = self.hosted_calls or sum(item.kind.endswith("_call") for item in items)
        return super().reply()

    def _read_response(self, response: Object, ending: str | None) -> None:
        self.note_envelope(response)
        self.error = self.error or reported_error(response)
        if ending is not None:
            self.finished = True
            reason = as_text(as_object(response.get("incomplete_details")).get("reason"))
            self.finish_reason = reason or as_text(response.get("status")) or ending
            items = as_objects(response.get("output"))
            limits.check(len(items), limits.PARTS, "items")
            self._closing = [self._note_output(_parse_item(fields)) for fields in items]

    def _read_item(self, event: Object, *, is_done: bool) -> None:
        fields = as_object(event.get("item"))
        item = self._note_output(_parse_item(fields))
        keys = [as_id(fields.get("id")), as_id(fields.get("call_id")), as_count(event.get("output_index"))]
        earlier = self._find(item.kind, keys) if is_done else None
        if earlier and not earlier.is_done:
            earlier.update(item)
            earlier.is_done = True
            return
        item.is_done = is_done
        if item.call and not is_done:  # the arguments of an item that has just begun are only a placeholder
            item.call.wrong_type = None
            item.call.pieces = [piece for piece in item.call.pieces if piece != "{}"]
        self._begin(item, keys)

    def _read_text(self, event: Object, stream: str, *, is_delta: bool) -> None:
        kind, part, done_key = _TEXT_EVENTS[stream]
        text = as_text(event.get("delta" if is_delta else done_key))
        if not text:
            return
        keys = [as_id(event.get("item_id")), as_count(event.get("output_index"))]
        item = self._find(kind, keys) or self._begin(
            _OutputItem(kind, call=CallDraft() if kind == "call" else None), keys
        )
        pieces = item.call.pieces if item.call else getattr(item, part)
        if item.call and not is_delta:
            pieces.clear()
        if is_delta or not pieces:
            pieces.append(text)
            self.reasoning_pieces += kind == "reasoning"
        self._has_output = True

    def _find(self, kind: str, keys: list[Json]) -> _OutputItem | None:
        """Find the item that an event continues. llama-server sends no index, and some gateways change the id."""
        for key in keys:
            if item := self._known.get((kind, key)):
                return item
        latest = self._latest.get(kind)
        return latest if latest and not latest.is_done else None

    def _begin(self, item: _OutputItem, keys: list[Json]) -> _OutputItem:
        self._streamed.append(item)
        self._latest[item.kind] = item
        self._known.update(((item.kind, key), item) for key in keys if key is not None)
        return item

    def _note_output(self, item: _OutputItem) -> _OutputItem:
        self._has_output = self._has_output or bool(item.text or item.reasoning or item.call)
        self.interlude = self.interlude or _INTERLUDES.get(item.kind)
        return item


def _read_history_id(request: Request) -> Request:
    conversation = request.settings.get("conversation")
    ids = (request.settings.get("previous_response_id"), conversation, as_object(conversation).get("id"))
    return replace(request, previous_response_id=next(filter(None, map(as_text, ids)), None))


def _write_items(messages: Sequence[Message], after: int) -> list[Object]:
    paired = list(with_ids(messages, after))
    custom_ids = {call.id for message in paired for call in message.calls if call.freeform}
    return [item for at, message in enumerate(paired, after) for item in _write_message(message, at, custom_ids)]


def _write_message(message: Message, position: int, custom_ids: set[str | None]) -> Iterator[Object]:
    if message.role == "tool":
        kind = "custom_tool_call_output" if message.call_id in custom_ids else "function_call_output"
        yield {"type": kind, "call_id": message.call_id, "output": message.text}
        return
    if message.role != "assistant":
        yield {"type": "message", "role": message.role, "content": message.text}
        return
    if message.reasoning:
        thought = {"type": "reasoning_text", "text": message.reasoning}
        yield {"type": "reasoning", "id": f"rs_{position}", "summary": [], "content": [thought]}
    if message.text or not (message.calls or message.reasoning):
        # llama-server needs the type, and vLLM the id and the status.
        content = [{"type": "output_text", "text": message.text, "annotations": []}]
        envelope = {"type": "message", "id": f"msg_{position}", "status": "completed"}
        yield {**envelope, "role": "assistant", "content": content}
    for call in message.calls:
        named = {"call_id": call.id, "name": call.name or ""} | present(namespace=call.namespace)
        if call.freeform:
            yield {"type": "custom_tool_call", **named, "input": call.arguments}
        else:
            yield {"type": "function_call", **named, "arguments": arguments_as_text(call)}


def _text_as_chat(text: Json) -> Object:
    return response_format(as_object(text).get("format")) | present(verbosity=as_object(text).get("verbosity"))


def _unsupported_in_chat(item: Object) -> str | None:
    kind = kind_of(item) or ("message" if "role" in item else REFERENCE)
    calls = ("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")
    searches = ("tool_search_call", "tool_search_output") if _runs_on_client(item) else ()
    return None if kind in ("message", "reasoning", "additional_tools", *calls, *searches) else kind


SPEC = DialectSpec(
    path="/v1/responses",
    provider="openai",
    items_key="input",
    system_key="instructions",
    read_messages=read_messages,
    reply_reader=ResponsesReader,
    write_items=_write_items,
    write_tool=lambda tool: {"type": "function"} | chat_tool(tool)["function"],
    write_sampling=lambda limit, sampling: {"max_output_tokens": limit} | sampling,
    format_field="text.format",
    write_format=lambda schema: (
        {"type": "json_object"} if schema is None else {"type": "json_schema", "name": "response", "schema": schema}
    ),
    to_chat=ChatConversion(
        renamed={
            "max_output_tokens": lambda limit: {"max_tokens": limit},
            "reasoning": lambda reasoning: present(reasoning_effort=as_object(reasoning).get("effort")),
            "text": _text_as_chat,
            "top_logprobs": lambda count: {"logprobs": True, "top_logprobs": count} if count else {},
        },
        dropped="store include metadata truncation background stream_options max_tool_calls prompt_cache_key "
        "prompt_cache_retention safety_identifier service_tier client_metadata context_management "
        "previous_response_id conversation prompt prompt_cache_options background_options storage_routing",
        server_state=("previous_response_id", "conversation", "prompt"),
        unsupported_item=_unsupported_in_chat,
    ),
    read_own_settings=_read_history_id,
    server_keeps_history=True,
    items_may_be_text=True,
)
