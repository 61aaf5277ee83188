import gzip
import zlib

import pytest

from tapbench.wire import limits
from tapbench.wire.encoding import decode
from tapbench.wire.parse import parse_reply, parse_request
from tests.wire.samples import EVENTS, framed
from tests.wire.test_properties import COMPRESS


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (gzip.compress(b"he") + gzip.compress(b"llo") + b"\0\0", "GZIP"),
        (COMPRESS["zstd"](b"he") + COMPRESS["zstd"](b"llo"), "zstd"),
        (zlib.compress(b"hello", wbits=-15), "deflate"),
        (COMPRESS["br"](gzip.compress(b"hello")), "gzip, identity, br"),
        (b"hello", None),
    ],
    ids=["gzip members", "zstd frames", "raw deflate", "stacked", "none"],
)
def test_a_body_is_decoded(body, name):
    assert decode(body, name) == b"hello"


@pytest.mark.parametrize("name", ["gzip", "deflate", "br", "zstd"])
def test_a_body_larger_than_one_step_is_whole(name):
    plain = b"0123456789" * 400_000
    assert decode(COMPRESS[name](plain), name) == plain


@pytest.mark.parametrize(
    ("body", "name", "cause"),
    [(b"plain", "gzip", "damaged"), (gzip.compress(b"hello")[:-4], "gzip", "ends early"), (b"x", "lzw", "'lzw'")],
    ids=["damaged", "cut", "unknown"],
)
def test_a_body_that_cannot_be_decoded_says_why(body, name, cause):
    with pytest.raises(ValueError, match=cause):
        decode(body, name)


@pytest.mark.parametrize("name", ["gzip", "deflate", "br", "zstd"])
def test_expansion_stops_at_the_limit(name, monkeypatch):
    monkeypatch.setattr(limits, "PARSED_BYTES", 1024 * 1024)
    reply = parse_reply("chat", [COMPRESS[name](b" " * 3_000_000)], content_encoding=name)
    assert reply.unreadable == f"the {name} data expands past 1 MiB"


def test_a_cut_compressed_stream_gives_what_came_and_when():
    packer = zlib.compressobj(wbits=31)
    chunks = [packer.compress(event) + packer.flush(zlib.Z_SYNC_FLUSH) for event in framed("chat", EVENTS["chat"][:3])]
    reply = parse_reply("chat", chunks, content_encoding="gzip")
    assert (reply.content, reply.first_output_chunk, reply.finished, reply.unreadable) == ("蜂 ", 1, False, None)


def test_a_compressed_request_is_parsed():
    assert parse_request("chat", gzip.compress(b'{"model":"m"}'), "gzip").model == "m"
