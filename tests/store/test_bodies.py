import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.errors import TapbenchError
from tapbench.store import bodies, packing, prompts
from tapbench.wire.model import Message, ToolCall
from tapbench.wire.spans import repeated_spans
from tests.support.captures import capture
from tests.support.upstream import Scripted, call, tool

TEXT = st.text(st.characters(codec=None), max_size=90) | st.just('"}], \\' * 20)
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
MESSAGES = st.lists(
    st.fixed_dictionaries({"role": st.sampled_from(["user", "system", "tool"]), "content": JSON}) | JSON
)
PATHS = st.sampled_from(["/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat", "/other"])


@st.composite
def spelled_requests(draw):
    keys = {"messages": MESSAGES, "input": MESSAGES | TEXT, "tools": JSON, "system": JSON, "other": JSON}
    text = json.dumps(
        draw(st.fixed_dictionaries({}, optional=keys)),
        ensure_ascii=draw(st.booleans()),
        indent=draw(st.sampled_from([None, 0, 2, "\t"])),
        separators=draw(st.sampled_from([(",", ":"), (" , ", " :\r\n")])),
    )
    body = draw(st.sampled_from([b"", b"\xef\xbb\xbf", b"\n "])) + text.encode(errors="surrogatepass")
    at = draw(st.integers(0, len(body)))
    return draw(st.sampled_from([body, body, body + b"\n", body[:at], body[:at] + b"\xff" + body[at:]]))


@given(spelled_requests() | st.binary(), PATHS)
def test_any_request_body_comes_back_exactly(db, body, path):
    number = capture(db, body, path=path)
    assert bodies.load_sent(db, number).body == body
    assert "tapbench failed" not in (
        db.execute("select parse_error from exchanges where id = ?", (number,)).fetchone()[0] or ""
    )


@given(st.lists(st.binary(min_size=1)))
def test_any_reply_comes_back_in_the_same_chunks(db, chunks):
    assert bodies.load_received(db, capture(db, {}, Scripted(chunks))).chunks == chunks


def test_a_resent_history_is_stored_once_and_can_be_queried(db):
    history = [{"role": "system", "content": "Be brief. " * 20}]
    for turn in range(3):
        history.append({"role": "user", "content": f"Question {turn}. " * 10})
        capture(db, {"messages": history, "tools": [tool("look", q="string")]})
    counts = [
        db.execute(f"select count(*) from {table}").fetchone()[0] for table in ("messages", "tool_lists", "pieces")
    ]
    assert counts == [4, 1, 5]
    asked = db.execute("select position, role, substr(text, 1, 10) from request_messages where exchange_id = 2")
    assert [tuple(row) for row in asked] == [
        (0, "system", "Be brief. "),
        (1, "user", "Question 0"),
        (2, "user", "Question 1"),
    ]
    assert [tuple(row) for row in db.execute("select name, description from tools")] == [("look", "Does look.")]


def test_messages_load_as_they_were_parsed(db):
    turns = [
        {"role": "assistant", "tool_calls": [call("look", "{}")]},
        {"role": "tool", "tool_call_id": "c", "content": "x"},
    ]
    assert prompts.load_messages(db, capture(db, {"messages": turns})) == [
        Message("assistant", calls=(ToolCall("call_look", "look", "{}"),)),
        Message("tool", "x", call_id="c"),
    ]


@pytest.mark.parametrize(
    "damage", ["delete from pieces", "update pieces set data = x'00'", "update pieces set data = :other"]
)
def test_a_damaged_request_is_reported_and_never_returned(db, damage):
    number = capture(db, {"messages": [{"role": "user", "content": "x" * 100}]})
    db.execute(damage, {"other": packing.pack(b"something else")})
    with pytest.raises(TapbenchError, match="exchange 1 is damaged"):
        bodies.load_sent(db, number)


def test_a_blob_written_by_the_first_release_still_unpacks():
    assert (
        packing.unpack(bytes.fromhex("787d590f334ec3ebf18c54602650aa0500d2d00b89"))
        == b'{"role": "user", "content": "hello"}'
    )


def test_a_message_that_opens_like_a_known_one_is_split_at_its_own_end():
    opening = "word " * 100
    messages = [{"content": opening}, {"content": opening, "name": "x"}, {"content": opening + "more"}, opening]
    for _ in range(2):
        body = json.dumps({"messages": [*messages, 10**200, 10**201]}).encode()
        assert [json.loads(body[start:end]) for start, end in repeated_spans(body)] == [*messages, 10**200, 10**201]
