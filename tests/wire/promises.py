"""What must hold for any input. The property tests and the fuzzer both check it."""

import json
from contextlib import suppress
from dataclasses import asdict, replace

from tapbench.wire.calls import argument_differences, call_key
from tapbench.wire.convert import Unconvertible, to_chat
from tapbench.wire.edit import Body
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Message
from tapbench.wire.parse import parse_reply, parse_request


def check_reply(dialect, data, status=200, encoding=None):
    reply = parse_reply(dialect, [data], status=status, content_encoding=encoding)
    _check_storable(reply)
    assert all(count is None or 0 <= count < 2**63 for count in asdict(reply.usage).values())
    assert reply.error or status < 300
    if encoding is None:
        halves = parse_reply(dialect, [data[: len(data) // 2], data[len(data) // 2 :]], status=status)
        assert repr(replace(halves, first_output_chunk=None)) == repr(replace(reply, first_output_chunk=None))


def check_request(dialect, data):
    try:
        request = parse_request(dialect, data)
    except ValueError:
        return
    _check_storable(request)
    for call in (call for message in request.messages for call in message.calls):
        call_key(call, request.tools).encode()
        assert argument_differences(call, call, request.tools) == []
    body = Body.parse(dialect, data)
    assert body.encode() == data
    assert parse_request(dialect, body.with_system("Hush.").encode()).system_chars == 5
    assert parse_request(dialect, body.with_tools(lambda tool: False).encode()).tools == ()
    assert parse_request(dialect, body.keeping_messages([]).encode()).messages == ()
    edited = body.with_tools(lambda tool: tool.name != "weather").keeping_messages(range(0, len(request.messages), 2))
    assert parse_request(dialect, edited.appending([Message("user", "On.")]).encode()).messages[-1].text == "On."
    parse_request(dialect, body.keeping_messages([]).appending(request.messages).encode())
    with suppress(Unconvertible):
        assert len(parse_request("chat", to_chat(dialect, data)).messages) == len(request.messages)


def _check_storable(value):
    with suppress(RecursionError):  # asdict and json recurse, and the input may be a thousand levels deep
        fields = asdict(value)
        dumps(fields).encode()
        json.dumps(fields, ensure_ascii=False).encode()
