"""Replaying requests with namespaces and custom tools on a target that has only chat completions."""

import pytest

from replay import plan, report
from replay.edits import Edits
from tapbench.store.selection import Selection
from tests.support.captures import capture
from tests.support.upstream import call, chat_reply, json_reply

SEARCH = {"type": "function", "name": "search", "parameters": {"type": "object"}}
TOOLS = [
    {"type": "namespace", "name": "notes", "tools": [SEARCH]},
    {"type": "namespace", "name": "seeds", "tools": [SEARCH]},
    {"type": "custom", "name": "patch"},
    {"type": "web_search"},
]
ASKED = {"role": "user", "content": "Find the ferns."}
FOUND = {"type": "function_call", "call_id": "call_a", "namespace": "notes", "name": "search", "arguments": '{"q":1}'}
PATCHED = {"type": "custom_tool_call", "call_id": "call_b", "name": "patch", "input": "+ferns"}


def record(db, output, *history):
    body = {"model": "m", "input": [ASKED, *history], "tools": TOOLS}
    capture(db, body, json_reply({"status": "completed", "output": [output]}), path="/v1/responses")


def offered(seen):
    return [entry["function"]["name"] for entry in seen.json["tools"]]


@pytest.mark.parametrize(
    ("original", "answer", "reasons"),
    [
        (FOUND, call("notes__search", {"q": 1}), []),
        (FOUND, call("notes__search", {"q": 2}), ["notes.search q: 1 → 2"]),
        (FOUND, call("seeds__search", {"q": 1}), ["notes.search → seeds.search"]),
        (PATCHED, call("patch", {"input": "+ferns"}), []),
        (PATCHED, call("patch", {"input": "+moss"}), ["patch arguments: +ferns → +moss"]),
    ],
)
def test_an_answer_is_judged_as_a_call_of_the_captured_tool(db, upstream, replayed, original, answer, reasons):
    record(db, original)
    upstream.answer = lambda seen: chat_reply(calls=[answer])
    found = replayed(dialect="chat")
    assert [each.reason for each in found.disagreements] == reasons
    assert found.contenders[0].verdicts["same-call"] == (not reasons)


def test_the_report_names_a_tool_that_was_left_out(db, upstream, replayed):
    record(db, FOUND)
    found = replayed(Edits(drop_tools=["seeds.*"]), dialect="chat")
    assert offered(upstream.seen[-1]) == ["notes__search", "patch"]
    assert any("new was not offered web_search, which only" in str(block) for block in report.blocks(found))
    assert replayed().contenders[0].tools_left_out == ()


def test_a_glob_may_name_a_namespace(db):
    record(db, FOUND)
    work, changes = plan.choose(db, Selection(), 1, False), Edits(keep_tools=["search", "seeds.*", "moss.*"])
    assert plan.warnings(db, work, changes) == ["'moss.*' matches no tool in these captures."]


def test_a_conversation_is_followed_through_a_namespace(db, upstream, replayed):
    record(db, FOUND)
    result = {"type": "function_call_output", "call_id": "call_a", "output": "Bed 4."}
    record(db, {"type": "message", "content": "In bed 4."}, FOUND, result)
    searching = chat_reply(calls=[call("notes__search", {"q": 1})])
    upstream.answer = lambda seen: searching if len(seen.json["messages"]) == 1 else chat_reply("Bed 4.")
    [journey] = replayed(dialect="chat", follow=True).journeys
    _, called, answered = upstream.seen[-1].json["messages"]
    assert (journey.ending, answered["content"]) == ("finished", "Bed 4.")
    assert called["tool_calls"][0]["function"]["name"] == "notes__search"
