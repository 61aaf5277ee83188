import itertools

import pytest

from tests.support.captures import capture
from tests.support.histories import FAILED, TOOLS, looked, looks, said, system, user
from tests.support.upstream import call, chat_reply, json_reply


@pytest.fixture
def ask(db):
    """Stores an exchange, and returns the number of its conversation."""

    def store(messages, reply=None, tools=TOOLS, **sent):
        number = capture(db, {"messages": messages, "tools": tools}, reply, **sent)
        return db.execute("select conversation_id from exchanges where id = ?", (number,)).fetchone()[0]

    return store


def test_a_rewritten_history_stays_one_conversation(ask):
    assert ask([system("It is 9:00."), user("a")], chat_reply("Hello there.\n")) == 1
    assert ask([system("It is 9:01."), user("a"), said("Hello"), user("b")], looks(1)) == 1
    parts = {"role": "user", "content": [{"type": "text", "text": "b\n"}]}
    assert ask([user("a"), said("(respelled)"), parts, *looked(1)], looks(2)) == 1
    assert ask([user("a"), said("Hello"), user("b"), *looked(1, "[old result cleared]"), *looked(2)]) == 1


def test_a_synthetic_last_message_may_move_and_change(ask):
    assert ask([user("a"), user("context 1")], looks(1)) == 1
    assert ask([user("other"), user("context 1")]) == 2
    assert ask([user("a"), *looked(1), user("context 2")]) == 1
    assert ask([user("a"), *looked(1), said("hello"), user("b"), user("context 3")]) == 1


def test_questions_after_a_shared_preamble_are_apart(ask):
    assert [ask([user("preamble"), user(question)]) for question in "ab"] == [1, 2]


def test_conversations_that_start_alike_are_told_apart_by_their_replies(ask):
    assert [ask([user("hi")], reply) for reply in (chat_reply("one"), looks(2), chat_reply("three"))] == [1, 2, 3]
    assert ask([user("hi"), said("one"), user("x")]) == 1
    assert ask([user("hi"), *looked(2)]) == 2
    assert ask([user("hi"), said("three"), user("x")]) == 3


def test_clients_and_trials_do_not_share_conversations(ask):
    longer = [user("a"), said("hello"), user("b")]
    assert [ask([user("a")]), ask(longer, client="other"), ask(longer, trial_id=7), ask(longer)] == [1, 2, 3, 1]


@pytest.mark.parametrize(
    ("reply", "outcome", "retry"),
    [
        (FAILED, "complete", True),
        (chat_reply(""), "complete", True),
        (chat_reply(calls=[call("look", '{"q": ')]), "complete", True),
        (json_reply("cut"), "client-left", True),
        (chat_reply("fine"), "complete", False),
        (looks(1), "complete", False),
    ],
)
def test_the_same_request_is_a_retry_only_after_no_usable_reply(ask, reply, outcome, retry):
    assert [ask([user("a")], reply, outcome=outcome), ask([user("a")])] == [1, 1 if retry else 2]


@pytest.mark.parametrize("extra", [[], [said("hello"), user("Now give this chat a title.")]])
def test_a_side_call_does_not_capture_the_conversation(ask, extra):
    assert ask([system("Be useful."), user("a")]) == 1
    assert ask([system("Write a title."), user("a"), *extra], chat_reply("A title"), tools=[]) == 2
    assert ask([system("Be useful."), user("a"), said("hello"), user("b")]) == 1


def test_a_handoff_to_an_agent_without_tools_is_no_side_call(ask):
    assert ask([system("Route."), user("a")], looks(1)) == 1
    assert ask([system("Sum up."), user("a"), *looked(1), user("Sum this up.")], tools=[]) == 2
    assert ask([system("Write poems."), user("a"), *looked(1)], tools=[]) == 1


def test_branching_earlier_starts_a_new_conversation_although_call_ids_are_shared(ask):
    start = [user("a"), *looked(1), said("hello")]
    assert [ask([*start, user("b")]), ask([*start, user("edited")])] == [1, 2]
    assert ask([*start, user("b"), said("hello"), user("c")]) == 1


def test_call_ids_show_a_compaction(ask):
    assert ask([user("a"), *looked(1), *looked(2)], looks(3)) == 1
    assert ask([user("Summary of the above."), *looked(2), *looked(3)]) == 1


def test_a_compaction_that_keeps_only_the_last_reply_joins_too(ask):
    assert ask([user("a"), *looked(1)], looks(2)) == 1
    assert ask([user("Summary of the above."), *looked(2)]) == 1


def test_numbered_call_ids_tie_nothing_together(ask):
    turn = [
        {"role": "assistant", "tool_calls": [call("look", id="call_0")]},
        {"role": "tool", "tool_call_id": "call_0", "content": "x"},
    ]
    assert [ask([user(first), *turn]) for first in "ab"] == [1, 2]


def test_a_shorter_request_after_a_failure_is_a_compaction_but_a_new_question_is_not(ask):
    assert ask([user("a"), said("long " * 99), user("b")], FAILED) == 1
    assert ask([user("Summarise this.")], tools=[]) == 2
    assert ask([user("unrelated")]) == 3
    assert ask([user("b")]) == 1


def test_a_failure_long_ago_shows_no_compaction(ask):
    assert ask([user("a"), said("long " * 99), user("b")], FAILED, started_at="2026-01-01T00:00:00.000Z") == 1
    assert ask([user("b")], started_at="2026-01-02T00:00:00.000Z") == 2


def test_previous_response_id_continues_a_conversation(db):
    for earlier, number in itertools.pairwise([None, "resp_1", "resp_2"]):
        reply = json_reply({"id": number, "object": "response", "status": "completed", "output": []})
        capture(db, {"input": f"after {earlier}", "previous_response_id": earlier}, reply, path="/v1/responses")
    assert [tuple(row) for row in db.execute("select conversation_id, previous_id from exchanges")] == [
        (1, None),
        (1, 1),
    ]


def test_only_requests_with_a_dialect_have_a_conversation(db):
    capture(db, b"", method="GET", path="/v1/models")
    capture(db, b"not json")
    assert [row[0] for row in db.execute("select conversation_id from exchanges order by id")] == [None, 1]
