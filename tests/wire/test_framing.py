import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.wire import framing
from tapbench.wire.parse import parse_reply
from tests.wire.samples import delta, encoded, sse

A, B = encoded(delta(content="a")), encoded(delta(content="b"))
STREAMS = {
    "a BOM": b"\xef\xbb\xbfdata: %s\n\ndata: %s\n\n",
    "no space": b"data:%s\n\ndata:%s\n\n",
    "mixed endings": b"data: %s\r\rdata: %s\r\n\r\n",
    "comments and other fields": b": hi\n\nretry: 5\nid: 1\ndata: %s\n: ping\nother\n\ndata:\n\ndata: %s\n\n",
    "a ping that is not JSON": b"event: ping\ndata: alive\n\ndata: %s\n\ndata: %s\n\n",
    "no final blank line": b"data: %s\n\ndata: %s",
    "no blank lines at all": b"data: %s\ndata: %s\ndata: [DONE]\n",
    "JSON lines": b"%s\n\n%s",
}


@pytest.mark.parametrize("name", STREAMS)
def test_events_are_found_whatever_the_content_type_says(name):
    reply = parse_reply("chat", [STREAMS[name] % (A, B)], content_type="application/json")
    assert (reply.content, reply.streamed, reply.unreadable) == ("ab", True, None)


def test_data_may_span_lines():
    assert parse_reply("chat", [b'data: {"choices":\ndata: [{"delta":{"content":"a"}}]}\n\n']).content == "a"


def test_only_cr_and_lf_end_a_line():
    event = '{"choices":[{"delta":{"content":"a\u2028b\x85c"}}]}'.encode()
    assert parse_reply("chat", sse(event)).content == "a\u2028b\x85c"


def test_a_bad_event_is_named_and_the_rest_is_kept():
    reply = parse_reply("chat", sse(A, b"{oops", B))
    assert (reply.content, reply.unreadable) == ("ab", "an event is not a JSON object: '{oops'")


def test_the_first_output_is_in_the_chunk_that_completes_its_event():
    chunks = [b": ping\n\n", b"data: " + A[:9], b"", A[9:] + b"\n", b"\ndata: ", B + b"\n\n"]
    assert parse_reply("chat", chunks).first_output_chunk == 4


def test_one_huge_event_in_tiny_chunks_is_read():
    [event] = sse(delta(content="x" * 10_000_000))
    assert len(parse_reply("chat", [event[at : at + 64] for at in range(0, len(event), 64)]).content) == 10_000_000


LINES = [b"data: {}\n\n", b"event: a\ndata: 1\n\n", b"data: [DONE]\n\n", b"data: 2\n", b"data:  3\n\n", b"event: b\n"]


@given(st.lists(st.sampled_from([*LINES, b"\n", b"\r", b": ping\n\n", b'{"error": 1}\n', b"data: \xc3\xa9"])))
def test_plain_events_are_framed_as_any_others_are(pieces):
    body = b"".join(pieces)
    assert list(framing.server_sent_events(body)) == list(framing._events_line_by_line(body, 0))
