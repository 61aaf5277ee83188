"""Retries and chunked bodies, against a server that misbehaves at the level of the socket."""

import asyncio
import contextlib
import socket
import struct

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapbench.endpoint import Endpoint
from tapbench.transport import Transport

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


async def let_the_client_read():
    """Give the event loop, which the client shares, enough turns to read and parse what was written."""
    for _ in range(20):
        await asyncio.sleep(0)


def exchange(script, requests, method="POST"):
    """Each request that arrives takes the next step: bytes to write, and then keep, close or reset the connection.

    A list of bytes is written piece by piece, and the client has its turn to read each. With status 206, it reads
    the head, and the body only once the connection has been reset.
    """
    steps, arrived = iter(script), []
    head_read, was_reset = asyncio.Event(), asyncio.Event()

    async def handle(reader, writer):
        while head := await reader.read(65536):
            arrived.append(head.split()[1].decode())
            data, then = next(steps)
            for piece in data if isinstance(data, list) else [data]:
                writer.write(piece)
                await let_the_client_read()
            if then == "reset":
                if any(data):
                    await head_read.wait()
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if then != "keep":
                break
        writer.close()
        await writer.wait_closed()
        was_reset.set()

    async def one(transport, endpoint, number):
        body = bytearray()
        try:
            response = await transport.send(endpoint, method, f"/{number}", [(b"content-length", b"0")])
            head_read.set()
            if response.status_code == 206:
                await was_reset.wait()
            async with contextlib.aclosing(response):
                async for data in response.stream:
                    body.extend(data)
        except httpx.TransportError as error:
            return f"{body.decode()}[{error}]"
        return body.decode()

    async def main():
        async with await asyncio.start_server(handle, "127.0.0.1", 0) as server, Transport() as transport:
            endpoint = Endpoint.parse(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            return [await one(transport, endpoint, number) for number in range(requests)]

    return asyncio.run(main()), arrived


def test_a_server_that_closes_after_each_reply_causes_no_error():
    assert exchange([(OK, "close")] * 20, 20) == (["ok"] * 20, [f"/{n}" for n in range(20)])


@pytest.mark.parametrize("how", ["close", "reset"])
def test_a_reused_connection_that_dies_unanswered_is_tried_again(how):
    assert exchange([(OK, "keep"), (b"", how), (OK, "keep")], 2) == (["ok", "ok"], ["/0", "/1", "/1"])


def test_it_is_tried_again_only_once():
    replies, arrived = exchange([(OK, "keep"), (b"", "close"), (b"", "close"), (OK, "keep")], 2)
    assert (replies[1], arrived) == ("[it closed the connection]", ["/0", "/1", "/1"])


def test_a_new_connection_that_dies_is_not_tried_again():
    assert exchange([(b"", "close"), (OK, "keep")], 1) == (["[it closed the connection]"], ["/0"])


@pytest.mark.parametrize("began", [b"H", b"HTTP/1.1 200 OK\r\nContent-", b"HTTP/1.1 100 Continue\r\n\r\n", OK[:-1]])
def test_a_request_that_the_server_began_to_answer_is_never_sent_twice(began):
    replies, arrived = exchange([(OK, "keep"), (began, "close"), (OK, "keep")], 2)
    assert (replies[1].endswith("]"), arrived) == (True, ["/0", "/1"])


def test_what_came_before_a_reset_is_delivered():
    partial = b"HTTP/1.1 206 OK\r\nContent-Length: 9\r\n\r\nhalf"
    assert exchange([(partial, "reset")], 1)[0] == ["half[connection reset by peer]"]


def test_a_reply_that_is_not_http_is_named_and_not_quoted():
    assert exchange([(b"SSH-2.0 secret\r\n\r\n", "keep")], 1)[0] == ["[its reply is not valid HTTP]"]


LOOK_ALIKES = [b"1", b"a", b"\r\n", chunk(b"1"), chunk(b"a"), chunk(b"\r\n"), chunk(b"")]


@settings(max_examples=60, deadline=None)
@given(st.lists(st.lists(st.sampled_from(LOOK_ALIKES), min_size=1, max_size=3), max_size=6), st.data())
def test_a_chunked_body_is_the_same_however_it_is_split(chunks, data):
    pieces = [CHUNKED]
    for parts in chunks:
        whole = chunk(b"".join(parts))
        apart = [b"%x\r\n" % sum(map(len, parts)), *parts, b"\r\n"]
        cut = data.draw(st.integers(1, len(whole) - 1))
        pieces += data.draw(st.sampled_from([[whole], [whole], apart, [whole[:cut], whole[cut:]]]))
        if data.draw(st.booleans()):
            pieces[-2:] = [b"".join(pieces[-2:])]
    body = b"".join(part for parts in chunks for part in parts).decode()
    assert exchange([([*pieces, chunk(b"")], "keep"), (OK, "keep")], 2) == ([body, "ok"], ["/0", "/1"])


def test_a_body_that_is_wrongly_sent_after_head_does_not_spoil_the_next_request():
    assert exchange([(OK, "keep")] * 2, 2, "HEAD") == (["", ""], ["/0", "/1"])


@pytest.mark.parametrize(
    ("last", "then", "error"),
    [
        (b"", "close", "it closed the connection"),
        (b"", "reset", "connection reset by peer"),
        (b"1\r\ncXX", "keep", "its reply is not valid HTTP"),
    ],
)
def test_a_stream_that_breaks_after_whole_chunks_is_an_error(last, then, error):
    [reply], _ = exchange([([CHUNKED, chunk(b"a"), chunk(b"b"), last], then)], 1)
    assert reply == f"ab{last[3:4].decode()}[{error}]"


def upload(upstream, headers, *pieces):
    """What the server answers to a body that is sent in these pieces."""

    async def body():
        for piece in pieces:
            yield piece

    async def main():
        async with Transport() as transport:
            reply = await transport.open(Endpoint.parse(upstream.url), "POST", "/blob", headers, body())
            async with contextlib.aclosing(reply):
                return reply.status

    return asyncio.run(main())


@pytest.mark.parametrize("framing", [(b"content-length", b"3000003"), (b"transfer-encoding", b"chunked")])
def test_a_body_in_pieces_arrives_whole(upstream, framing):
    assert upload(upstream, [framing], b"one", b"", b"x" * 3_000_000) == 200
    assert upstream.seen[0].body == b"one" + b"x" * 3_000_000


@pytest.mark.parametrize("length", [b"2", b"4"])
def test_a_body_in_pieces_that_is_not_of_its_declared_length_is_an_error(upstream, length):
    with pytest.raises(httpx.LocalProtocolError):
        upload(upstream, [(b"content-length", length)], b"one")


@pytest.mark.parametrize(
    ("method", "target", "header"),
    [
        ("GET", "/", (b"authorization", b"secret\r\nhost: other")),
        ("GET", "/", (b"authorization", b"secret\nhost: other")),
        ("GET", "/", (b"a name", b"secret")),
        ("GET", "/a b", (b"a", b"b")),
        ("GET", "/é", (b"a", b"b")),
        ("GET / HTTP/1.1\r\nX:", "/", (b"a", b"b")),
        ("POST", "/", (b"content-length", b"5")),
    ],
)
def test_a_request_that_could_be_read_as_another_is_not_sent_or_quoted(upstream, method, target, header):
    async def main():
        async with Transport() as transport:
            await transport.send(Endpoint.parse(upstream.url), method, target, [header])

    with pytest.raises(httpx.LocalProtocolError, match=r"^the request cannot be written as HTTP/1\.1$"):
        asyncio.run(main())
    assert upstream.seen == []
