import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.transport.reply_parser import InvalidReply, ReplyParser

OK = b"HTTP/1.1 200 OK\r\n"
LENGTH, CHUNKED = (b"Content-Length", b"2"), (b"Transfer-Encoding", b"chunked")
SIZED = OK + b"Content-Length: 2\r\n\r\nok"
IN_CHUNKS = OK + b"Transfer-Encoding: chunked\r\n\r\n"

# Each reply, with its status, headers and body, and whether the connection can be used again.
REPLIES = {
    "a length": (SIZED, 200, [LENGTH], b"ok", True),
    "chunks that look like framing": (
        IN_CHUNKS + b"3\r\n0\r\n\r\n2\r\n\r\n\r\n0\r\n\r\n",
        200,
        [CHUNKED],
        b"0\r\n\r\n",
        True,
    ),
    "extensions and trailers": (IN_CHUNKS + b"2;a=b\r\nok\r\n0\r\nX-Sum: 1\r\n\r\n", 200, [CHUNKED], b"ok", True),
    "spaces after a size": (IN_CHUNKS + b"2  \r\nok\r\n0\r\n\r\n", 200, [CHUNKED], b"ok", True),
    "interim replies": (
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: a\r\n\r\n" + SIZED,
        200,
        [LENGTH],
        b"ok",
        True,
    ),
    "no content": (b"HTTP/1.1 204 No Content\r\n\r\n", 204, [], b"", True),
    "not modified": (b"HTTP/1.1 304 Not Modified\r\nContent-Length: 2\r\n\r\n", 304, [LENGTH], b"", True),
    "no phrase, and a status of a gateway's own": (
        b"HTTP/1.1 799\r\nContent-Length: 2\r\n\r\nok",
        799,
        [LENGTH],
        b"ok",
        True,
    ),
    "HTTP/1.0": (b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok", 200, [LENGTH], b"ok", False),
    "bare line feeds": (b"HTTP/1.1 200 OK\nContent-Length: 2\n\nok", 200, [LENGTH], b"ok", True),
    "odd values": (
        OK + b"A: caf\xe9 \t\r\nB:\r\nC: one\r\n two\r\nA: \x01\r\nContent-Length: 2\r\n\r\nok",
        200,
        [(b"A", b"caf\xe9"), (b"B", b""), (b"C", b"one two"), (b"A", b"\x01"), LENGTH],
        b"ok",
        True,
    ),
    "one length twice": (
        OK + b"Content-Length: 2\r\nA: b\r\ncontent-length: 2\r\n\r\nok",
        200,
        [LENGTH, (b"A", b"b")],
        b"ok",
        True,
    ),
    "a length beside chunks": (
        OK + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nyes\r\n0\r\n\r\n",
        200,
        [LENGTH, CHUNKED],
        b"yes",
        True,
    ),
    "an offer to upgrade": (
        OK + b"Upgrade: h2\r\nConnection: Upgrade\r\nContent-Length: 2\r\n\r\nok",
        200,
        [(b"Upgrade", b"h2"), (b"Connection", b"Upgrade"), LENGTH],
        b"ok",
        True,
    ),
}


def parsed(*pieces, head_only=False):
    parser = ReplyParser(head_only=head_only)
    for piece in filter(None, pieces):
        parser.feed(piece)
    return parser


def result(parser):
    assert parser.complete
    return parser.status, parser.headers, b"".join(parser.body), parser.keeps_alive


@pytest.mark.parametrize("name", REPLIES)
def test_a_reply_is_the_same_when_split_at_any_byte(name):
    data, *expected = REPLIES[name]
    assert all(result(parsed(data[:at], data[at:])) == tuple(expected) for at in range(len(data)))
    assert result(parsed(*(bytes([byte]) for byte in data))) == tuple(expected)


@pytest.mark.parametrize("name", REPLIES)
def test_a_reply_that_is_cut_at_any_byte_is_never_complete_and_loses_nothing(name):
    data, _, _, body, _ = REPLIES[name]
    for at in range(len(data)):
        parser = parsed(data[:at])
        assert not (parser.complete or parser.ends_at_close)
        assert body.startswith(b"".join(parser.body))
    assert b"".join(parsed(SIZED[:-1]).body) == b"o"


@given(st.lists(st.binary(min_size=1, max_size=20), max_size=5))
def test_any_chunks_give_exactly_the_bytes_that_came_before_a_cut(chunks):
    data, places = IN_CHUNKS, []
    for chunk in chunks:
        data += b"%x\r\n" % len(chunk)
        places += range(len(data), len(data) + len(chunk))
        data += chunk + b"\r\n"
    data += b"0\r\n\r\n"
    for at in range(len(data)):
        parser = parsed(data[:at])
        assert (b"".join(parser.body), parser.complete) == (bytes(data[place] for place in places if place < at), False)
        parser.feed(data[at:])
        assert result(parser) == (200, [CHUNKED], b"".join(chunks), True)


def test_a_reply_with_no_framing_ends_when_the_connection_does():
    parser = parsed(OK + b"\r\nall", b" of it")
    assert (parser.body, parser.complete, parser.ends_at_close) == ([b"all", b" of it"], False, True)


@pytest.mark.parametrize("extra", [b"junk", SIZED])
def test_bytes_after_a_reply_are_no_part_of_it_and_spoil_only_the_connection(extra):
    assert result(parsed(SIZED + extra)) == result(parsed(SIZED, extra)) == (200, [LENGTH], b"ok", False)


def test_a_reply_to_head_ends_with_its_head():
    assert result(parsed(SIZED, head_only=True)) == (200, [LENGTH], b"", False)


@pytest.mark.parametrize(
    "data",
    [
        b"SSH-2.0-OpenSSH\r\n",
        b"HTTP/1.1 2000 OK\r\n\r\n",
        b"HTTP/1.1 099 Low\r\n\r\n",
        b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n",
        b"HTTP/1.1 101 Switching\r\n\r\n",
        OK + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\nok",
        OK + b"Content-Length: -1\r\n\r\n",
        OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n",
        OK + b"A: b\0c\r\n\r\n",
        OK + b"A: b\rSet-Cookie: c\r\n\r\n",
        OK + b"A name: b\r\n\r\n",
        OK + b"Name : b\r\n\r\n",
        OK + b"A: " + b"b" * 2**20,
        IN_CHUNKS + b"zz\r\n",
    ],
    ids=lambda data: repr(data[:70]),
)
def test_what_cannot_be_passed_on_is_invalid(data):
    with pytest.raises(InvalidReply):
        parsed(data)
