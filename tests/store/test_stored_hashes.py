"""Rows are found again by these hashes. Changing how one is made needs a migration that makes the old ones anew."""

from tapbench.config import Target
from tapbench.store.runs import Contender
from tests.support.captures import capture
from tests.support.product import rows

CALL = {"id": "call_12345678", "type": "function", "function": {"name": "look", "arguments": '{"at": "é"}'}}
REQUEST = {
    "model": "m",
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Look."},
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": CALL["id"], "content": "Seen."},
        {"role": "user", "content": "And?"},
    ],
    "tools": [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}],
}


def test_playback_finds_a_request_of_the_first_release(db, database):
    capture(db, REQUEST)
    capture(db, {"input": "Embed this."}, path="/v1/embeddings")
    assert rows(database, "select request_key from exchanges order by id") == [(136531753656815,), (265048228168749,)]


def test_a_conversation_of_the_first_release_can_go_on(db, database):
    capture(db, REQUEST)
    [marks] = rows(database, "select scope, head, stem, tail, system, last_call, before_last_call from thread_marks")
    assert marks == (
        -8520513549421668205,
        -7243602056058657713,
        -9127800800396325275,
        4506774892126305336,
        2394827505072925457,
        -801001370230018849,
        7040345916331890879,
    )


def test_messages_and_tools_of_the_first_release_are_not_stored_again(db, database):
    capture(db, REQUEST)
    assert rows(database, "select hex(hash) from messages where calls not null") == [
        ("69A86CFC4E8DFB3D6AE1982C0AB8F7F7",)
    ]
    assert rows(database, "select hex(hash) from tool_lists") == [("9618AED1F12D1DEF33AAC0D55DBA1B2B",)]


def test_a_contender_of_the_first_release_is_still_the_same_one():
    target = Target("qwen", "http://127.0.0.1:8080", "m", api_key_env="KEY", usd_per_hour=1.0)
    assert Contender(target, {"set": {"temperature": 0}}).fingerprint == "aebebbce5bcc"
