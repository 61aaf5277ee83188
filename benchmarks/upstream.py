"""A stand-in for a model server, which takes no time to think: `python -m benchmarks.upstream PORT`."""

import asyncio
import contextlib
import hashlib
import sys

from benchmarks.traffic import STREAMS, TURN_REPLY, events, read_after_head

_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
_CREATED = b"HTTP/1.1 201 Created\r\nContent-Length: 64\r\n\r\n"
_WHOLE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(TURN_REPLY)
_STREAMED = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


async def _answer(body: bytes, writer: asyncio.StreamWriter) -> None:
    at = body.rindex(b"mode=") + len(b"mode=")
    mode, _, serial = body[at:].partition(b'"')[0].decode().split()
    if mode == "turn":
        writer.write(_WHOLE + TURN_REPLY)
        return
    *tokens, end = (b"%x\r\n%s\r\n" % (len(event), event) for event in events(mode, int(serial)))
    writer.write(_STREAMED)
    for token in tokens:
        writer.write(token)
        await writer.drain()
        await asyncio.sleep(STREAMS[mode].gap_s)
    writer.write(end + b"0\r\n\r\n")


async def _hash_of_body(reader: asyncio.StreamReader, head: bytes) -> bytes:
    """Hash a body without holding it."""
    digest = hashlib.sha256()
    if b"transfer-encoding: chunked" in head:
        while size := int(await reader.readline(), 16):
            digest.update((await reader.readexactly(size + 2))[:-2])
        await reader.readline()
    else:
        for left in range(int(head.split(b"content-length:")[1].split(b"\r\n")[0]), 0, -(2**18)):
            digest.update(await reader.readexactly(min(left, 2**18)))
    return digest.hexdigest().encode()


async def _handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            if head.startswith(b"put /blob"):
                writer.write(_CREATED + await _hash_of_body(reader, head))
                continue
            _, body, _ = await read_after_head(reader, head)
            if head.startswith(b"post /v1/chat/completions"):
                await _answer(body, writer)
            else:
                writer.write(_NOT_FOUND)


async def _serve(port: int) -> None:
    await (await asyncio.start_server(_handle, "127.0.0.1", port, backlog=1024)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
