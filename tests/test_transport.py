"""When a request may be sent again, against a server that misbehaves at the level of the socket."""

import asyncio
import socket
import struct

import httpx
import pytest

from tapbench.endpoint import Endpoint
from tapbench.transport import Transport

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def exchange(script, requests):
    """Each request that arrives takes the next step: bytes to write, and then keep, close or reset the connection."""
    steps, arrived = iter(script), []

    async def handle(reader, writer):
        while head := await reader.read(65536):
            arrived.append(head.split()[1].decode())
            data, then = next(steps)
            writer.write(data)
            if then == "reset":
                await asyncio.sleep(0.05)
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if then != "keep":
                break
        writer.close()

    async def one(transport, endpoint, number):
        body = b""
        try:
            response = await transport.send(endpoint, "POST", f"/{number}", [(b"content-length", b"0")])
            await asyncio.sleep(0.1 if response.status_code == 206 else 0)
            async for chunk in response.aiter_raw():
                body += chunk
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
