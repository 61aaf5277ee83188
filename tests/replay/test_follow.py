import pytest

from replay import plan
from tapbench.store.selection import Selection
from tapbench.wire.model import Message
from tapbench.wire.parse import dialect_of, parse_request
from tests.support.captures import capture
from tests.support.dialects import (
    DIALECTS,
    PATHS,
    Answer,
    assistant,
    call,
    reply_chunks,
    request_body,
    result,
    system,
    user,
)
from tests.support.upstream import Scripted, json_reply

TOOLS = [{"name": name, "description": "", "parameters": {"type": "object"}} for name in ("runs", "sleep", "save")]
RUNS, SLEEP, SAVE = call("runs", {"week": 1}, "id_runs"), call("sleep", id="id_sleep"), call("save", id="id_save")
RECORDING = [
    system("Coach."),
    user("My week?"),
    assistant("", RUNS),
    result(RUNS, "3 runs"),
    assistant("", SLEEP),
    result(SLEEP, "7 hours"),
    assistant("Good."),
    user("Save it."),
    assistant("", SAVE),
    result(SAVE, "saved"),
    assistant("Saved."),
]


def scripted(dialect, message):
    content_type, chunks = reply_chunks(dialect, Answer(message.text, calls=message.calls))
    return Scripted(chunks, headers={"Content-Type": content_type})


def record(db, messages=RECORDING, dialect="chat", trailer=None, **sent):
    for at, message in enumerate(messages):
        if message.role == "assistant":
            body = request_body(dialect, messages[:at] + ([user(f"{trailer} {at}")] if trailer else []), TOOLS)
            capture(db, body, scripted(dialect, message), path=PATHS[dialect], **sent)


def play(upstream, *replies):
    """Each reply is a text, or a list of calls. The last one is repeated."""

    def answer(seen):
        reply = replies[min(len(upstream.seen), len(replies)) - 1]
        if isinstance(reply, str):
            return scripted(dialect_of("POST", seen.path), assistant(reply))
        calls = [call(each.name, each.arguments, f"new_{len(upstream.seen)}_{at}") for at, each in enumerate(reply)]
        return scripted(dialect_of("POST", seen.path), assistant("", *calls))

    upstream.answer = answer


def history(seen):
    messages = parse_request(dialect_of("POST", seen.path), seen.body).messages
    return [message.text or [each.name for each in message.calls] for message in messages]


def outcome(report):
    [journey], [new] = report.journeys, report.contenders
    [verdict] = [verdict for verdict, count in new.verdicts.items() if count]
    return journey.ending, journey.turns, journey.calls, verdict, journey.reason


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_model_drives_in_its_own_order_on_recorded_results(db, upstream, replayed, dialect):
    record(db, dialect=dialect)
    play(upstream, [SLEEP, RUNS], "Mine.", [SAVE], "Done.")
    assert outcome(replayed(follow=True)) == ("finished", 2, 3, "same-call", None)
    assert history(upstream.seen[-1]) == [
        *("Coach.", "My week?", ["sleep", "runs"], "7 hours", "3 runs", "Mine."),
        *("Save it.", ["save"], "saved"),
    ]


def test_results_bear_the_new_calls_ids(db, upstream, replayed):
    record(db, dialect="messages")
    play(upstream, [RUNS], "Mine.")
    found = replayed(follow=True, dialect="chat")
    assert upstream.seen[1].json["messages"][-1] == {"role": "tool", "tool_call_id": "new_1_0", "content": "3 runs"}
    assert outcome(found) == ("finished", 2, 1, "call-lost", "turn 1: sleep → (no call)")


def test_it_stops_at_a_call_with_no_recorded_result(db, upstream, replayed):
    record(db)
    play(upstream, [SLEEP, call("runs", {"week": 2})])
    reason = 'turn 1: runs week: 1 → 2; no recorded result for runs({"week": 2})'
    assert outcome(replayed(follow=True)) == ("diverged", 0, 2, "different-arguments", reason)
    assert len(upstream.seen) == 1


def test_a_model_that_repeats_a_recorded_call_is_stopped(db, upstream, replayed):
    record(db)
    play(upstream, [SLEEP])
    assert outcome(replayed(follow=True))[:4] == ("looped", 0, 4, "call-added")


def test_equal_calls_get_their_results_in_the_recorded_order(db, upstream, replayed):
    again = call("sleep", id="id_again")
    polled = [assistant("", SLEEP), result(SLEEP, "wait"), assistant("", again), result(again, "ready")]
    record(db, [user("Go."), *polled, assistant("Ready.")])
    play(upstream, [SLEEP], [SLEEP], "Done.")
    replayed(follow=True)
    assert history(upstream.seen[-1]) == ["Go.", ["sleep"], "wait", ["sleep"], "ready"]


def test_a_synthetic_last_message_moves_along_and_is_no_user_turn(db, upstream, replayed):
    record(db, trailer="Clock")
    play(upstream, [RUNS], [SLEEP], "Mine.", [SAVE], "Done.")
    assert outcome(replayed(follow=True)) == ("finished", 2, 3, "same-call", None)
    assert history(upstream.seen[1]) == ["Coach.", "My week?", ["runs"], "3 runs", "Clock 4"]
    assert history(upstream.seen[-1])[-5:] == ["Mine.", "Save it.", ["save"], "saved", "Clock 10"]


def test_a_failed_request_gives_way_to_its_retry_and_a_recording_may_end_on_a_call(db, upstream, replayed):
    capture(db, request_body("chat", RECORDING[:2], TOOLS), json_reply({}, 500))
    record(db, RECORDING[:5])
    play(upstream, [RUNS], [SLEEP])
    assert outcome(replayed(follow=True)) == ("finished", 1, 2, "same-call", None)
    assert len(upstream.seen) == 2


def test_a_reply_that_the_framework_threw_away_is_no_part_of_the_script(db, upstream, replayed):
    record(db, [*RECORDING[:4], assistant("", call("sleep", '{"cut'))])
    for end in (4, 6):
        capture(db, request_body("chat", RECORDING[:end], TOOLS), scripted("chat", RECORDING[end]))
    play(upstream, [RUNS], [SLEEP], "Mine.")
    assert outcome(replayed(follow=True)) == ("finished", 1, 2, "same-call", None)


def test_a_recording_that_lacks_a_result_is_followed_only_that_far(db, upstream, replayed):
    record(db, [user("Go."), assistant("", RUNS), Message("user", "Never mind."), assistant("Fine.")])
    play(upstream, [RUNS])
    found = replayed(follow=True)
    assert outcome(found) == ("recording-breaks", 1, 1, "same-call", "exchange 2 lacks the result of a call")
    assert found.contenders[0].reached_end is None


def test_an_error_on_the_way_counts_against_the_contender(db, upstream, replayed):
    record(db)
    upstream.answer = lambda seen: json_reply({"error": {"message": "boom"}}, 500)
    assert outcome(replayed(follow=True)) == ("error", 0, 0, "error", "HTTP 500: boom")


def test_a_selection_picks_whole_conversations_and_a_limit_counts_them(db):
    for client in "abc":
        record(db, client=client)
    assert plan.choose(db, Selection(ids=(8,)), 1, follow=True).exchange_ids == [6]
    assert plan.choose(db, Selection(limit=2), 1, follow=True).exchange_ids == [6, 11]
