"""One conversation and one reply, written by hand in each dialect."""

import json

from tapbench.wire.parse import parse_reply, parse_request

DIALECTS = ("chat", "responses", "messages", "ollama")
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


def encoded(value):
    return json.dumps(value).encode()


def sse(*events):
    return [b"data: " + (event if isinstance(event, bytes) else encoded(event)) + b"\n\n" for event in events]


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def fragment(index=0, id=None, name=None, arguments=None):
    return delta(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def streamed(dialect, *events):
    return parse_reply(dialect, sse(*events))


def whole(dialect, value, status=200):
    return parse_reply(dialect, [encoded(value)], status=status)


def request(dialect, **fields):
    return parse_request(dialect, encoded(fields))


def calls(holder):
    return [(call.id, call.name, call.arguments) for call in holder.calls]


REQUESTS = {
    "chat": {
        "model": "m",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Weather?"},
            {
                "role": "assistant",
                "content": "Looking.",
                "reasoning_content": "Two cities.",
                "tool_calls": [
                    {"id": "a", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}},
                    {"id": "b", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Lima"}'}},
                ],
            },
            {"role": "tool", "tool_call_id": "a", "content": "snow"},
            {"role": "tool", "tool_call_id": "b", "content": "fog"},
            {"role": "user", "content": "Thanks.", "extra": 1},
        ],
        "tools": [
            {"type": "function", "function": {"name": "weather", "description": "Now.", "parameters": SCHEMA}},
            {"type": "function", "function": {"name": "clock"}},
        ],
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
        "max_tokens": 50,
    },
    "responses": {
        "model": "m",
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Two cities."}]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
            {"type": "function_call", "call_id": "a", "name": "weather", "arguments": '{"city":"Oslo"}'},
            {"type": "function_call", "call_id": "b", "name": "weather", "arguments": '{"city":"Lima"}'},
            {"type": "function_call_output", "call_id": "a", "output": "snow"},
            {"type": "function_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "fog"}]},
            {"role": "user", "content": "Thanks.", "extra": 1},
        ],
        "tools": [
            {"type": "function", "name": "weather", "description": "Now.", "parameters": SCHEMA},
            {"type": "function", "name": "clock"},
        ],
        "tool_choice": {"type": "function", "name": "weather"},
        "max_output_tokens": 50,
    },
    "messages": {
        "model": "m",
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": "Weather?"},
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Two cities.", "signature": "s"},
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Oslo"}},
                    {"type": "tool_use", "id": "b", "name": "weather", "input": {"city": "Lima"}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": "snow"},
                    {"type": "tool_result", "tool_use_id": "b", "content": [{"type": "text", "text": "fog"}]},
                    {"type": "text", "text": "Thanks.", "extra": 1},
                ],
            },
        ],
        "tools": [{"name": "weather", "description": "Now.", "input_schema": SCHEMA}, {"name": "clock"}],
        "tool_choice": {"type": "tool", "name": "weather"},
        "max_tokens": 50,
    },
    "ollama": {
        "model": "m",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Weather?"},
            {
                "role": "assistant",
                "content": "Looking.",
                "thinking": "Two cities.",
                "tool_calls": [
                    {"id": "a", "function": {"name": "weather", "arguments": {"city": "Oslo"}}},
                    {"id": "b", "function": {"name": "weather", "arguments": {"city": "Lima"}}},
                ],
            },
            {"role": "tool", "tool_call_id": "a", "content": "snow"},
            {"role": "tool", "tool_call_id": "b", "content": "fog"},
            {"role": "user", "content": "Thanks.", "extra": 1},
        ],
        "tools": [
            {"type": "function", "function": {"name": "weather", "description": "Now.", "parameters": SCHEMA}},
            {"type": "function", "function": {"name": "clock"}},
        ],
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
        "options": {"num_predict": 50},
    },
}

_CALL = {"type": "function_call", "id": "fc", "call_id": "a", "name": "weather", "arguments": '{"city":"Åre"}'}
_USE = {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Åre"}}
_OLLAMA_CALLS = [{"id": "a", "function": {"name": "weather", "arguments": {"city": "Åre"}}}]
_OLLAMA_END = {"done": True, "done_reason": "stop", "prompt_eval_count": 30, "eval_count": 7}

BODIES = {
    "chat": {
        "model": "m",
        "choices": [
            {
                "message": {
                    "content": "蜂 🐝",
                    "reasoning": "Hm…",
                    "tool_calls": [{"id": "a", "function": {"name": "weather", "arguments": '{"city":"Åre"}'}}],
                },
                "finish_reason": "tool_calls",
            }
        ],
        "usage": {"prompt_tokens": 30, "completion_tokens": 7},
    },
    "responses": {
        "model": "m",
        "status": "completed",
        "error": None,
        "output": [
            {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm…"}]},
            {"type": "message", "content": [{"type": "output_text", "text": "蜂 🐝"}]},
            _CALL,
        ],
        "usage": {"input_tokens": 30, "output_tokens": 7},
    },
    "messages": {
        "type": "message",
        "model": "m",
        "content": [{"type": "thinking", "thinking": "Hm…"}, {"type": "text", "text": "蜂 🐝"}, _USE],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 30, "output_tokens": 7},
    },
    "ollama": {
        "model": "m",
        "message": {"content": "蜂 🐝", "thinking": "Hm…", "tool_calls": _OLLAMA_CALLS},
        **_OLLAMA_END,
    },
}

# In each, the event at index 1 brings the first output.
EVENTS = {
    "chat": [
        {"model": "m", **delta(role="assistant", content="")},
        delta(reasoning_content="Hm…"),
        delta(content="蜂 "),
        delta(content="🐝"),
        fragment(0, "a", "weather", '{"city":'),
        fragment(0, arguments='"Åre"}'),
        delta("tool_calls"),
        {"choices": [], "usage": {"prompt_tokens": 30, "completion_tokens": 7}},
    ],
    "responses": [
        {"type": "response.created", "response": {"model": "m", "status": "in_progress"}},
        {"type": "response.reasoning_text.delta", "item_id": "rs", "delta": "Hm…"},
        {"type": "response.output_text.delta", "item_id": "msg", "delta": "蜂 "},
        {"type": "response.output_text.delta", "item_id": "msg", "delta": "🐝"},
        {"type": "response.output_text.done", "item_id": "msg", "text": "蜂 🐝"},
        {"type": "response.output_item.added", "item": {**_CALL, "arguments": ""}},
        {"type": "response.function_call_arguments.delta", "item_id": "fc", "delta": '{"city":"Åre"}'},
        {"type": "response.output_item.done", "item": _CALL},
        {"type": "response.completed", "response": BODIES["responses"]},
    ],
    "messages": [
        {"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 30, "output_tokens": 1}}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm…"}},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": "蜂 "}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "🐝"}},
        {"type": "content_block_start", "index": 2, "content_block": {**_USE, "input": {}}},
        {"type": "content_block_delta", "index": 2, "delta": {"partial_json": '{"city":"Åre"}'}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ],
    "ollama": [
        {"model": "m", "message": {"content": ""}, "done": False},
        {"message": {"content": "", "thinking": "Hm…"}, "done": False},
        {"message": {"content": "蜂 "}, "done": False},
        {"message": {"content": "🐝", "tool_calls": _OLLAMA_CALLS}, "done": False},
        {"message": {"content": ""}, **_OLLAMA_END},
    ],
}


def framed(dialect, events):
    """One chunk an event, with non-ASCII text left as UTF-8."""
    lines = [json.dumps(event, ensure_ascii=False).encode("utf-8", "backslashreplace") for event in events]
    return [line + b"\n" for line in lines] if dialect == "ollama" else sse(*lines)
