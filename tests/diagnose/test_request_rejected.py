import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.diagnosing import diagnosed, edited, only
from tests.support.dialects import DIALECTS, assistant, call, result, user
from tests.support.judging import ASKED, Refusal

ASK = {"role": "user", "content": "Name a fruit."}
SAID = {"role": "assistant", "content": "Apple"}
TEXT = {"type": "text", "text": "Look."}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
CALLS = {"role": "assistant", "content": "", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]}
CALL_ITEM = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
INPUT_IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,QUJD"}
BLOCK_IMAGE = {"type": "image", "source": {"type": "base64", "data": "QUJD"}}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]}
SCHEMA = {"type": "object", "properties": {"a": {"type": "boolean"}}}
AS_SCHEMA = {"type": "json_schema", "json_schema": {"name": "response", "schema": SCHEMA}}


def asking(*parts):
    return {"role": "user", "content": list(parts)}


def answer(content):
    return {"role": "tool", "tool_call_id": "a", "content": content}


def validation(*entries):
    listed = ({"type": "t", "loc": ("body", *place), "msg": words, "input": CALLS} for *place, words in entries)
    return f"{len(entries)} validation errors:\n" + "\n".join(f"  {entry}" for entry in listed)


NULL_BESIDE_CALLS = validation(
    ("messages", 1, "ChatCompletionRequestSystemMessage", "role", "Input should be 'system'"),
    ("messages", 1, "ChatCompletionRequestAssistantMessage", "content", "Input should be a valid string"),
    ("messages", 1, "ChatCompletionRequestToolMessage", "role", "Input should be 'tool'"),
    ("messages", 1, "ChatCompletionRequestToolMessage", "tool_call_id", "Field required"),
)
MESSAGES = {
    "null content": (
        "chat", 400, "invalid message content type: <nil>", "assistant message at messages[3]",
        [ASK, CALLS | {"content": None}, answer("x"), SAID | {"content": None}, ASK],
        [ASK, CALLS | {"content": None}, answer("x"), SAID | {"content": ""}, ASK],
    ),
    "null beside a call, as a 500": (
        "chat", 500, NULL_BESIDE_CALLS, "messages.1.content: Input should be a valid string",
        [ASK, CALLS | {"content": None}, answer("x")], [ASK, CALLS, answer("x")],
    ),
    "no content": (
        "chat", 400, "Assistant message must contain either 'content' or 'tool_calls'!", "no content",
        [ASK, {"role": "assistant"}, ASK], [ASK, SAID | {"content": ""}, ASK],
    ),
    "an object as content": (
        "chat", 400, "Invalid 'content': 'content' field must be a string or an array of objects.", "messages[2]",
        [ASK, CALLS, answer({"a": 1})], [ASK, CALLS, answer('{"a":1}')],
    ),
    "parts on a route for strings": (
        "ollama", 400, "json: cannot unmarshal array into Go struct field ChatRequest.messages.content of type string",
        "list of parts", [asking(TEXT, IMAGE)], [{"role": "user", "content": "Look.", "images": ["QUJD"]}],
    ),
    "parts at a position": (
        "chat", 400, "messages[1].content must be a string", "at messages[1] has",
        [asking(TEXT), asking(TEXT)], [{"role": "user", "content": "Look."}] * 2,
    ),
    "a prefill under thinking": (
        "chat", 400, "Assistant response prefill is incompatible with enable_thinking.", "trailing assistant",
        [ASK, SAID], [ASK, SAID, {"role": "user", "content": "Continue."}],
    ),
    "blank messages at the end": (
        "messages", 500, "Cannot have 2 or more assistant messages at the end of the list.", "messages[1]",
        [ASK, SAID | {"content": ""}, SAID | {"content": " "}], [ASK],
    ),
    "the developer role": (
        "chat", 400, "'messages' must only contain objects with a 'role' field that is in [user]. Got 'developer'",
        "role developer", [ASK | {"role": "developer"}, ASK], [ASK | {"role": "system"}, ASK],
    ),
    "a developer role that reaches the template": (
        "chat", 400, "Unexpected message role.", "role developer",
        [ASK | {"role": "developer"}, ASK], [ASK | {"role": "system"}, ASK],
    ),
    "reasoning at the end": (
        "responses", 400, "Assistant response prefill is incompatible with enable_thinking.", "reasoning item",
        [ASK, {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]}], [ASK],
    ),
    "a null URL": (
        "chat", 500, "Invalid url value", "image_url that is null",
        [asking(TEXT, IMAGE | {"image_url": {"url": None}})], [asking(TEXT)],
    ),
    "a null field": (
        "chat", 500, "[json.exception.type_error.302] type must be string, but is null", "has name null",
        [ASK | {"name": None}], [ASK],
    ),
    "the system role": (
        "chat", 400, "Unsupported value: 'messages[0].role' does not support 'system' with this model.",
        "role system", [ASK | {"role": "system"}, ASK], [ASK, ASK],
    ),
    "an image in a call's output": (
        "responses", 400, "Output of tool call should be 'Input text'", "input[2] has an image",
        [ASK, CALL_ITEM, {"type": "function_call_output", "call_id": "a", "output": [INPUT_IMAGE]}],
        [ASK, CALL_ITEM, {"type": "function_call_output", "call_id": "a", "output": ""}, asking(INPUT_IMAGE)],
    ),
    "an image in a result block": (
        "messages", 400, "Input should be a valid string", "has an image",
        [ASK, USE, asking({"type": "tool_result", "tool_use_id": "a", "content": [TEXT, BLOCK_IMAGE]})],
        [ASK, USE, asking({"type": "tool_result", "tool_use_id": "a", "content": [TEXT]}, BLOCK_IMAGE)],
    ),
    "an image for a text model, as a 404": (
        "chat", 404, "Only 'text' content type is supported.", "has an image", [asking(TEXT, IMAGE)], [asking(TEXT)],
    ),
    "a null image_url": (
        "chat", 400, "invalid message format", "image_url that is null",
        [asking(TEXT, IMAGE | {"image_url": None})], [asking(TEXT)],
    ),
    "a null image_url on a text part": (
        "chat", 500, "Jinja Exception: System message cannot contain images.", "image_url that is null",
        [asking(TEXT | {"image_url": None})], [asking(TEXT)],
    ),
    "a part of an unknown type": (
        "chat", 400, "unsupported content[].type", "of type file", [asking(TEXT, {"type": "file"})], [asking(TEXT)],
    ),
    "a data URL": (
        "ollama", 400, "illegal base64 data at input byte 4", "data URL",
        [ASK | {"images": ["data:image/png;base64,QUJD"]}], [ASK | {"images": ["QUJD"]}],
    ),
    "a field of a message": (
        "chat", 400, "'messages.1' : property 'reasoning_content' is unsupported", "field reasoning_content",
        [ASK, SAID | {"reasoning_content": "Hm."}, ASK], [ASK, SAID, ASK],
    ),
    "an empty list of calls": (
        "chat", 400, "Invalid 'messages[1].tool_calls': empty array.", "tool_calls null or empty",
        [ASK, SAID | {"tool_calls": []}, ASK], [ASK, SAID, ASK],
    ),
    "an empty message": (
        "messages", 400, "messages.1: all messages must have non-empty content", "is empty",
        [ASK, SAID | {"content": []}, ASK], [ASK, ASK],
    ),
    "an item with no type": (
        "responses", 400, "Cannot determine type of 'item'", "has no type",
        [ASK, SAID, ASK], [ASK, SAID | {"type": "message"}, ASK],
    ),
    "an item of a built-in tool": (
        "responses", 400, 'input[1]: unknown input item type: "web_search_call"', "web_search_call item",
        [ASK, {"type": "web_search_call"}, ASK], [ASK, ASK],
    ),
}  # fmt: skip
SETTINGS = [
    ("chat", '"m" does not support thinking', {"reasoning_effort": "high"}, {}),
    ("responses", '"m" does not support thinking', {"reasoning": {"effort": "high"}}, {}),
    ("ollama", '"m" does not support thinking', {"think": True}, {}),
    ("messages", '"m" does not support thinking', {"thinking": {"type": "enabled"}}, {}),
    ("chat", "invalid reasoning value: 'minimal' (must be \"high\")", {"reasoning_effort": "minimal"}, {}),
    ("chat", "'response_format.type' must be 'json_schema' or 'text'", {"response_format": {"type": "json_object"}},
     {"response_format": {"type": "json_schema", "json_schema": {"name": "response", "schema": {"type": "object"}}}}),
    ("chat", validation(("response_format", "type", "Input should be 'text' or 'json_object'")),
     {"response_format": AS_SCHEMA}, {"response_format": {"type": "json_object", "schema": SCHEMA}}),
    ("chat", "When response_format type is 'json_schema', the 'json_schema' field must be provided.",
     {"response_format": {"type": "json_schema", "schema": SCHEMA}}, {"response_format": AS_SCHEMA}),
    ("ollama", "invalid JSON schema in format", {"format": AS_SCHEMA}, {"format": SCHEMA}),
    ("chat", "litellm.UnsupportedParamsError: x does not support parameters: ['store']", {"store": False}, {}),
    ("chat", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", {"max_tokens": 9},
     {"max_completion_tokens": 9}),
    ("ollama", 'option "num_ctx" must be of type integer', {"options": {"num_ctx": "4k", "seed": 1}},
     {"options": {"seed": 1}}),
    ("chat", "`tools` must not be an empty array.", {"tools": []}, {}),
    ("chat", "When using `tool_choice`, `tools` must be set.", {"tool_choice": "auto"}, {}),
]  # fmt: skip


def history(dialect, items):
    return {"input" if dialect == "responses" else "messages": items}


@pytest.mark.parametrize(("dialect", "status", "error", "named", "sent", "rewritten"), MESSAGES.values(), ids=MESSAGES)
def test_a_refused_message_is_named_and_rewritten(dialect, status, error, named, sent, rewritten):
    found = only("request-rejected", history(dialect, sent), Refusal(status, error), dialect)
    assert named in found.finding.evidence
    assert edited(history(dialect, sent), found.remedies[-1][1]) == history(dialect, rewritten)


@pytest.mark.parametrize(("dialect", "status", "error", "named", "sent", "rewritten"), MESSAGES.values(), ids=MESSAGES)
def test_neither_the_shape_nor_the_error_is_blamed_alone(dialect, status, error, named, sent, rewritten):
    for items, reply in (
        (sent, "Pear."),
        (sent, Refusal(status, "Something went wrong")),
        ([ASK], Refusal(400, error)),
    ):
        assert "request-rejected" not in diagnosed(history(dialect, items), reply, dialect)


@pytest.mark.parametrize(("dialect", "error", "sent", "rewritten"), SETTINGS)
def test_a_refused_setting_is_named_and_rewritten(dialect, error, sent, rewritten):
    asked = history(dialect, [ASK])
    found = only("request-rejected", asked | sent, Refusal(500, error), dialect)
    assert found.finding.cause.startswith(next(iter(sent)))
    assert edited(asked | sent, found.remedies[0][1]) == asked | rewritten
    assert "request-rejected" not in diagnosed(asked, Refusal(500, error), dialect)


def test_a_system_message_in_a_list_that_takes_none_moves_to_the_top_level():
    body = {"system": "Be brief.", "messages": [ASK, {"role": "system", "content": [TEXT]}]}
    error = validation(("messages", 1, "role", "Input should be 'user' or 'assistant'"))
    found = only("request-rejected", body, Refusal(400, error), "messages")
    assert edited(body, found.remedies[0][1]) == {"system": "Be brief.\n\nLook.", "messages": [ASK]}


def test_images_follow_the_last_result_of_their_turn():
    both = CALLS | {"tool_calls": [*CALLS["tool_calls"], CALLS["tool_calls"][0] | {"id": "b"}]}
    second = answer("x") | {"tool_call_id": "b"}
    body = {"messages": [ASK, both, answer([TEXT, IMAGE]), second]}
    found = only("request-rejected", body, Refusal(400, "Image URLs are only allowed for messages with role 'user'"))
    assert edited(body, found.remedies[0][1]) == {"messages": [ASK, both, answer([TEXT]), second, asking(IMAGE)]}


def test_a_message_that_was_accepted_before_is_not_the_one_named(chat):
    first, second = call("get_time", id="a"), call("get_time", id="b")
    before = (*ASKED, assistant("", first), result(first, "9"), assistant(""), user("And?"))
    chat.findings(messages=before)
    after = (*before, assistant("Wait.", second), result(second, "10"), assistant(""), user("And?"))
    finding = chat.only(Refusal(400, "message content must be non-empty"), after)
    assert "message at messages[8] is empty" in finding.evidence


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, "The stream must stop: invalid user text"),
        (500, "out of memory: temperature sensor unsupported"),
        (400, "Missing `reasoning_content` field in the assistant message"),
        (500, "Failed to generate output: a required file is missing"),
        (429, "Unsupported parameter: 'temperature'"),
        (400, "'messages' must contain the word 'json' to use it"),
        (500, json.dumps({"detail": "'NoneType' object is not iterable"})),
    ],
)
def test_an_error_about_something_else_blames_no_setting(status, error):
    messages = [ASK, CALLS | {"content": None}, answer("x")]
    body = {"messages": messages, "stream": True, "stop": ["x"], "user": "u", "temperature": 1}
    assert list(diagnosed(body, Refusal(status, error))) == ["upstream-error"]


KEYS = "role content type text image_url url images output tool_calls schema json_schema format effort"
WORDS = "assistant user developer system tool text image_url tool_result reasoning function_call_output json_schema"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["", *WORDS.split()]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=10,
)
ERRORS = [*(case[2] for case in MESSAGES.values()), *(case[1] for case in SETTINGS)]


@given(st.sampled_from(DIALECTS), st.lists(VALUES, max_size=3), VALUES, st.sampled_from(ERRORS))
def test_no_body_breaks_the_rule_and_every_rewrite_is_json(dialect, items, value, error):
    body = history(dialect, items) | dict.fromkeys(("response_format", "format", "reasoning", "options"), value)
    for found in diagnosed(body, Refusal(400, error), dialect).values():
        for _, advice in found.remedies:
            assert json.loads(json.dumps(advice.fields)) == advice.fields
