"""Parses the bytes of a request or a reply, in any dialect."""

import functools
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain

from tapbench.wire import framing, limits
from tapbench.wire.dialect_spec import DialectSpec
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.draft import ReplyReader
from tapbench.wire.encoding import decode, decode_chunks
from tapbench.wire.error_bodies import error_from_json, error_from_text, reported_error
from tapbench.wire.framing import Event
from tapbench.wire.jsontext import loads, loads_clean
from tapbench.wire.limits import PastLimit
from tapbench.wire.model import EMPTY_BODY, Dialect, Json, Message, Reply, Request
from tapbench.wire.offered_tools import tools_of
from tapbench.wire.request_fields import tool_choice_of
from tapbench.wire.shapes import Object, as_count, as_list, as_object, as_text, type_name

# Other APIs keep a collection of messages under one of these; MCP's older transport posts to /mcp/messages.
_OTHER_API = re.compile(r"/(?:(?:threads|conversations|sessions?|channels|chats)/(?!v\d+/)[^/]+|mcp|sse)/[^/]+$")
_PLAIN_PROMPT = re.compile(r"/(?:completions?|generate|infill)/?$")
_LIMIT_KEYS = ("max_completion_tokens", "max_output_tokens", "max_tokens", "n_predict")


@functools.lru_cache(maxsize=16)
def dialect_of(method: str, path: str) -> Dialect | None:
    """Return the dialect of a request, or None if it is not a call to a model."""
    path = "/" + path.partition("?")[0].strip("/")
    if method.upper() != "POST" or _OTHER_API.search(path):
        return None
    return next((name for name, spec in DIALECTS.items() if path.endswith(spec.path.removeprefix("/v1"))), None)


@functools.lru_cache(maxsize=16)
def is_generation(method: str, path: str) -> bool:
    """Check whether a request asks a model to write, in a dialect or on one of the routes for a plain prompt."""
    return bool(dialect_of(method, path) or (method.upper() == "POST" and _PLAIN_PROMPT.search(path)))


def request_object(body: bytes, load: Callable[[bytes], Json]) -> Object:
    """Parse a request's body as a JSON object, or raise ValueError with the cause."""
    try:
        value = load(body)
    except PastLimit:
        raise
    except ValueError as error:
        raise ValueError(f"the body is not JSON: {error}" if body else "the body is empty") from None
    if not isinstance(value, dict):
        raise ValueError(f"the body is {type_name(value)}, not a JSON object")
    return value


def parse_request(dialect: Dialect, body: bytes, content_encoding: str | None = None) -> Request:
    """Parse a request, ignoring fields of the wrong type. Raise ValueError if the body is not a JSON object."""
    fields = request_object(decode(body, content_encoding) if content_encoding else body, loads_clean)
    spec = DIALECTS[dialect]
    messages = _messages_within_limits(spec, fields)
    not_settings = ("model", "tools", "functions", spec.items_key, spec.system_key)
    output_limits = [fields.get(key) for key in _LIMIT_KEYS]
    request = Request(
        dialect=dialect,
        model=as_text(fields.get("model")) or None,
        stream=fields.get("stream") is True,
        messages=messages,
        tools=tools_of(fields),
        tool_choice=tool_choice_of(fields),
        max_output_tokens=next(filter(None, map(as_count, output_limits)), None),
        settings={key: value for key, value in fields.items() if key not in not_settings},
        as_sent=fields,
    )
    return spec.read_own_settings(request)


def _messages_within_limits(spec: DialectSpec, fields: Object) -> tuple[Message, ...]:
    """Read the messages. What they are made of is counted first, which takes a fraction of the time."""
    items = as_list(fields.get(spec.items_key))
    limits.check(len(items), limits.MESSAGES, "messages")
    lists = [value for item in items if type(item) is dict for value in item.values() if type(value) is list]
    lists.append(as_list(fields.get(spec.system_key or "")))
    limits.check(parts := sum(map(len, lists)), limits.PARTS, "parts of messages")
    inner = (part.get("content") for each in lists for part in each if type(part) is dict)
    limits.check(parts + sum(len(each) for each in inner if type(each) is list), limits.PARTS, "parts of messages")
    messages = tuple(turn.message for turn in spec.read_messages(fields))
    limits.check(len(messages), limits.MESSAGES, "messages")
    limits.check(sum(len(message.calls) for message in messages), limits.CALLS_IN_REQUEST, "tool calls")
    return messages


def parse_reply(
    dialect: Dialect,
    chunks: Sequence[bytes],
    *,
    status: int = 200,
    content_type: str | None = None,
    content_encoding: str | None = None,
    only_start: str | None = None,
) -> Reply:
    """Parse as much of a reply as possible, and never raise. The body decides the format, not Content-Type.

    `only_start` is the reason why the chunks are not all that came, if they are not.
    """
    decoded = decode_chunks(chunks, content_encoding)
    chunks, stopped = decoded.chunks, decoded.problem if decoded.past_limit else only_start
    try:
        limits.check_size(sum(map(len, chunks)))
    except PastLimit as error:
        stopped = stopped or str(error)
    if stopped:
        chunks = list(start_of(chunks, limits.PARSED_START_BYTES))
    body = b"".join(chunks)
    reader = DIALECTS[dialect].reply_reader()
    labelled_stream = any(word in (content_type or "").lower() for word in ("event-stream", "ndjson"))
    reply = Reply(streamed=labelled_stream)
    try:
        if framing.looks_like_json(body):
            reply = _read_json(reader, body, chunks, status, labelled_stream)
        elif framing.looks_like_sse(body):
            reply = _read_stream(reader, framing.server_sent_events(body), chunks)
        elif body.strip():
            reply = Reply(unreadable=f"the body is neither JSON nor a stream of events: {_excerpt(body)}")
        else:
            reply = Reply(streamed=labelled_stream, unreadable=EMPTY_BODY)
        stopped = stopped or (reply.unreadable if reply.past_limit else None)
        limits.check(len(reply.calls), limits.CALLS_IN_REPLY, "tool calls")
    except PastLimit as error:
        stopped = stopped or str(error)
        reply = replace(reply, calls=reply.calls[: limits.CALLS_IN_REPLY], call_defects=())
    if status >= 300:
        reply = replace(reply, error=reply.error or error_from_text(body, f"HTTP {status}"), unreadable=None)
    if stopped:
        return replace(reply, unreadable=stopped, past_limit=True, finished=False)
    return replace(reply, unreadable=decoded.problem) if decoded.problem else reply


def start_of(chunks: Sequence[bytes], room: int) -> Iterator[bytes]:
    """Yield the chunks that hold this many bytes, with the last one cut to fit."""
    for chunk in chunks:
        yield chunk[:room]
        if (room := room - len(chunk)) <= 0:
            return


def _read_json(reader: ReplyReader, body: bytes, chunks: Sequence[bytes], status: int, labelled_stream: bool) -> Reply:
    try:
        value = loads(body)
    except ValueError as error:
        lines = framing.json_lines(body)
        first = next(lines, None)
        if first is None or not isinstance(first.value, dict):
            if isinstance(error, PastLimit):
                raise
            return Reply(streamed=labelled_stream, unreadable=f"the body is not JSON: {error}")
        return _read_stream(reader, chain([first], lines), chunks)
    fields = as_object(value)
    if "done" in fields and (labelled_stream or fields["done"] is False):  # an Ollama stream of one line
        return _read_stream(reader, [Event(b"", body, value, len(body.rstrip()) - 1)], chunks)
    is_reply = reader.read(fields)
    reader.finished = True
    reader.error = reader.error or reported_error(fields)
    if reader.error is None and (status >= 300 or (not is_reply and "detail" in fields)):
        reader.error = error_from_json(value)
    if is_reply or reader.error:
        return reader.reply()
    return replace(reader.reply(), unreadable=f"the body is not a reply of this API: {_excerpt(body)}")


def _read_stream(reader: ReplyReader, events: Iterable[Event], chunks: Sequence[bytes]) -> Reply:
    first_output: int | None = None
    reasoning_end: int | None = None
    unreadable: str | None = None
    foreign_event: bytes | None = None
    is_reply = False
    stops: list[str] = []
    for name, data, value, last_byte in _within_limits(events, reader, stops.append):
        if name == b"error" and reader.error is None:
            reader.error = error_from_json(value) if value else error_from_text(data, "the server sent an error event")
        elif isinstance(value, dict):
            if name and "type" not in value:
                value["type"] = name.decode("utf-8", "replace")
            reasoning_pieces = reader.reasoning_pieces
            if reader.read(value):
                is_reply = True
            else:
                foreign_event = foreign_event or data
            reader.error = reader.error or reported_error(value)
            if reader.reasoning_pieces > reasoning_pieces and (first_output is None or reasoning_end is not None):
                reasoning_end = last_byte
            if first_output is None and reader.has_output():
                first_output = last_byte
        elif data.strip() == b"[DONE]":
            reader.finished = True
        elif unreadable is None and name not in (b"ping", b"error"):
            unreadable = f"an event is not a JSON object: {_excerpt(data)}"
    if foreign_event and not is_reply and reader.error is None:
        unreadable = f"the events are not those of this API: {_excerpt(foreign_event)}"
    ends = list(accumulate(map(len, chunks)))
    first, last = (None if byte is None else bisect_right(ends, byte) for byte in (first_output, reasoning_end))
    reply = reader.reply()
    reply = replace(reply, streamed=True, first_output_chunk=first, last_reasoning_chunk=last, unreadable=unreadable)
    return replace(reply, unreadable=stops[0], past_limit=True) if stops else reply


def _within_limits(events: Iterable[Event], reader: ReplyReader, stop: Callable[[str], None]) -> Iterator[Event]:
    """Yield the events until a limit is passed, and then give the reason to `stop`."""
    try:
        for count, event in enumerate(events, 1):
            if count > limits.EVENTS or len(reader.calls) > limits.CALLS_IN_REPLY:
                limits.check(count, limits.EVENTS, "events")
                return  # the caller counts the calls, as it does for a whole body
            if event.value is None and len(event.data) > limits.NESTING:
                _check_unparsed(event.data)
            yield event
    except PastLimit as error:
        stop(str(error))


def _check_unparsed(data: bytes) -> None:
    """Raise PastLimit if a limit is why this text could not be parsed."""
    try:
        loads(data)
    except ValueError as error:
        if isinstance(error, PastLimit):
            raise


def _excerpt(data: bytes) -> str:
    return repr(data.lstrip()[:80].decode("utf-8", "replace"))
