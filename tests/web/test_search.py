import contextlib
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.store.database import opened
from tapbench.store.search import search
from tests.support.captures import capture
from tests.support.product import tapbench
from tests.support.upstream import call, chat_reply

QUESTION = {"role": "user", "content": "Is the café in Zürich open? 東京の天気"}
CALL = call("find_place", {"query": "first\nsecond"})
REPLY = {"role": "assistant", "content": "Looking it up.", "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": CALL["id"], "content": "<|closed|>"}


def first_turn(db):
    return capture(db, {"messages": [QUESTION]}, chat_reply("Looking it up.", [CALL]))


def second_turn(db):
    return capture(db, {"messages": [QUESTION, REPLY, RESULT]}, chat_reply("Shut until Monday."))


def found(db, text):
    return [(hit.exchange_id, hit.kind) for hit in search(db, text).hits]


def check_indexes(db):
    for index in ("search_messages", "search_replies"):
        db.execute(f"insert into {index} ({index}, rank) values ('integrity-check', 1)")


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("talk") / "tap.db", create=True) as db:
        first_turn(db)
        second_turn(db)
        yield db


@pytest.mark.parametrize(
    ("text", "hits", "scanned"),
    [
        ("ZURICH cafe", [(1, "user")], False),
        ("find_place", [(2, "assistant")], False),
        ("second", [(2, "assistant")], False),
        ('"until monday"', [(2, "reply")], False),
        ("天気", [(1, "user")], True),
        ("|>", [(2, "tool")], True),
        ("Mond", [(2, "reply")], True),
        ("open NOT café", [], True),
        ("  ", [], False),
    ],
)
def test_what_is_typed_is_found_by_its_words_or_else_by_its_characters(talk, text, hits, scanned):
    assert (found(talk, text), search(talk, text).scanned) == (hits, scanned)


@given(st.lists(st.sampled_from(['"', "*", "(", ":", "^", "-", "'", "\0", " OR ", "NEAR(", "_", "{"]) | st.text()))
def test_any_text_can_be_searched_for(talk, pieces):
    assert {hit.exchange_id for hit in search(talk, "".join(pieces)).hits} <= {1, 2}


def test_a_reply_is_indexed_once_before_and_after_it_comes_back(db):
    first_turn(db)
    assert (found(db, "looking"), found(db, "second")) == ([(1, "reply")], [(1, "call")])
    second_turn(db)
    assert (found(db, "looking"), found(db, "second")) == ([(2, "assistant")], [(2, "assistant")])
    check_indexes(db)


def test_a_reply_that_comes_back_changed_is_still_found(db):
    first_turn(db)
    capture(db, {"messages": [QUESTION, REPLY | {"content": None}, RESULT]})
    assert found(db, "looking") == [(1, "reply")]


def test_the_exact_phrase_comes_before_newer_texts_with_its_words(db):
    for text in ("a red fox", "the fox is red"):
        capture(db, {"messages": [{"role": "user", "content": text}]})
    assert found(db, "red fox") == [(1, "user"), (2, "user")]


def test_the_index_follows_changes_made_with_plain_sqlite(db, database):
    first_turn(db)
    with contextlib.closing(sqlite3.connect(database)) as plain, plain:
        plain.execute("update messages set text = 'walrus'")
        plain.execute("update exchanges set content = 'narwhal'")
        plain.execute("update tool_calls set arguments = 'beluga'")
    assert [search(db, word).scanned for word in ("walrus", "narwhal", "beluga", "cafe")] == [False] * 3 + [True]
    check_indexes(db)
    with contextlib.closing(sqlite3.connect(database)) as plain:
        plain.executescript("delete from exchanges; delete from tool_calls; delete from messages;")
    assert found(db, "walrus") == []
    check_indexes(db)


def test_forgetting_the_next_request_brings_the_reply_back_into_the_index(db, database):
    first_turn(db)
    tapbench("forget", "--id", second_turn(db), "--yes", "--db", database)
    assert (found(db, "looking"), found(db, "monday")) == ([(1, "reply")], [])
    check_indexes(db)


def test_a_recheck_leaves_each_text_indexed_once(db, database):
    first_turn(db)
    second_turn(db)
    tapbench("findings", "--recheck", "--db", database)
    assert (found(db, "find_place"), found(db, "monday")) == ([(2, "assistant")], [(2, "reply")])
    check_indexes(db)
