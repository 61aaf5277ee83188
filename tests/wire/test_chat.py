import pytest

from tapbench.wire.model import Message, ToolCall, Usage
from tests.wire.samples import calls, delta, fragment, request, streamed, whole

ONE = [("a", "f", '{"x":{"y":"}{"}}')]
TWO = [("a", "f", '{"x":1}'), ("b", "f", '{"x":2}')]
FRAGMENTS = {
    "the name repeated": ([(0, "a", "f", '{"x":'), (0, "a", "f", '{"y":"}'), (0, "a", "f", '{"}}')], ONE),
    "a new id each time": ([(0, "a", "f", ""), (0, "b", "", '{"x":'), (0, "c", "", '{"y":"}{"}}'), (0, "d")], ONE),
    "a new id and the name each time": ([(0, "a", "f", '{"x":'), (0, "b", "f", '{"y":"}{"}}')], ONE),
    "the name last": ([(0, "a", None, ONE[0][2]), (0, None, "f")], ONE),
    "the whole call again": ([(0, *ONE[0]), (0, *ONE[0])], ONE),
    "an index for each fragment": ([(0, "a", "f", '{"x":'), (1, None, None, '{"y":"}{"}}')], ONE),
    "the name in pieces": ([(0, "a", "get_"), (0, None, "time"), (0, None, None, "{}")], [("a", "get_time", "{}")]),
    "an escape over two fragments": (
        [(0, "a", "f", '{"x":"\\'), (0, "a", "f", "{"), (0, "a", "f", '"}')],
        [("a", "f", '{"x":"\\{"}')],
    ),
    "all at index 0": ([(0, *TWO[0]), (0, *TWO[1])], TWO),
    "no index": ([(None, "a", "f", '{"x"'), (None, None, None, ":1}"), (None, *TWO[1])], TWO),
    "the id before the name": ([(0, *TWO[0]), (0, "b"), (0, None, "f"), (0, None, None, '{"x":2}')], TWO),
    "interleaved": ([(1, "a", "f"), (2, "b", "f", '{"x"'), (1, None, None, '{"x":1}'), (2, None, None, ":2}")], TWO),
    "no arguments at index 0": ([(0, "a", "f", ""), (0, "b", "f", "")], [("a", "f", ""), ("b", "f", "")]),
}


@pytest.mark.parametrize("name", FRAGMENTS)
def test_calls_are_put_together_from_each_servers_fragments(name):
    fragments, expected = FRAGMENTS[name]
    reply = streamed("chat", *(fragment(*fields) for fields in fragments), delta("tool_calls"))
    assert (calls(reply), reply.call_defects) == (expected, ())


@pytest.mark.parametrize(
    ("sent", "defects"),
    [
        ([("a", "", "{}")], ("call 1 has no name",)),
        ([(None, "f", "{}")], ("call 1 (f) has no id",)),
        ([("a", "f", '{"x":1}'), ("a", "f", '{"x":2}')], ("2 calls share the id a",)),
        ([("a", "f", {"x": 1})], ("the arguments of call 1 (f) are an object, not a string",)),
        ([("a", "f", ""), ("b", "f", "{not JSON")], ()),
    ],
)
def test_a_call_that_breaks_the_rules_is_named(sent, defects):
    entries = [{"id": id, "function": {"name": name, "arguments": arguments}} for id, name, arguments in sent]
    assert whole("chat", {"choices": [{"message": {"tool_calls": entries}}]}).call_defects == defects
    for step in (0, 1):
        events = [fragment(position * step, *call) for position, call in enumerate(sent)]
        assert streamed("chat", *events, b"[DONE]").call_defects == defects


def test_the_older_function_call_needs_no_id():
    events = delta(function_call={"name": "f", "arguments": "{"}), delta(function_call={"arguments": "}"})
    reply = streamed("chat", *events, delta("function_call"))
    assert (calls(reply), reply.stop, reply.call_defects) == ([(None, "f", "{}")], "calls", ())


def test_the_older_functions_are_tools():
    history = [{"role": "assistant", "function_call": {"name": "f"}}, {"role": "function", "name": "f", "content": 3}]
    parsed = request("chat", messages=history, functions=[{"name": "f"}], function_call={"name": "f"})
    assert parsed.messages == (Message("assistant", calls=(ToolCall(None, "f", ""),)), Message("tool", "3", name="f"))
    assert (parsed.tools[0].name, parsed.tools_chars, parsed.tool_choice.name) == ("f", 12, "f")


def test_a_custom_tools_input_is_free_text():
    entry = {"id": "a", "type": "custom", "custom": {"name": "sql", "input": "select 1"}}
    assert streamed("chat", delta(tool_calls=[entry])).calls == (ToolCall("a", "sql", "select 1", freeform=True),)


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning": "Hm", "reasoning_content": "Hm"},
        {"reasoning": "Hm", "reasoning_details": [{"type": "reasoning.text", "text": "Hm"}]},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "Hm"}, {"data": "secret"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
    ],
)
def test_reasoning_counts_once_under_any_name(fields):
    reply = streamed("chat", delta(**fields))
    assert (reply.reasoning, reply.content) == ("Hm", "")


def test_a_refusal_is_content():
    assert whole("chat", {"choices": [{"message": {"content": None, "refusal": "No."}}]}).content == "No."


def test_a_surrogate_pair_split_over_two_deltas_joins_up():
    assert streamed("chat", delta(content="\ud83d"), delta(content="\udc1d\ud83d")).content == "🐝\ufffd"


def test_only_choice_zero_is_read():
    other = {"choices": [{"index": 1, "delta": {"content": "b"}, "finish_reason": "stop"}]}
    reply = streamed("chat", other, delta(content="a"))
    assert (reply.content, reply.finished, reply.first_output_chunk) == ("a", False, 1)


def test_a_closing_copy_of_the_message_adds_nothing():
    closing = {"choices": [{"message": {"content": "a"}, "finish_reason": "length"}]}
    reply = streamed("chat", delta(content="a"), closing, delta("stop"))
    assert (reply.content, reply.stop) == ("a", "length")


@pytest.mark.parametrize(
    ("fields", "usage"),
    [
        ({"timings": {"cache_n": 90, "prompt_n": 10, "predicted_n": 5}}, Usage(100, 90, 5)),
        ({"timings": {"prompt_n": 1, "predicted_n": 5}}, Usage(None, None, 5)),
        ({"usage": {"prompt_tokens": 0, "completion_tokens": 0}}, Usage()),
        ({"usage": {"prompt_tokens": 9, "completion_tokens": 0, "cost": 0.5}}, Usage(9, None, 0, 0.5)),
        ({"usage": {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4}}}, Usage(9, 4)),
        ({"usage": {"prompt_tokens": 10**30, "completion_tokens": True}}, Usage()),
    ],
)
def test_a_count_that_is_not_known_is_none(fields, usage):
    assert streamed("chat", {"choices": [], **fields}, {"choices": [], "usage": None}).usage == usage


def test_llama_servers_timings_are_kept():
    sent = {"prompt_ms": 12.5, "predicted_ms": 40, "draft_n": 3}
    timings = whole("chat", {"choices": [], "timings": sent}).timings
    assert (timings.prompt_ms, timings.generation_ms, timings.raw) == (12.5, 40.0, sent)


def test_parts_are_joined_and_system_text_is_counted_as_sent():
    parts = [{"type": "text", "text": "ab"}, {"type": "image_url"}, {"type": "text", "text": "c\ud83d"}]
    parsed = request("chat", messages=[{"role": "developer", "content": parts}, {"role": "user", "content": parts}])
    assert (parsed.system_chars, parsed.messages[1]) == (4, Message("user", "ab\nc\ufffd", attachments=("image",)))
