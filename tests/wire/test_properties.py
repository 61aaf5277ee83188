import gzip
import random
import sys
import zlib
from dataclasses import replace
from itertools import pairwise

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.wire.parse import parse_reply
from tests.wire.promises import check_reply, check_request
from tests.wire.samples import BODIES, DIALECTS, EVENTS, REQUESTS, encoded, framed
from tests.wire.scramble import scrambled

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESS = {None: bytes, "gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstd.compress}
each_dialect = pytest.mark.parametrize("dialect", DIALECTS)


def timeless(reply):
    return replace(reply, first_output_chunk=None)


@each_dialect
@given(data=st.data(), encoding=st.sampled_from(list(COMPRESS)), ending=st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_any_split_of_a_stream_parses_the_same(dialect, data, encoding, ending):
    chunks = framed(dialect, EVENTS[dialect])
    wire = COMPRESS[encoding](b"".join(chunks).replace(b"\n", ending))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(wire)), max_size=30)))
    split = [wire[start:end] for start, end in pairwise([0, *cuts, len(wire)])]
    assert timeless(parse_reply(dialect, split, content_encoding=encoding)) == timeless(parse_reply(dialect, chunks))


@each_dialect
@pytest.mark.parametrize("encoding", COMPRESS)
def test_a_reply_that_comes_byte_by_byte_is_read_whole(dialect, encoding):
    for plain in (b"".join(framed(dialect, EVENTS[dialect])), encoded(BODIES[dialect])):
        reply = parse_reply(dialect, [bytes([byte]) for byte in COMPRESS[encoding](plain)], content_encoding=encoding)
        assert (reply.content, reply.calls[0].arguments, reply.unreadable) == ("蜂 🐝", '{"city":"Åre"}', None)


@each_dialect
def test_a_stream_cut_at_any_byte_keeps_a_prefix_and_blames_no_call(dialect):
    wire = b"".join(framed(dialect, EVENTS[dialect]))
    replies = [parse_reply(dialect, [wire[:end]]) for end in range(len(wire))]
    assert {reply.content for reply in replies} == {"", "蜂 ", "蜂 🐝"}
    assert {(reply.call_defects, reply.error) for reply in replies} == {((), None)}


@given(
    st.sampled_from(DIALECTS),
    st.sampled_from([b"", b"data: ", b'{"', b"<"]),
    st.binary(),
    st.sampled_from([200, 500]),
    st.sampled_from(list(COMPRESS)),
)
def test_arbitrary_bytes_never_raise(dialect, start, rest, status, encoding):
    check_reply(dialect, start + rest, status, encoding)
    check_request(dialect, start + rest)


@each_dialect
def test_any_type_anywhere_never_raises(dialect):
    chance = random.Random(1)
    for _ in range(200):
        check_request(dialect, encoded(scrambled(REQUESTS[dialect], chance)))
        check_reply(dialect, encoded(scrambled(BODIES[dialect], chance)), chance.choice([200, 400]))
        check_reply(dialect, b"".join(framed(dialect, [scrambled(event, chance) for event in EVENTS[dialect]])))
