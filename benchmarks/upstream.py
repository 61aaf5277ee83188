"""A stand-in for a model server, which takes no time to think: `python -m benchmarks.upstream PORT`."""

import asyncio
import contextlib
import sys

from benchmarks.traffic import STREAMS, TURN_REPLY, events, read_message

_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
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


async def _handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head, body, _ = await read_message(reader)
            if head.startswith(b"post /v1/chat/completions"):
                await _answer(body, writer)
            else:
                writer.write(_NOT_FOUND)


async def _serve(port: int) -> None:
    await (await asyncio.start_server(_handle, "127.0.0.1", port, backlog=1024)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
