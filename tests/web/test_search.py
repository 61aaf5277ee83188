import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapbench.store import search_terms, session_list
from tapbench.store.database import opened
from tapbench.store.search import search
from tests.support.captures import capture
from tests.support.product import tapbench
from tests.support.upstream import call, chat_reply, tool

QUESTION = {"role": "user", "content": "Is the café in Zürich open? 東京の天気"}
CALL = call("find_place", {"query": "first\nsecond"})
REPLY = {"role": "assistant", "content": "Looking it up.", "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": CALL["id"], "content": "<|closed|>"}


def first_turn(db):
    return capture(db, {"messages": [QUESTION]}, chat_reply("Looking it up.", [CALL]))


def second_turn(db):
    return capture(db, {"messages": [QUESTION, REPLY, RESULT]}, chat_reply("Shut until Monday."))


def found(db, text):
    return [(hit.exchange_id, hit.kind) for session in search(db, text).sessions for hit in session.hits]


def check_indexes(db):
    for index in ("search_messages", "search_replies", "search_tools"):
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
    assert {exchange_id for exchange_id, _ in found(talk, "".join(pieces))} <= {1, 2}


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


def test_within_a_session_the_exact_phrase_comes_before_other_texts_with_its_words(db):
    capture(db, {"messages": [{"role": "user", "content": "the fox is red"}]}, chat_reply("a red fox"))
    assert found(db, "red fox") == [(1, "reply"), (1, "user")]


@pytest.mark.parametrize("common", [1, 3, 1000])
def test_words_count_in_different_texts_of_one_session_unless_they_are_quoted_or_joined(db, monkeypatch, common):
    monkeypatch.setattr(search_terms, "_COMMON", common)
    for client, asked, said in (
        ("a", "red", "a fox"),
        ("b", "red", "a hen"),
        ("c", "blue", "a fox"),
        ("d", "fox, red", ""),
    ):
        request = {"messages": [{"role": "user", "content": asked}], "tools": [tool("trap")]}
        capture(db, request, chat_reply(said), client=client)
    assert found(db, "red fox") == [(4, "user"), (1, "user"), (1, "reply")]
    assert found(db, "trap hen red") == [(2, "user"), (2, "reply"), (2, "tools")]
    assert found(db, '"red fox"') == found(db, "red_fox") == [(4, "user")]
    assert (found(db, "blue hen"), search(db, "red fox").complete) == ([], True)


def test_a_search_for_common_words_says_that_it_left_older_sessions_to_single_texts(db, monkeypatch):
    monkeypatch.setattr(search_terms, "_COMMON", 1)
    monkeypatch.setattr(search_terms, "TURNS_CHECKED", 1)
    for client, asked in (("a", "red fox"), ("b", "red"), ("c", "red")):
        capture(db, {"messages": [{"role": "user", "content": asked}]}, chat_reply("fox"), client=client)
    results = search(db, "red fox")
    assert ([each.client for each in results.sessions], results.complete) == (["c", "a"], False)


@pytest.mark.parametrize("few", [1, 1000])
def test_a_text_that_was_sent_again_is_found_in_each_session_that_is_left(db, database, monkeypatch, few):
    monkeypatch.setattr(session_list, "_FEW", few)
    for client in ("a", "b", "c"):
        capture(db, {"messages": [QUESTION], "tools": [tool("find_place")]}, client=client)
    capture(db, {"messages": [{"role": "user", "content": "other"}]})
    assert found(db, "cafe") == [(3, "user"), (2, "user"), (1, "user")]
    tapbench("forget", "--id", 1, "--yes", "--db", database)
    assert (found(db, "cafe"), found(db, "find_place")) == ([(3, "user"), (2, "user")], [(3, "tools"), (2, "tools")])
    check_indexes(db)


def test_a_message_is_still_found_after_the_request_that_brought_it_is_forgotten(db, database):
    first_turn(db)
    second_turn(db)
    tapbench("forget", "--id", 1, "--yes", "--db", database)
    assert found(db, "cafe") == [(2, "user")]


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


def test_what_the_first_release_recorded_is_found_in_each_session(database):
    shutil.copy(Path(__file__).parents[1] / "releases" / "0.1.0" / "tapbench.db", database)

    def proxied(text):
        sessions = [each for page in (1, 2, 3) for each in search(db, text, page).sessions]
        return [(each.client, each.hits[0].kind) for each in sessions if not each.client.startswith("tapbench")]

    with opened(database) as db:
        assert proxied("tromsø") == [("ollama", "user"), ("messages", "user"), ("responses", "user"), ("chat", "user")]
        assert (proxied("zone"), proxied("sunny")) == ([("dropped", "tools")], [("dropped", "reply")])
        check_indexes(db)
