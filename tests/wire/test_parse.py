import pytest

from tapbench.wire.model import Message, ToolCall, ToolChoice, Usage
from tapbench.wire.parse import dialect_of, parse_reply, parse_request
from tests.wire.samples import BODIES, DIALECTS, EVENTS, REQUESTS, SCHEMA, calls, encoded, framed, request

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)


@pytest.mark.parametrize(
    ("path", "dialect"),
    [
        ("/v1/chat/completions", "chat"),
        ("/chat/completions/", "chat"),
        ("/api/chat/completions", "chat"),
        ("/openai/deployments/x/chat/completions?api-version=1", "chat"),
        ("/responses", "responses"),
        ("/anthropic/v1/messages?beta=true", "messages"),
        ("/sessions/v1/messages", "messages"),
        ("/ollama/api/chat", "ollama"),
        ("/v1/messages/count_tokens", None),
        ("/v1/threads/x/messages", None),
        ("/mcp/messages/", None),
        ("/v1/responses/r1/cancel", None),
        ("/v1/completions", None),
        ("/v1/mymessages", None),
    ],
)
def test_the_dialect_of_a_post_is_told_by_the_end_of_its_path(path, dialect):
    assert (dialect_of("POST", path), dialect_of("GET", path)) == (dialect, None)


@each_dialect
def test_one_conversation_reads_the_same_in_every_dialect(dialect):
    parsed = request(dialect, **REQUESTS[dialect])
    asked = (ToolCall("a", "weather", '{"city":"Oslo"}'), ToolCall("b", "weather", '{"city":"Lima"}'))
    assert parsed.messages == (
        Message("system", "Be brief."),
        Message("user", "Weather?"),
        Message("assistant", "Looking.", "Two cities.", asked),
        Message("tool", "snow", call_id="a"),
        Message("tool", "fog", call_id="b"),
        Message("user", "Thanks."),
    )
    assert [(tool.name, tool.parameters) for tool in parsed.tools] == [("weather", SCHEMA), ("clock", None)]
    assert (parsed.model, parsed.tool_choice, parsed.max_output_tokens) == ("m", ToolChoice("required", "weather"), 50)
    assert (parsed.stream, len(parsed.settings)) == (dialect == "ollama", 2)


@each_dialect
@pytest.mark.parametrize("is_stream", [True, False])
def test_one_reply_reads_the_same_in_every_dialect(dialect, is_stream):
    reply = parse_reply(dialect, framed(dialect, EVENTS[dialect]) if is_stream else [encoded(BODIES[dialect])])
    assert (reply.model, reply.content, reply.reasoning) == ("m", "蜂 🐝", "Hm…")
    assert calls(reply) == [("a", "weather", '{"city":"Åre"}')]
    assert (reply.stop, reply.usage, reply.finished) == ("calls", Usage(30, None, 7), True)
    assert (reply.streamed, reply.first_output_chunk) == (is_stream, 1 if is_stream else None)
    assert (reply.error, reply.unreadable, reply.call_defects) == (None, None, ())


@pytest.mark.parametrize(("body", "cause"), [(b"", "is empty"), (b"{", "is not JSON"), (b"[]", "is an array")])
def test_a_request_that_is_no_object_is_refused_with_the_cause(body, cause):
    with pytest.raises(ValueError, match=cause):
        parse_request("chat", body)


@pytest.mark.parametrize(
    ("choice", "read"),
    [
        ("none", ToolChoice("none")),
        ({"type": "none"}, ToolChoice("none")),
        ("required", ToolChoice("required")),
        ({"type": "any"}, ToolChoice("required")),
        ({"type": "allowed_tools", "allowed_tools": {"mode": "required"}}, ToolChoice("required")),
        ({"type": "web_search"}, ToolChoice("auto")),
        (7, ToolChoice("auto")),
    ],
)
def test_each_spelling_of_a_tool_choice_is_read(choice, read):
    assert request("chat", tool_choice=choice).tool_choice == read


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "the body is empty"),
        (b"<html>Sign in</html>", "the body is neither JSON nor a stream of events: '<html>Sign in</html>'"),
        (b'{"choices":[', "the body is not JSON"),
        (b'{"status":"ok"}', "the body is not a reply of this API"),
        (b'data: {"type":"message_stop"}\n\n', "the events are not those of this API"),
    ],
)
def test_a_200_that_is_no_reply_says_why(body, cause):
    assert parse_reply("chat", [body]).unreadable.startswith(cause)
