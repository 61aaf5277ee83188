import json
import random

import pytest

from tests.support.captures import capture
from tests.support.histories import (
    ASKED,
    FAILED,
    RULES,
    SUBTASK,
    SUMMARY,
    TASK,
    WHOLE_SESSION,
    codes,
    looked,
    looks,
    places,
    said,
    send,
    system,
    titles,
    user,
    whole_session,
)
from tests.support.upstream import call, chat_reply, json_reply, tool

TITLE_CALL = [system("Write a title for this chat."), user(TASK)]
SUMMARISER = system("You write notes on a working session, so that it can be continued.")


def rows_with_compaction(db):
    return [tuple(row) for row in db.execute("select id, compaction from exchanges where compaction is not null")]


def claude(session, agent=None, purpose=None):
    marks = {"x-claude-code-session-id": session, "x-claude-code-agent-id": agent}
    return {name: value for name, value in (marks | {"x-claude-code-request-class": purpose}).items() if value}


def test_a_task_without_marks_is_one_session_with_no_finding(db):
    whole_session(db)
    assert (places(db), titles(db), codes(db)) == (WHOLE_SESSION, [TASK], [])


def test_the_same_task_run_again_is_another_session(db):
    whole_session(db)
    whole_session(db)
    assert places(db)[6:] == ["2.4 side of 5", "2.5", "2.6 subagent of 5", "2.5", "2.5 summary", "2.5 resumed"]


def test_marks_keep_apart_two_launches_with_the_same_history(db):
    for session in "ab":
        send(db, ASKED, looks(1), marks=claude(session))
    for session in "ab":
        send(db, [system("You find files."), user("Begin.")], marks=claude(session, f"{session}-helper"))
    for session in "ab":
        send(db, [*ASKED, *looked(1)], marks=claude(session))
    assert places(db) == ["1.1", "2.2", "1.3 subagent of 1", "2.4 subagent of 2", "1.1", "2.2"]


def test_a_marked_compaction_needs_no_part_of_the_history(db):
    send(db, ASKED, looks(1), marks=claude("a", purpose="main"))
    send(db, [RULES, user("Write it down.")], "Noted.", tools=[], marks=claude("a", purpose="compaction"))
    send(db, [system("New rules."), user("Go on."), said("Yes."), user("Now.")], marks=claude("a", purpose="main"))
    assert (places(db), codes(db)) == (["1.1", "1.1 summary", "1.1 resumed"], [])


def test_a_turn_after_a_failed_compaction_is_not_resumed_and_busts_no_cache(db):
    send(db, ASKED, looks(1), marks=claude("a"))
    send(db, [SUMMARISER, user("Write it down.")], chat_reply("No."), tools=[], marks=claude("a", purpose="compaction"))
    send(db, [*ASKED, *looked(1)], marks=claude("a"))
    assert (places(db), codes(db)) == (["1.1", "1.1 summary", "1.1"], [])


def test_a_side_call_with_the_whole_history_and_tools_does_not_capture_the_conversation(db):
    send(db, ASKED, looks(1), marks=claude("a"))
    send(db, [*ASKED, looked(1)[0], user("Guess what comes next.")], marks=claude("a", purpose="suggestion"))
    send(db, [*ASKED, *looked(1)], marks=claude("a"))
    assert (places(db), codes(db)) == (["1.1", "1.2 side of 1", "1.1"], [])


def test_side_calls_under_the_sessions_id_do_not_give_it_their_title(db):
    send(db, [user("quota")], tools=[], marks=claude("a"))
    send(db, ASKED, looks(1), marks=claude("a"))
    send(db, [system("You search."), user("seeds")], tools=[tool("search")], marks=claude("a"))
    send(db, [*ASKED, *looked(1)], marks=claude("a"))
    assert (places(db), titles(db)) == (["1.1 side of 2", "1.2", "1.3 side of 2", "1.2"], [TASK])


def test_a_sub_agent_of_a_sub_agent_is_in_the_first_ones_session(db):
    for own, parent in (("a", None), ("b", "a"), ("c", "b")):
        marks = {"user-agent": "opencode/1", "x-session-id": own} | ({"x-parent-session-id": parent} if parent else {})
        send(db, [RULES, user(f"Task {own}")], marks=marks)
    assert places(db) == ["1.1", "1.2 subagent of 1", "1.3 subagent of 2"]


def test_an_id_from_a_body_is_the_same_as_that_id_from_a_header(db):
    metadata = {"x-codex-turn-metadata": json.dumps({"thread_id": "t1", "request_kind": "turn"})}
    capture(db, {"messages": ASKED, "client_metadata": metadata})
    send(db, [user("Help.")], marks={"user-agent": "codex/1", "thread-id": "t2", "x-codex-parent-thread-id": "t1"})
    assert places(db) == ["1.1", "1.2 subagent of 1"]


def test_a_masked_id_ties_nothing_together(db):
    for text in "ab":
        capture(db, {"messages": [user(text)]}, headers=[("x-claude-code-session-id", "REDACTED")])
    assert places(db) == ["1.1", "2.2"]


def test_clients_trials_and_replays_do_not_share_a_session(db):
    for sent in ({}, {"client": "other"}, {"trial_id": 7}, {"origin": "replay"}):
        send(db, ASKED, marks=claude("a"), **sent)
    assert places(db) == ["1.1", "2.2", "3.3", "4.4"]


def test_a_conversation_from_before_its_marks_were_kept_goes_on(db):
    send(db, ASKED, looks(1))
    send(db, [*ASKED, *looked(1)], marks=claude("a"))
    send(db, [user("Begin.")], marks=claude("a", "helper"))
    assert places(db) == ["1.1", "1.1", "1.2 subagent of 1"]


def test_a_real_fault_in_a_sub_agent_is_still_found(db):
    send(db, [system("It is 9:00."), user("Begin.")], looks(1), marks=claude("a", "helper"))
    send(db, [system("It is 9:01."), user("Begin."), *looked(1)], marks=claude("a", "helper"))
    assert codes(db) == ["cache-bust"]


def test_a_summary_by_another_prompt_is_known_once_it_is_quoted(db):
    history = [user(TASK)]
    send(db, [RULES, *history], looks("a", id="call_0"))
    for number in range(2):
        send(db, [SUMMARISER, *history, *looked("a", id="call_0"), user("Now.")], f"{SUMMARY} {number}", tools=[])
        history = [user("What has been done?"), said(f"{SUMMARY} {number}"), user("Go on.")]
        send(db, [RULES, *history], looks("a", id="call_0"))
    assert places(db) == ["1.1", "1.2 side of 1 summary", "1.1 resumed", "1.3 side of 1 summary", "1.1 resumed"]


def test_a_summary_in_the_place_of_the_only_reply_is_a_compaction(db):
    send(db, ASKED, looks(1))
    send(db, [SUMMARISER, *ASKED[1:], *looked(1), user("Now.")], SUMMARY, tools=[])
    send(db, [*ASKED, said(SUMMARY), user("Go on.")])
    assert (places(db), codes(db)) == (["1.1", "1.2 side of 1 summary", "1.1 resumed"], [])


def test_a_user_who_asks_for_a_summary_starts_no_compaction(db):
    asked = [*ASKED, said("Done."), user("Summarise what you did.")]
    send(db, ASKED, "Done.")
    send(db, asked, SUMMARY)
    send(db, [*asked, said(SUMMARY), user("Thanks.")])
    assert places(db) == ["1.1"] * 3


def test_a_judge_that_is_shown_an_answer_does_not_resume_from_it(db):
    send(db, [RULES, user(f"{TASK} Give the whole text, not a summary.")], SUMMARY, tools=[])
    send(db, [user(f"Rate this answer: {SUMMARY}")], tools=[])
    assert rows_with_compaction(db) == []


def test_prompts_that_pass_an_answer_on_are_no_compaction(db):
    answer = "March has the peas, and April has the beans."
    send(db, ASKED, answer, tools=[])
    send(db, [system("You check work."), user(f"Check {TASK}: {answer}")], SUMMARY, tools=[])
    assert places(db) == ["1.1", "1.2 side of 1"]
    send(db, [system("You give marks."), user(f"Mark this check: {SUMMARY}")], tools=[])
    assert rows_with_compaction(db) == []


def test_a_dropped_call_is_still_a_missing_result(db):
    send(db, ASKED, looks(1))
    send(db, [*ASKED, user("Are you there?")])
    assert (places(db), codes(db)) == (["1.1", "1.1"], ["result-missing"])


def test_a_history_under_other_system_text_and_tools_is_a_side_call(db):
    send(db, ASKED, "Done.")
    notes = [system("Keep notes on what the person likes."), *ASKED[1:], said("Done."), user("Update them.")]
    send(db, notes, chat_reply(calls=[call("note", id="call_00000009")]), tools=[tool("note")])
    send(db, [*ASKED, said("Done."), user("Thanks.")])
    assert (places(db), codes(db)) == (["1.1", "1.2 side of 1", "1.1"], [])


def test_a_changed_clock_with_changed_tools_is_no_side_call(db):
    send(db, [system("You keep a garden, and it is 9:00."), user(TASK)], "Done.")
    later = [system("You keep a garden, and it is 9:01."), user(TASK), said("Done."), user("Thanks.")]
    send(db, later, tools=[tool("note")])
    assert (places(db), codes(db)) == (["1.1", "1.1"], ["cache-bust", "cache-bust"])


def test_a_chat_without_tools_gets_its_title_call(db):
    send(db, [user(TASK)], SUMMARY, tools=[])
    send(db, [user(f"Name this chat.\nUSER: {TASK}\nASSISTANT: {SUMMARY}")], "Seeds", tools=[])
    send(db, [user(f"{TASK}, please")], tools=[])
    assert places(db) == ["1.1", "1.2 side of 1", "2.3"]


def test_a_failed_title_call_is_not_retried_by_the_first_turn(db):
    send(db, TITLE_CALL, FAILED, tools=[])
    send(db, [RULES, user(TASK)])
    assert places(db) == ["1.1 side of 2", "1.2"]


def test_a_marked_title_call_leaves_the_previous_task_for_its_own(db):
    marks = {"user-agent": "opencode/1"}
    send(db, [RULES, user("Water the ferns today")], marks=marks)
    send(db, [system("You are a title generator."), user(TASK)], tools=[], marks=marks)
    send(db, [RULES, user(TASK)], marks=marks)
    assert places(db) == ["1.1", "2.2 side of 3", "2.3"]


@pytest.mark.parametrize(
    ("given", "received"),
    [("在棚子里找到种子清单并且读一遍", "{}"), ('Read "seeds.txt"\nand sort it', "Your task: {} Be brief.")],
)
def test_a_sub_agent_is_known_by_its_task_in_any_script_or_frame(db, given, received):
    send(db, ASKED, looks(given, id="call_0"))
    send(db, [user(received.format(given))])
    assert places(db) == ["1.1", "1.2 subagent of 1"]


def test_a_task_that_the_model_searched_for_is_no_sub_agent(db):
    for _ in range(2):
        send(db, [RULES, user(TASK)], looks(TASK))
    assert places(db) == ["1.1", "2.2"]


def test_old_traffic_gets_no_side_calls_or_sub_agents(db):
    send(db, ASKED, looks(SUBTASK), started_at="2026-01-01T00:00:00.000Z")
    send(db, [user(SUBTASK)])
    assert places(db) == ["1.1", "2.2"]


def test_the_title_waits_for_the_user_to_type(db):
    opening = [user("<environment_context>bash</environment_context>")]
    send(db, opening, "Ready.")
    send(db, [*opening, said("Ready."), user(f"  {TASK}\n")])
    assert titles(db) == [TASK]


def test_a_reply_that_is_only_the_servers_own_summary_is_a_compaction(db):
    output = [{"type": "compaction", "encrypted_content": "opaque"}]
    reply = json_reply({"object": "response", "status": "completed", "output": output})
    capture(db, {"input": [user(TASK), {"type": "compaction_trigger"}]}, reply, path="/v1/responses")
    assert places(db) == ["1.1 summary"]


@pytest.mark.parametrize("conversation", ["conv_1", {"id": "conv_1"}])
def test_turns_that_share_a_responses_conversation_are_one(db, conversation):
    for number, held in enumerate([conversation, "conv_2", conversation]):
        reply = json_reply({"id": f"resp_{number}", "object": "response", "status": "completed", "output": []})
        capture(db, {"input": "Go on.", "conversation": held}, reply, path="/v1/responses")
    assert places(db) == ["1.1", "2.2", "1.1"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("differing", ["arguments", "results", "number of calls"])
def test_eight_agents_from_one_prompt_with_numbered_calls_are_eight_conversations(db, differing, seed):
    def steps(agent):
        history = list(ASKED)
        for turn in range(4):
            query = f"{agent}/{turn}" if differing == "arguments" else turn
            count = 1 + (agent + turn) % 3 if differing == "number of calls" else 1
            calls = [call("look", {"q": f"{query}/{at}"}, id=f"call_{at}") for at in range(count)]
            yield list(history), chat_reply(calls=calls)
            result = "found" if differing == "arguments" else f"{agent} found {turn}"
            history.append({"role": "assistant", "content": None, "tool_calls": calls})
            history += [{"role": "tool", "tool_call_id": each["id"], "content": result} for each in calls]

    order = [agent for agent in range(8) for _ in range(4)]
    random.Random(seed).shuffle(order)
    agents, found = [steps(agent) for agent in range(8)], [[] for _ in range(8)]
    for agent in order:
        send(db, *next(agents[agent]))
        found[agent].append(places(db)[-1])
    # Two first requests that got the same reply cannot be told apart.
    known = [set(each if differing == "arguments" else each[1:]) for each in found]
    assert [len(each) for each in known] == [1] * 8
    assert (len(set.union(*known)), len(titles(db)), codes(db)) == (8, 8, [])
