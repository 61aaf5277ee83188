"""One scenario, spelled on the wire in each of the four dialects, streamed or not.

A history is a list of `Message`s, and a tool is a dict of name, description and parameters.
"""

import json
from dataclasses import dataclass

from tapbench.wire.model import Message, ToolCall

DIALECTS = ("chat", "responses", "messages", "ollama")
PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "ollama": "/api/chat",
}


@dataclass(frozen=True)
class Answer:
    """What the server sends. `stop` is "end", "calls" or "length"; by default, what fits the calls."""

    content: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cut: bool = False
    """The stream ends before its closing events."""
    error: str | None = None
    """The stream ends with this error in place of its closing events."""


def system(text):
    return Message("system", text)


def user(text):
    return Message("user", text)


def assistant(text="", *calls):
    return Message("assistant", text, calls=calls)


def call(name, arguments=None, id="call_1"):
    return ToolCall(id, name, arguments if isinstance(arguments, str) else json.dumps(arguments or {}))


def result(of, text):
    return Message("tool", text, call_id=of.id, name=of.name)


def request_body(dialect, messages, tools=(), *, stream=False, choice=None, limit=None):
    """`choice` is "none", "required" or a tool's name. Ollama's own API has no such field."""
    body = {"model": "local", "stream": stream} | _REQUESTS[dialect](messages, tools, choice, limit)
    return json.dumps({key: value for key, value in body.items() if value not in (None, [], "")}).encode()


def reply_chunks(dialect, answer, *, stream=False):
    """The content type, and the body as network chunks."""
    whole, events, closing = _REPLIES[dialect](answer, answer.stop or ("calls" if answer.calls else "end"))
    if not stream:
        return "application/json", [json.dumps(whole).encode()]
    if answer.error:
        closing = [json.loads(error_body(dialect, answer.error))]
    events += [] if answer.cut else closing
    if dialect == "ollama":
        return "application/x-ndjson", [json.dumps(event).encode() + b"\n" for event in events]
    chunks = [_event(event) for event in events]
    done = dialect == "chat" and not (answer.cut or answer.error)
    return "text/event-stream", chunks + [b"data: [DONE]\n\n"] * done


def error_body(dialect, message):
    if dialect == "ollama":
        return json.dumps({"error": message}).encode()
    envelope = {} if dialect == "chat" else {"type": "error"}
    return json.dumps(envelope | {"error": {"type": "server_error", "message": message}}).encode()


def _event(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _as_object(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _known(**figures):
    return {name: value for name, value in figures.items() if value is not None}


def _chat_call(each):
    return {"id": each.id, "type": "function", "function": {"name": each.name, "arguments": each.arguments}}


def _ollama_call(each):
    return {"function": {"name": each.name, "arguments": _as_object(each.arguments)}}


def _responses_call(each):
    return {"type": "function_call", "call_id": each.id, "name": each.name, "arguments": each.arguments}


def _messages_call(each):
    return {"type": "tool_use", "id": each.id, "name": each.name, "input": _as_object(each.arguments)}


def _chat_request(messages, tools, choice, limit):
    def spell(message):
        calls = [_chat_call(each) for each in message.calls] or None
        return _known(role=message.role, content=message.text, tool_calls=calls, tool_call_id=message.call_id)

    named = {"type": "function", "function": {"name": choice}}
    return {
        "messages": [spell(message) for message in messages],
        "tools": [{"type": "function", "function": tool} for tool in tools],
        "tool_choice": choice if choice in (None, "none", "required") else named,
        "max_tokens": limit,
    }


def _ollama_request(messages, tools, choice, limit):
    def spell(message):
        calls = [_ollama_call(each) for each in message.calls] or None
        return _known(role=message.role, content=message.text, tool_calls=calls, tool_name=message.name)

    return {
        "messages": [spell(message) for message in messages],
        "tools": [{"type": "function", "function": tool} for tool in tools],
        "options": limit and {"num_predict": limit},
    }


def _responses_request(messages, tools, choice, limit):
    items = []
    for message in messages:
        if message.role == "tool":
            items.append({"type": "function_call_output", "call_id": message.call_id, "output": message.text})
        elif message.text or not message.calls:
            items.append({"role": message.role, "content": message.text})
        items += map(_responses_call, message.calls)
    return {
        "input": items,
        "tools": [{"type": "function", **tool} for tool in tools],
        "tool_choice": choice if choice in (None, "none", "required") else {"type": "function", "name": choice},
        "max_output_tokens": limit,
    }


def _messages_request(messages, tools, choice, limit):
    turns = []
    for message in messages:
        if message.role == "tool":
            role, blocks = "user", [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}]
        else:
            role, blocks = message.role, [{"type": "text", "text": message.text}] * bool(message.text)
        blocks += map(_messages_call, message.calls)
        if message.role == "tool" and turns and turns[-1]["role"] == "user":
            turns[-1]["content"] += blocks
        elif role != "system":
            turns.append({"role": role, "content": blocks})
    choices = {None: None, "none": {"type": "none"}, "required": {"type": "any"}}
    return {
        "system": "\n\n".join(message.text for message in messages if message.role == "system"),
        "messages": turns,
        "tools": [
            {"name": tool["name"], "description": tool.get("description", ""), "input_schema": tool["parameters"]}
            for tool in tools
        ],
        "tool_choice": choices.get(choice, {"type": "tool", "name": choice}),
        "max_tokens": limit or 4096,
    }


def _chat_reply(answer, stop):
    def chunk(delta, reason=None):
        return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    reason = {"end": "stop", "calls": "tool_calls", "length": "length"}[stop]
    usage = {"usage": _known(prompt_tokens=answer.prompt_tokens, completion_tokens=answer.completion_tokens)}
    message = {"role": "assistant", "content": answer.content, "reasoning_content": answer.reasoning}
    message["tool_calls"] = [_chat_call(each) for each in answer.calls]
    deltas = [{"role": "assistant"}]
    deltas += [{"reasoning_content": half} for half in _halves(answer.reasoning)]
    deltas += [{"content": half} for half in _halves(answer.content)]
    for index, each in enumerate(answer.calls):
        deltas.append({"tool_calls": [{"index": index, **_chat_call(ToolCall(each.id, each.name, ""))}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": h}}]} for h in _halves(each.arguments)]
    whole = {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": reason}]}
    return whole | usage, [chunk(delta) for delta in deltas], [chunk({}, reason) | usage]


def _ollama_reply(answer, stop):
    def line(done=False, **message):
        return {"model": "local", "message": {"role": "assistant", "content": ""} | message, "done": done}

    calls = [_ollama_call(each) for each in answer.calls]
    end = _known(
        done_reason="length" if stop == "length" else "stop",
        prompt_eval_count=answer.prompt_tokens,
        eval_count=answer.completion_tokens,
        total_duration=5_000_000,
    )
    lines = [line(), *(line(thinking=half) for half in _halves(answer.reasoning))]
    lines += [line(content=half) for half in _halves(answer.content)] + [line(tool_calls=[each]) for each in calls]
    whole = line(True, content=answer.content, thinking=answer.reasoning, tool_calls=calls)
    return whole | end, lines, [line(True) | end]


def _responses_reply(answer, stop):
    items = []
    if answer.reasoning:
        parts = [{"type": "reasoning_text", "text": answer.reasoning}]
        items.append(({"type": "reasoning", "content": parts}, "reasoning_text", answer.reasoning))
    if answer.content:
        parts = [{"type": "output_text", "text": answer.content}]
        items.append(({"type": "message", "role": "assistant", "content": parts}, "output_text", answer.content))
    items += [(_responses_call(each), "function_call_arguments", each.arguments) for each in answer.calls]
    events = [{"type": "response.created", "response": {"object": "response", "status": "in_progress", "output": []}}]
    for index, (item, kind, text) in enumerate(items):
        item["id"] = f"item_{index}"
        empty = item | ({"arguments": ""} if "arguments" in item else {"content": []})
        place = {"output_index": index, "item_id": item["id"]}
        events.append({"type": "response.output_item.added", "output_index": index, "item": empty})
        events += [{"type": f"response.{kind}.delta", "delta": half, **place} for half in _halves(text)]
    whole = {
        "object": "response",
        "status": "incomplete" if stop == "length" else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if stop == "length" else None,
        "output": [item for item, _, _ in items],
        "usage": _known(input_tokens=answer.prompt_tokens, output_tokens=answer.completion_tokens),
    }
    return whole, events, [{"type": f"response.{whole['status']}", "response": whole}]


def _messages_reply(answer, stop):
    blocks = [
        ({"type": kind, kind: text}, {kind: ""}, f"{kind}_delta", kind, text)
        for kind, text in (("thinking", answer.reasoning), ("text", answer.content))
        if text
    ]
    blocks += [
        (_messages_call(each), {"input": {}}, "input_json_delta", "partial_json", each.arguments)
        for each in answer.calls
    ]
    message = {"type": "message", "role": "assistant", "content": []}
    events = [{"type": "message_start", "message": message}]
    for index, (block, empty, kind, field, text) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [
            {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: half}}
            for half in _halves(text)
        ]
        events.append({"type": "content_block_stop", "index": index})
    reason = {"stop_reason": {"end": "end_turn", "calls": "tool_use", "length": "max_tokens"}[stop]}
    usage = {"usage": _known(input_tokens=answer.prompt_tokens, output_tokens=answer.completion_tokens)}
    whole = message | reason | usage | {"content": [block for block, *_ in blocks]}
    return whole, events, [{"type": "message_delta", "delta": reason} | usage, {"type": "message_stop"}]


_REQUESTS = {
    "chat": _chat_request,
    "responses": _responses_request,
    "messages": _messages_request,
    "ollama": _ollama_request,
}
_REPLIES = {"chat": _chat_reply, "responses": _responses_reply, "messages": _messages_reply, "ollama": _ollama_reply}
