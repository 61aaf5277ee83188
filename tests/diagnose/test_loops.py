"""What makes equal calls a loop, for agents that edit files, time their tools and summarise their history."""

import pytest

from tapbench.assess import findings_of, with_agent
from tapbench.diagnose.observation import EarlierExchange, Observation
from tapbench.wire.model import Message, Reply, Request, ToolCall

CHECK = ("Bash", '{"command":"make check"}', "1 failed")
ASKED = Message("user", "Make the test pass.")
SUMMARISE = Message("user", "Write a summary.")


def edit(number):
    return "Edit", f'{{"sugar":{number}}}', "Updated."


def history(*steps):
    messages = [ASKED]
    for number, (name, arguments, result) in enumerate(steps):
        messages += [Message("assistant", calls=(ToolCall(f"c{number}", name, arguments),))]
        messages += [Message("tool", result, call_id=f"c{number}")]
    return messages


def loops(messages, agent="claude", **observed):
    seen = Observation(Request("chat", messages=tuple(messages)), Reply(), **observed)
    return [finding.cause for finding in findings_of(with_agent(seen, agent, {})) if finding.code == "tool-loop"]


def earlier(count, *codes, called=None):
    calls = (ToolCall(called, "Bash", "{}"),) if called else ()
    return EarlierExchange(200, count, calls=calls, codes=frozenset(codes))


@pytest.mark.parametrize(
    ("steps", "found"),
    [
        ([CHECK, edit(1), CHECK, edit(2), CHECK], []),
        ([CHECK, CHECK, edit(1), CHECK], []),
        ([CHECK, ("Read", "{}", "a"), CHECK, ("Grep", "{}", "b"), CHECK], ["Bash"]),
        ([CHECK, edit(1), CHECK, CHECK, CHECK], ["Bash"]),
        ([edit(1), CHECK, edit(1), CHECK, edit(1), CHECK], ["Edit"]),
    ],
)
def test_only_another_call_that_changes_something_breaks_a_run(steps, found):
    assert loops(history(*steps)) == found


@pytest.mark.parametrize("agent", ["codex", "any other"])
@pytest.mark.parametrize(
    ("result", "found"),
    [
        ("Chunk ID: 9{0}bffa\nWall time: 0.0{0} seconds\nProcess exited with code 0\nOutput:\nthree", ["run"]),
        ("1 failed in 0.{0}2s", ["run"]),
        ('{{"rows": [], "duration_ms": {0}, "request_id": "a-{0}"}}', ["run"]),
        ("Wall time: 0.0{0} seconds\nOutput:\n{0} left", []),
        ("The time is 12:00:0{0}.", []),
        ('{{"state": "running", "elapsed": {0}}}', []),
        ("Made the ticket with id: {0}", []),
        ("The bus comes in {0} seconds.", []),
    ],
)
def test_ids_and_timings_do_not_make_results_differ(agent, result, found):
    assert loops(history(*(("run", "{}", result.format(number)) for number in (1, 2, 3))), agent) == found


def test_waiting_for_a_command_that_still_runs_is_no_loop():
    result = "Chunk ID: a{0}\nWall time: 5.00{0} seconds\nProcess running with session ID 7\nOutput:\n"
    assert loops(history(*(("write_stdin", "{}", result.format(number)) for number in (1, 2, 3))), "codex") == []


@pytest.mark.parametrize(
    ("after", "observed"),
    [
        ([SUMMARISE], {"earlier": (earlier(7, "tool-loop"),), "compaction": "summary"}),
        ([SUMMARISE], {"earlier": (earlier(7, "tool-loop"),)}),
        ([SUMMARISE], {"earlier": (earlier(40, called="c19"),), "compaction": "summary"}),
        ([SUMMARISE], {"compaction": "summary"}),
        ([SUMMARISE], {"kind": "side"}),
        ([], {"earlier": (earlier(40),), "compaction": "resumed"}),
        ([], {"earlier": (earlier(2),), "compaction": "resumed"}),
    ],
)
def test_a_compaction_does_not_raise_an_old_loop_again(after, observed):
    assert loops([*history(CHECK, CHECK, CHECK), *after], **observed) == []


def test_a_compaction_that_is_the_first_to_bring_the_third_result_raises_it():
    messages = [*history(CHECK, CHECK, CHECK), SUMMARISE]
    assert loops(messages, earlier=(earlier(5, called="c2"),), compaction="summary") == ["Bash"]
