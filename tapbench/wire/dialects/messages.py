"""Anthropic's Messages API. A tool that the server runs itself is not a call, since the client sends no result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tapbench.wire import limits
from tapbench.wire.dialect_spec import ChatConversion, DialectSpec
from tapbench.wire.draft import CallDraft, ReplyReader, arguments_text
from tapbench.wire.model import Json, Message, ToolCall, Usage
from tapbench.wire.request_fields import LocatedMessage, content_of, kind_of, role_of, system_messages
from tapbench.wire.shapes import Object, as_count, as_id, as_list, as_object, as_text
from tapbench.wire.write import (
    arguments_as_object,
    present,
    response_format,
    thinking_switch,
    with_ids,
)

_PROMPT_KEYS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def read_messages(body: Object) -> list[LocatedMessage]:
    found = system_messages(body.get("system"))
    for position, item in enumerate(as_list(body.get("messages"))):
        if isinstance(item, dict):
            found += _read_item(item, position)
    return found


def _read_item(item: Object, position: int) -> Iterator[LocatedMessage]:
    """Yield each tool result as its own message, and then one message for the rest of the item."""
    role, content = role_of(item), item.get("content")
    blocks = as_list(content)
    calls, rest, others = [], [], []
    for number, block in enumerate(blocks):
        fields = as_object(block)
        if kind_of(fields) == "tool_result":
            text, _, attachments = content_of(fields.get("content"), "tool")
            result = Message("tool", text, call_id=as_id(fields.get("tool_use_id")), attachments=attachments)
            yield LocatedMessage(result, (position,), (number,))
            continue
        rest.append(number)
        if kind_of(fields) == "tool_use":
            name, toolset = (as_text(fields.get(key)) or None for key in ("name", "toolset_name"))
            arguments = arguments_text(fields.get("input"))
            calls.append(ToolCall(as_id(fields.get("id")), name, arguments, namespace=toolset))
        else:
            others.append(block)
    if rest or not blocks:
        text, reasoning, attachments = content_of(others if blocks else content, role)
        message = Message(role, text, reasoning, tuple(calls), attachments=attachments)
        yield LocatedMessage(message, (position,), None if len(rest) == len(blocks) else tuple(rest))


class MessagesReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int | None, CallDraft | None] = {}
        self._latest: CallDraft | None = None
        self._continued: set[int] = set()

    def read(self, event: Object) -> bool:
        kind = kind_of(event)
        if kind == "content_block_delta":
            self._read_delta(as_count(event.get("index")), as_object(event.get("delta")))
        elif kind == "content_block_start":
            self._latest = self._read_block(event.get("content_block"))
            self._blocks[as_count(event.get("index"))] = self._latest
        elif kind == "message_start":
            self._read_message(as_object(event.get("message")))
            self.usage_fields.pop("output_tokens", None)  # a placeholder until message_delta
        elif kind == "message_delta":
            self._note_recount(as_object(event.get("usage")))
            self.note_envelope(event)
            self._note_stop(as_object(event.get("delta")))
        elif kind == "message_stop":
            self.note_envelope(event)
            self.finished = True
        elif kind == "message" or "content" in event:
            self._read_message(event)
        else:
            return kind in ("ping", "content_block_stop")
        return True

    def usage(self) -> Usage:
        """Return the token counts, adding the cached tokens that `input_tokens` leaves out."""
        usage = super().usage()
        fresh, cached, written = (as_count(self.usage_fields.get(key)) for key in _PROMPT_KEYS)
        total = (fresh or 0) + (cached or 0) + (written or 0)
        if fresh is None or not total:
            return usage
        return replace(usage, prompt_tokens=total, cached_tokens=usage.cached_tokens if cached is None else cached)

    def _read_message(self, message: Object) -> None:
        self.note_envelope(message)
        self.add_text(as_text(message.get("content")))
        for block in as_list(message.get("content")):
            if len(self.calls) > limits.CALLS_IN_REPLY:
                break
            self._read_block(block)
        self._note_stop(message)

    def _note_recount(self, usage: Object) -> None:
        """Take the cache figures too, even zeros, where the server counts the prompt again, as after it compacts."""
        first, now = self.usage_fields.get("input_tokens"), usage.get("input_tokens")
        if first and now and first != now:
            self.usage_fields.update({key: usage[key] for key in _PROMPT_KEYS if usage.get(key) is not None})

    def _note_stop(self, fields: Object) -> None:
        if reason := as_text(fields.get("stop_reason")):
            self.finish_reason, self.finished = reason, True
            self.stop_sequence = as_text(fields.get("stop_sequence"))

    def _read_block(self, block: Json) -> CallDraft | None:
        fields = as_object(block)
        if kind_of(fields) == "compaction":
            self.interlude = "compaction"
        if kind_of(fields) != "tool_use":
            self.hosted_calls += kind_of(fields).endswith("_tool_use")
            self.add_text(*content_of([block])[:2])
            return None
        call = CallDraft(as_id(fields.get("id")), as_text(fields.get("name")))
        call.namespace = as_text(fields.get("toolset_name"))
        if "input" in fields:
            call.add(fields["input"], dict)
        self.calls.append(call)
        return call

    def _read_delta(self, index: int | None, delta: Object) -> None:
        self.add_text(as_text(delta.get("text")), as_text(delta.get("thinking")))
        fragment = delta.get("partial_json")
        if fragment and (call := self._blocks.get(index, self._latest)):
            if id(call) not in self._continued:  # the block's opening `input` was only a placeholder
                self._continued.add(id(call))
                call.pieces, call.wrong_type = [], None
            call.add(fragment, str)


def _write_items(messages: Sequence[Message]) -> list[Object]:
    """Write the items, with all the tool results of one turn in one user item, as the API requires."""
    items: list[Object] = []
    for position, message in enumerate(messages):
        if message.role == "tool":
            if position == 0 or messages[position - 1].role != "tool":
                items.append({"role": "user", "content": []})
            result = {"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}
            items[-1]["content"].append(result)
        elif message.calls or message.reasoning:
            items.append({"role": message.role, "content": list(_write_blocks(message))})
        else:
            items.append({"role": message.role, "content": message.text})
    return items


def _write_blocks(message: Message) -> Iterator[Object]:
    if message.reasoning:  # local servers send an empty signature, and take it back
        yield {"type": "thinking", "thinking": message.reasoning, "signature": ""}
    if message.text:
        yield {"type": "text", "text": message.text}
    for call in message.calls:
        block = {"type": "tool_use", "id": call.id, "name": call.name or "", "input": arguments_as_object(call)}
        yield block | present(toolset_name=call.namespace)


def _output_config_as_chat(config: Json) -> Object:
    fields = as_object(config)
    return response_format(fields.get("format")) | present(reasoning_effort=fields.get("effort"))


SPEC = DialectSpec(
    path="/v1/messages",
    provider="anthropic",
    items_key="messages",
    system_key="system",
    read_messages=read_messages,
    reply_reader=MessagesReader,
    write_items=lambda messages, after: _write_items(list(with_ids(messages, after))),
    write_tool=lambda tool: {"name": tool.name, "description": tool.description, "input_schema": tool.parameters},
    format_field="output_config.format",
    write_format=lambda schema: {"type": "json_schema", "schema": schema or {"type": "object"}},
    to_chat=ChatConversion(
        renamed={
            "stop_sequences": lambda stops: {"stop": stops} if stops else {},
            "thinking": lambda thinking: thinking_switch(kind_of(as_object(thinking)) != "disabled"),
            "output_config": _output_config_as_chat,
            "output_format": response_format,
        },
        dropped="metadata service_tier cache_control context_management betas anthropic_version anthropic_beta "
        "inference_geo speed mcp_servers container",
        server_state=("mcp_servers", "container", "thread"),
    ),
    required_headers=lambda api_key: {"anthropic-version": "2023-06-01"} | ({"x-api-key": api_key} if api_key else {}),
    feature_headers=("anthropic-version", "anthropic-beta"),
    takes_system_items=False,  # not every server takes a system role there
)
