import json
from itertools import combinations

import pytest

from tapbench.wire.edit import Body
from tapbench.wire.model import Message, ToolCall, ToolChoice
from tapbench.wire.parse import parse_request
from tests.wire.samples import DIALECTS, REQUESTS, encoded, request

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)


def named(name):
    return lambda tool: tool.name == name


def sample(dialect):
    return Body.parse(dialect, encoded(REQUESTS[dialect]))


def read(body):
    return parse_request(body.dialect, body.encode())


def sent(body):
    return json.loads(body.encode())


@each_dialect
def test_edits_that_change_nothing_leave_the_same_bytes(dialect):
    body = sample(dialect).with_field("model", "m").with_system("Be brief.").with_tools(lambda tool: True)
    assert body.keeping_messages(range(6)).appending([]).encode() == encoded(REQUESTS[dialect])


def test_order_unknown_fields_and_numbers_survive_an_edit():
    text = '{"z":[1e400,0.10000000000000000001,1.0,123456789012345678901234567890],"model":"%s","é":"\\ud83d"}'
    body = Body.parse("chat", (text % "old").encode())
    assert body.with_field("model", "new").encode() == (text % "new").encode()
    assert body.encode() == (text % "old").encode()


def test_true_is_a_change_from_one():
    assert Body.parse("chat", b'{"a": 1}').with_field("a", True).encode() == b'{"a":true}'


def test_a_dotted_key_reaches_nested_objects():
    body = Body.parse("ollama", b'{"options":{"seed":1},"model":"m"}')
    assert body.with_field("options.a.b", 2).encode() == b'{"options":{"seed":1,"a":{"b":2}},"model":"m"}'
    with pytest.raises(ValueError, match="model is a string, not an object"):
        body.with_field("model.size", 2)


@each_dialect
def test_system_text_is_replaced_removed_and_added(dialect):
    body = sample(dialect).appending([Message("system", "And kind.")])
    rest = read(sample(dialect)).messages[1:]
    assert read(body).system_chars == 18
    assert read(body.with_system("New.")).messages == (Message("system", "New."), *rest)
    assert read(body.with_system("")).messages == rest
    assert read(body.with_system("").with_system("New.")).messages == (Message("system", "New."), *rest)


def test_a_developer_message_keeps_its_role():
    body = Body.parse("responses", b'{"input":[{"role":"developer","content":"Old."}]}')
    assert body.with_system("New.").encode() == b'{"input":[{"role":"developer","content":"New."}]}'


@each_dialect
def test_a_tool_choice_goes_with_its_tool(dialect):
    kept, lost = (read(sample(dialect).with_tools(named(name))) for name in ("weather", "clock"))
    assert ([tool.name for tool in kept.tools], kept.tool_choice) == (["weather"], ToolChoice("required", "weather"))
    assert ([tool.name for tool in lost.tools], "tool_choice" in lost.settings) == (["clock"], False)


def test_the_last_tool_takes_its_settings_with_it():
    body = Body.parse("chat", b'{"tools":[{"name":"a"}],"tool_choice":"auto","parallel_tool_calls":true,"n":1}')
    assert body.with_tools(lambda tool: False).encode() == b'{"n":1}'


def test_allowed_and_grouped_tools_are_narrowed():
    a, b = {"type": "function", "name": "a"}, {"type": "function", "name": "b"}
    fields = {
        "tools": [{"type": "namespace", "tools": [a, b]}],
        "tool_choice": {"type": "allowed_tools", "tools": [a, b]},
    }
    edited = sent(Body.parse("responses", encoded(fields)).with_tools(named("a")))
    assert (edited["tools"][0]["tools"], edited["tool_choice"]["tools"]) == ([a], [a])


def test_tools_that_the_history_offers_are_narrowed():
    a, b, asked = {"name": "a"}, {"name": "b"}, {"role": "user", "content": "Hi"}
    body = Body.parse("responses", encoded({"input": [{"type": "additional_tools", "tools": [a, b]}, asked]}))
    assert sent(body.with_tools(named("a"))) == {"input": [{"type": "additional_tools", "tools": [a]}, asked]}


@pytest.mark.parametrize("count", range(7))
@each_dialect
def test_any_set_of_messages_can_be_kept(dialect, count):
    messages = read(sample(dialect)).messages
    for indexes in combinations(range(6), count):
        kept = sample(dialect).keeping_messages(indexes)
        assert read(kept).messages == tuple(messages[index] for index in indexes)
        assert (b'"extra"' in kept.encode()) == (5 in indexes)


@each_dialect
def test_written_messages_read_back_the_same(dialect):
    messages = read(sample(dialect)).messages
    assert read(sample(dialect).keeping_messages([]).appending(messages)).messages == messages
    assert read(sample(dialect).keeping_messages([]).appending(messages[1:2])).messages == messages[1:2]
    assert read(sample(dialect).keeping_messages([0, 1]).appending(messages[2:])).messages == messages


def test_the_results_of_one_turn_share_an_item_in_the_messages_api():
    items = sent(sample("messages").keeping_messages([]).appending(read(sample("chat")).messages))["messages"]
    assert [block["tool_use_id"] for block in items[2]["content"]] == ["a", "b"]


def test_turns_are_added_to_an_input_that_was_a_string():
    turns = [Message("assistant", calls=(ToolCall(None, "f", ""),)), Message("tool", "1")]
    assert request("responses", **sent(Body.parse("responses", b'{"input":"Hi"}').appending(turns))).messages == (
        Message("user", "Hi"),
        Message("assistant", calls=(ToolCall("c00001000", "f", "{}"),)),
        Message("tool", "1", call_id="c00001000"),
    )
