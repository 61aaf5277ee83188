"""Replies whose answer is not plain text, or whose fields only look like a call."""

import json

import pytest

from tapbench.wire.model import Tool, ToolCall, Usage
from tapbench.wire.offered_tools import tool_called
from tapbench.wire.parse import parse_reply, parse_request

BLANK = {"function_call": {"name": "", "arguments": ""}, "audio": {"id": "", "data": "", "transcript": ""}}


def whole(dialect, body):
    return parse_reply(dialect, [json.dumps(body).encode()])


def streamed(dialect, *events):
    return parse_reply(dialect, [f"data: {json.dumps(event)}\n\n".encode() for event in events])


def chat(**message):
    return whole("chat", {"choices": [{"message": message, "finish_reason": "stop"}]})


def test_blank_fields_are_no_call_and_no_audio():
    reply = chat(content="Oban.", **BLANK)
    assert (reply.content, reply.calls, reply.call_defects, reply.has_media) == ("Oban.", (), (), False)


def test_a_blank_function_call_sent_back_is_no_call():
    body = {"messages": [{"role": "assistant", "content": "Oban.", **BLANK}]}
    assert parse_request("chat", json.dumps(body).encode()).messages[0].calls == ()


def test_a_function_call_with_arguments_and_no_name_is_still_a_defect():
    assert chat(function_call={"name": "", "arguments": "{}"}).call_defects == ("call 1 has no name",)


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ({"port": "Oban"}, '{"port":"Oban"}'),
        ({"type": "ferry", "text": "late"}, '{"type":"ferry","text":"late"}'),
        ({"text": "late"}, '{"text":"late"}'),
        ({"type": "text", "text": "Oban."}, "Oban."),
    ],
)
def test_content_that_is_an_object_is_read_as_json_unless_it_is_a_part(content, text):
    assert chat(content=content).content == text


@pytest.mark.parametrize(
    "delta", [{"audio": {"transcript": "Oban."}}, {"images": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
)
def test_audio_and_images_are_noted(delta):
    assert (chat(**delta).has_media, streamed("chat", {"choices": [{"delta": delta}]}).has_media) == (True, True)


def test_a_tool_that_the_server_runs_is_counted_once_and_is_no_call():
    output = [{"type": "mcp_list_tools", "id": "a"}, {"type": "image_generation_call", "id": "b"}]
    events = [{"type": f"response.output_item.{phase}", "item": item} for item in output for phase in ("added", "done")]
    block = {"type": "server_tool_use", "id": "c", "name": "web_search", "input": {}}
    replies = (
        whole("responses", {"output": output}),
        streamed("responses", *events),
        streamed("responses", *events, {"type": "response.completed", "response": {"output": output}}),
        whole("messages", {"type": "message", "content": [block]}),
    )
    assert [(reply.hosted_calls, reply.calls) for reply in replies] == [(1, ())] * 4


@pytest.mark.parametrize(("closing_count", "usage"), [(300, Usage(300, 0, 7)), (40, Usage(9040, 9000, 7))])
def test_a_closing_zero_replaces_the_cache_figure_only_if_the_prompt_was_counted_again(closing_count, usage):
    opening = {"input_tokens": 40, "cache_read_input_tokens": 9000}
    closing = {"input_tokens": closing_count, "cache_read_input_tokens": 0, "output_tokens": 7}
    reply = streamed(
        "messages",
        {"type": "message_start", "message": {"usage": opening}},
        {"type": "message_delta", "usage": closing},
    )
    assert reply.usage == usage


def test_a_function_that_was_loaded_late_may_be_called_in_a_namespace_of_its_own_name():
    call = ToolCall("c1", "tides", "{}", namespace="tides")
    tools = (Tool("tides", deferred=True), Tool("tides", added_later=True), Tool("tides"))
    assert [tool_called(call, [tool]) is tool for tool in tools] == [True, True, False]
