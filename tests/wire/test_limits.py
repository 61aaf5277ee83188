import gzip
import json

import pytest

import tapbench
from tapbench.wire import jsontext, limits
from tapbench.wire.limits import PastLimit
from tapbench.wire.parse import parse_reply, parse_request
from tests.support.upstream import call, chat_reply, tool

USER = {"role": "user", "content": "hi"}
TEXT = {"type": "text", "text": "hi"}
TOKEN = b'data: {"choices":[{"delta":{"content":"ab"}}]}\n\n'
DEEP = b"[" * 5000 + b"]" * 5000


def past(amount):
    return f"it has over {amount}, which is tapbench's limit"


def named(count):
    return [tool(f"t{number}") for number in range(count)]


def result(content):
    return {"type": "tool_result", "tool_use_id": "c", "content": content}


@pytest.mark.parametrize(
    ("limit", "things", "dialect", "body"),
    [
        ("MESSAGES", "messages", "chat", lambda n: {"messages": [USER] * n}),
        ("MESSAGES", "messages", "ollama", lambda n: {"messages": [USER] * n}),
        ("MESSAGES", "messages", "responses", lambda n: {"input": [USER] * n}),
        ("MESSAGES", "messages", "messages", lambda n: {"messages": [{"role": "user", "content": [result("")] * n}]}),
        ("PARTS", "parts of messages", "chat", lambda n: {"messages": [{"content": [TEXT] * n}]}),
        ("PARTS", "parts of messages", "ollama", lambda n: {"messages": [{"images": ["a"] * n}]}),
        ("PARTS", "parts of messages", "messages", lambda n: {"system": [TEXT] * n}),
        ("PARTS", "parts of messages", "messages", lambda n: {"messages": [{"content": [result([TEXT] * (n - 1))]}]}),
        ("TOOLS", "tools", "chat", lambda n: {"tools": [*named(n - 1), tool("only here")]}),
        ("TOOLS", "tools", "chat", lambda n: {"functions": named(n)}),
        ("TOOLS", "tools", "responses", lambda n: {"tools": [{"type": "namespace", "name": "n", "tools": named(n)}]}),
        ("TOOLS", "tools", "responses", lambda n: {"input": [USER, {"type": "additional_tools", "tools": named(n)}]}),
        (
            "CALLS_IN_REQUEST",
            "tool calls",
            "chat",
            lambda n: {"messages": [{"role": "assistant", "tool_calls": [call("f")] * n}]},
        ),
    ],
)
def test_a_request_is_parsed_up_to_each_limit_and_no_further(monkeypatch, limit, things, dialect, body):
    monkeypatch.setattr(limits, limit, 5)
    parse_request(dialect, json.dumps(body(5)).encode())
    with pytest.raises(PastLimit, match=past(f"5 {things}")):
        parse_request(dialect, json.dumps(body(6)).encode())


def test_a_tiny_gzip_of_very_many_messages_is_not_parsed():
    body = gzip.compress(gzip.compress(json.dumps({"messages": [USER] * 200_000}).encode(), 1))
    with pytest.raises(PastLimit, match=past("20,000 messages")):
        parse_request("chat", body, "gzip, gzip")


@pytest.mark.parametrize("load", [jsontext.loads, jsontext.loads_clean, jsontext.loads_verbatim])
@pytest.mark.parametrize("step", [1, 2, 3, 7, 1000])
def test_values_are_counted_and_what_is_inside_a_string_is_not(monkeypatch, load, step):
    monkeypatch.setattr(limits, "JSON_VALUES", 6)
    monkeypatch.setattr(jsontext, "_COUNTING_STEP", step)
    values = ['a,[{",,,', "\\", ',\\",{', '\\\\"[', "", ",,,,"]
    assert load(json.dumps(values)) == values
    with pytest.raises(PastLimit, match=past("6 JSON values")):
        load(json.dumps([*values, 0]))
    assert len(jsontext.loads_any_size(json.dumps([*values, 0]))) == 7


@pytest.mark.parametrize(
    ("limit", "body", "content", "reason"),
    [
        ("EVENTS", TOKEN * 4, "ababab", past("3 events")),
        ("EVENTS", b'{"choices":[{"delta":{"content":"ab"}}]}\n' * 4, "ababab", past("3 events")),
        ("LINES", TOKEN + b"\n" * 9 + TOKEN, "ab", past("3 lines")),
        ("LINES", TOKEN + b"\r" * 9 + TOKEN, "ab", past("3 lines")),
        ("JSON_VALUES", b'{"choices":[1,2,3,4]}', "", past("3 JSON values")),
    ],
)
def test_a_reply_past_a_limit_gives_its_start_and_the_reason(monkeypatch, limit, body, content, reason):
    monkeypatch.setattr(limits, limit, 3)
    reply = parse_reply("chat", [body])
    assert (reply.content, reply.unreadable, reply.past_limit, reply.finished) == (content, reason, True, False)


@pytest.mark.parametrize("body", [DEEP, TOKEN + b"data: " + DEEP + b"\n\n"], ids=["whole", "in an event"])
def test_deep_nesting_is_named_as_a_limit(body):
    reply = parse_reply("chat", [body])
    assert (reply.past_limit, reply.unreadable) == (
        True,
        "the JSON is nested too deeply: tapbench's limit is about 1,000 levels",
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("count", "reason"), [(3, None), (4, past("3 tool calls"))])
def test_a_replys_calls_are_limited(monkeypatch, stream, count, reason):
    monkeypatch.setattr(limits, "CALLS_IN_REPLY", 3)
    reply = parse_reply("chat", chat_reply(None, [call(f"f{n}") for n in range(count)], stream=stream).chunks)
    assert (len(reply.calls), reply.unreadable) == (3, reason)


def test_of_a_body_that_is_too_long_only_a_replys_start_is_parsed(monkeypatch):
    monkeypatch.setattr(limits, "PARSED_BYTES", 2**21)
    monkeypatch.setattr(limits, "PARSED_START_BYTES", 2 * len(TOKEN) + 9)
    reply = parse_reply("chat", [TOKEN] * 50_000)
    assert (reply.content, reply.unreadable) == ("abab", "it is over 2 MiB, which is tapbench's limit")
    with pytest.raises(PastLimit, match="it is over 2 MiB"):
        parse_request("chat", b'{"model": "%s"}' % (b"m" * 2**21))


def test_compressed_members_are_limited(monkeypatch):
    monkeypatch.setattr(limits, "COMPRESSED_MEMBERS", 3)
    reply = parse_reply("chat", [gzip.compress(TOKEN) * 4], content_encoding="gzip")
    assert (reply.content, reply.unreadable) == ("ababab", past("3 compressed members"))


def test_check_does_not_call_a_reply_clean_that_it_could_not_read_to_the_end(monkeypatch):
    request = {"messages": [USER] * 4, "tools": [tool("f")], "stream": True}
    reply = b"".join(chat_reply(None, [call("f")], stream=True).chunks)
    monkeypatch.setattr(limits, "EVENTS", 1)
    with pytest.raises(ValueError, match="the reply cannot be read to its end: it has over 1 events"):
        tapbench.check(request, reply)
