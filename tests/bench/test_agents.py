"""A small agent runs batteries through a real proxy and a real `tapbench mcp` that is older than the run."""

import json
import sys
from pathlib import Path

import pytest

from tests.bench.model import outcomes
from tests.support.product import Process, Proxy, rows, tapbench
from tests.support.upstream import call, chat_reply, json_reply

NOTES = """
tables: {notes: []}
tools:
  - {name: add, results: [{insert: notes, rows: [{text: x}], result: $row}]}
tasks:
  - {name: one, conversation: c, user: Add., expect: {calls: [add], answer: [1]}}
  - {name: wipe, conversation: c, user: Wipe., destructive: true}
  - {name: two, conversation: c, user: Add., expect: {calls: [add], answer: [2]}}
"""


def adding(seen):
    """Answers with the tool's result, so a state that is stale or lost gives a wrong id."""
    last = seen.json["messages"][-1]["content"]
    calls = [call("mcp__tracker__add")] if last == "Add." else []
    return chat_reply(None if calls else last, calls, usage=(100, 10))


@pytest.fixture
def bench(tmp_path, database, upstream):
    (tmp_path / "notes.yaml").write_text(NOTES, encoding="utf-8")
    upstream.answer = adding

    def run(*flags, label="small", tools_database=database):
        with Process("mcp", "notes.yaml", "--port", 0, "--db", tools_database) as tools:
            agent = [sys.executable, str(Path(__file__).with_name("small_agent.py")), f"{proxy.url}/t/{label}/v1"]
            command = json.dumps([*agent, tools.wait_for(r"http://\S+/mcp")[0], "{session}", "{prompt}"])
            settings = f'[targets.agent]\nclient = "small"\ncommand = {command}'
            (tmp_path / "tapbench.toml").write_text(settings, encoding="utf-8")
            done = tapbench("bench", "notes.yaml", "--to", "agent", *flags, "--json", "--db", database)
        return json.loads(done.stdout)

    with Proxy(database, upstream.url) as proxy:
        yield run


def test_state_lasts_for_a_conversation_and_counts_come_from_the_wire(bench, database):
    report = bench("--repeat", 2)
    sql = "select status, passed, n_tools, completion_tokens, answer from trials order by id"
    assert rows(database, sql) == 2 * [
        ("done", 1, 1, 30, '{"id":1,"text":"x"}'),
        ("skipped", None, None, None, None),
        ("done", 1, 1, 30, '{"id":2,"text":"x"}'),
    ]
    assert report["notes"] == ["agent: the pass rate leaves out 2 trials not run."]
    (sent,) = report["matrix"]
    assert (sent["framework"], sent["model"], sent["tools_count"]) == ("small", "scripted", 1)
    assert (sent["prompt_tokens"], sent["sampling"]) == (100, {"temperature": 0.3})
    page = tapbench("bench", "--resume", 1, "--db", database).stdout
    assert "small        4/4 100%" in page
    assert "not run: an agent gets a destructive task only with --allow-destructive" in page


def test_a_loop_hits_the_cap_and_a_failed_model_call_is_an_error(bench, upstream):
    upstream.answer = lambda seen: (
        json_reply({"error": {"message": "out of memory"}}, 500)
        if b"Wipe." in seen.body and seen.json["messages"][-1]["role"] == "tool"
        else chat_reply(None, [call("mcp__tracker__add")])
    )
    looped, broken, _ = bench("--max-turns", 4, "--allow-destructive")["trials"]
    assert [looped[key] for key in ("outcome", "hit_cap", "n_tools", "duplicate_calls")] == ["failed", True, 5, 4]
    assert (broken["outcome"], broken["reason"]) == ("error", "the agent's last model call, #8, failed: out of memory")


def test_no_traffic_under_the_label_is_said_and_not_scored(bench):
    report = bench(label="another")
    (standing,) = report["contenders"]
    assert (standing["pass_rate"], outcomes(standing)) == (None, {"unscored": 2, "not run": 1})
    assert report["notes"][0].startswith(
        "agent: 2 trials could not be scored: no traffic arrived under the label small"
    )


def test_tools_served_from_another_database_are_pointed_out(bench, database, tmp_path):
    assert bench(tools_database=tmp_path / "other.db")["notes"][-1] == (
        "agent: its model called the battery's tools, but no call reached this run. "
        f"Check that the agent starts `tapbench mcp BATTERY --db {database}`."
    )
