import json

import pytest

from tapbench.wire.convert import Unconvertible, chat_body, to_chat
from tapbench.wire.model import Message, Tool
from tests.wire.samples import REQUESTS, SCHEMA, encoded

FORMAT = {"type": "json_schema", "json_schema": {"name": "response", "schema": SCHEMA}}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": "/9j/4A"}}
PICTURE_URL = "data:image/jpeg;base64,/9j/4A"


def converted(dialect, **fields):
    return json.loads(to_chat(dialect, encoded(fields)))


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


@pytest.mark.parametrize("dialect", ["responses", "messages", "ollama"])
def test_a_conversation_becomes_the_one_written_for_chat(dialect):
    history = [*REQUESTS["chat"]["messages"][:-1], {"role": "user", "content": "Thanks."}]
    expected = REQUESTS["chat"] | {"messages": history, "stream": False}
    assert converted(dialect, **REQUESTS[dialect], stream=False) == expected


def test_a_stray_messages_field_does_not_replace_the_history():
    assert converted("responses", input="Hi", messages=[]) == {"messages": [{"role": "user", "content": "Hi"}]}


def test_chat_is_left_alone():
    assert to_chat("chat", b'{ "a": 1 }') == b'{ "a": 1 }'


def test_responses_settings_are_renamed_and_unknown_ones_pass():
    text = {"format": {"type": "json_schema", "schema": SCHEMA}}
    got = converted(
        "responses", input="Hi", text=text, reasoning={"effort": "low"}, store=False, min_p=0.1, stream=True
    )
    expected = {"response_format": FORMAT, "reasoning_effort": "low", "min_p": 0.1, **STREAM}
    assert got == {"messages": [{"role": "user", "content": "Hi"}], **expected}


def test_messages_settings_are_renamed():
    choice = {"type": "any", "disable_parallel_tool_use": True}
    output = {"format": {"type": "json_schema", "schema": SCHEMA}}
    fields = {"stop_sequences": ["x"], "thinking": {"type": "disabled"}, "metadata": {}, "output_config": output}
    assert converted("messages", tools=[{"name": "f"}], tool_choice=choice, **fields) == {
        "messages": [],
        "tools": [{"type": "function", "function": {"name": "f"}}],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "stop": ["x"],
        "chat_template_kwargs": {"enable_thinking": False},
        "response_format": FORMAT,
    }


def test_ollama_streams_by_default_and_its_options_move_up():
    got = converted("ollama", options={"seed": 1, "num_ctx": 9, "num_predict": -1}, format=SCHEMA, keep_alive="5m")
    assert got == {"messages": [], "seed": 1, "response_format": FORMAT, **STREAM}


def test_ollamas_results_are_tied_to_their_calls_by_name_then_by_order():
    asked = {"role": "assistant", "tool_calls": [{"function": {"name": name}} for name in "fg"]}
    items = converted("ollama", messages=[asked, {"role": "tool", "tool_name": "g"}, {"role": "tool"}])["messages"]
    assert [call["id"] for call in items[0]["tool_calls"]] == ["c00000000", "c00000001"]
    assert [item["tool_call_id"] for item in items[1:]] == ["c00000001", "c00000000"]


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        ("messages", {"messages": user({"type": "text", "text": "See"}, PICTURE)}),
        ("responses", {"input": user({"text": "See"}, {"type": "input_image", "image_url": PICTURE_URL})}),
        ("ollama", {"messages": [{"role": "user", "content": "See", "images": ["/9j/4A"]}]}),
    ],
)
def test_images_are_carried_over(dialect, fields):
    parts = {"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": PICTURE_URL}}
    assert converted(dialect, **fields)["messages"] == user(*parts)


def test_numbers_stay_as_written():
    body = b'{"top_p":0.90,"messages":[{"role":"assistant","content":[{"type":"tool_use","input":{"n":1e400}}]}]}'
    assert to_chat("messages", body).endswith(rb'"arguments":"{\"n\":1e400}"}}]}],"top_p":0.90}')


@pytest.mark.parametrize(
    ("dialect", "fields", "reason"),
    [
        ("responses", {"previous_response_id": "r"}, "previous_response_id refers to"),
        ("responses", {"tools": [{"type": "web_search"}]}, "'web_search', not a function"),
        ("responses", {"input": [{"id": "msg_1"}]}, "no 'item_reference' item"),
        ("responses", {"input": user({"type": "input_image", "file_id": "f"})}, "a file_id refers to"),
        ("messages", {"thread": {"type": "continue", "previous_message_id": "m"}}, "thread refers to"),
        ("messages", {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "the tool 'bash'"),
        ("messages", {"messages": user({"type": "document"})}, "no 'document' part"),
        ("messages", {"messages": user({"type": "tool_result", "content": [PICTURE]})}, "only text from the tool"),
    ],
)
def test_what_chat_cannot_say_is_refused_with_the_reason(dialect, fields, reason):
    with pytest.raises(Unconvertible, match=reason):
        converted(dialect, **fields)


def test_a_request_of_our_own_holds_only_what_was_given():
    assert chat_body(None, [Message("user", "Hé")]) == '{"messages":[{"role":"user","content":"Hé"}]}'.encode()
    assert json.loads(chat_body("m", [], [Tool("weather", "Now.", SCHEMA)], seed=1)) == {
        "model": "m",
        "messages": [],
        "tools": REQUESTS["chat"]["tools"][:1],
        "seed": 1,
    }
