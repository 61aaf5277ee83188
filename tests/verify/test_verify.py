import itertools
import json
import sys
from pathlib import Path

import pytest

from tapbench.config import Config, Target
from tapbench.runs.lifecycle import ExistingRun, claim
from tapbench.runs.runner import RunOptions
from tapbench.store import exchanges
from tapbench.store.database import opened
from tapbench.store.selection import Selection
from tapbench.transfer.exporting import export
from tapbench.transfer.importing import import_file
from tapbench.verify import engine, plan, report
from tests.support.captures import capture
from tests.support.fake_llama import FakeLlama
from tests.support.faulty import LEFT_AS_TEXT, asking, parsed, states, unparsed
from tests.support.product import Proxy, tapbench
from tests.support.upstream import Upstream, call, chat_reply, json_reply, tool

CALL = chat_reply(calls=[call("search")])
OPEN, FIXED = [("unparsed-tool-call", "open")], [("unparsed-tool-call", "fixed")]


def verify(db, *fault_ids, to=None, config=None, **limits):
    run = claim(
        db, engine.VERIFY, plan.new_run(db, fault_ids, to and Target("other", to), config or Config(), **limits)
    )
    run.execute(RunOptions())
    return report.build(db, run.id)


def results(found):
    return [(each.result, each.requests) for each in found.faults]


def test_a_proved_fault_is_still_there_and_then_fixed(database, db):
    with FakeLlama("chatml") as server:
        with Proxy(database, server.url) as proxy:
            proxy.chat("Weather in Paris?", tools=[tool("weather", city="string")])
        before = json.loads(tapbench("verify", "--json", "--db", database, status=1).stdout)["faults"][0]
        assert [before[key] for key in ("id", "code", "result", "worked")] == [1, "tools-dropped", "still-there", None]
        server.template = "tools"
        assert "== fault 1, tools-dropped" in tapbench("verify", "--db", database).stdout
    assert states(db) == [("tools-dropped", "fixed")]
    listed = tapbench("findings", "--db", database, "--open", "--fail-on", "error").stdout
    assert listed == "No fault is open.\n"
    assert (
        "the server changed: another template"
        in tapbench("findings", "--db", database, "--fail-on", "error", status=1).stdout
    )


def test_a_fault_that_came_sometimes_is_sampled_until_it_shows(db, upstream):
    for count in (unparsed, parsed, parsed, parsed, parsed, unparsed):
        count(db, upstream_url=upstream.url)
    replies = itertools.chain([CALL] * 5, itertools.repeat(chat_reply(LEFT_AS_TEXT)))
    upstream.answer = lambda seen: next(replies)
    assert (results(verify(db)), states(db)) == ([("still-there", 6)], OPEN)
    upstream.answer = lambda seen: CALL
    assert (results(verify(db, max_requests=4)), states(db)) == ([("unclear", 4)], OPEN)
    assert (results(verify(db)), states(db)) == ([("fixed", 8)], FIXED)
    upstream.answer = lambda seen: chat_reply(LEFT_AS_TEXT)
    assert (results(verify(db, 1)), states(db)) == ([("still-there", 1)], OPEN)


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (chat_reply("I found nothing."), "The model made no call, so the answer could not show it."),
        (chat_reply(calls=[call("search")], model="big"), "The server has another model: big, and not scripted."),
        (json_reply({"error": "no"}, 500), "The server failed in another way: HTTP 500: no."),
    ],
)
def test_an_answer_that_proves_nothing_changes_no_state(db, upstream, reply, why):
    unparsed(db, upstream_url=upstream.url)
    upstream.answer = lambda seen: reply
    [fault] = verify(db).faults
    assert (fault.result, fault.why, states(db)) == ("unclear", why, OPEN)


def test_a_server_that_is_down_is_named_and_the_run_can_be_resumed(db):
    with Upstream() as gone:
        unparsed(db, upstream_url=gone.url)
    [fault] = verify(db).faults
    assert (fault.result, fault.why.startswith("The server is down"), states(db)) == ("unclear", True, OPEN)
    with Upstream(lambda seen: CALL, port=gone.server_port):
        claim(db, engine.VERIFY, ExistingRun(1)).execute(RunOptions())
    assert states(db) == FIXED


class SkipsOtherTypes(FakeLlama):
    def prompt(self, body):
        return super().prompt(body | {"tools": [each for each in body.get("tools", ()) if each["type"] == "function"]})


def test_a_template_is_fixed_although_the_server_then_skips_some_types_of_tool(database, db):
    tools = [tool("weather", city="string"), {"type": "custom", "custom": {"name": "patch", "description": "Edit it."}}]
    with SkipsOtherTypes("chatml") as server:
        with Proxy(database, server.url) as proxy:
            proxy.chat("Weather in Paris?", tools=tools)
        before = tapbench("verify", "--db", database, status=1).stdout
        server.template = "tools"
        after = tapbench("verify", "--db", database, status=1).stdout
    assert after.splitlines()[:2] == [
        "Fault 1, tools-dropped, is fixed.",
        "New since the fault was recorded: tools-dropped (tool types).",
    ]
    # Each points to the exchange that shows it now, and not to the recorded one.
    assert ("`tapbench show 2 --prompt" in before, "`tapbench show 5 --prompt" in after) == (True, True)


def test_what_broke_in_the_same_clients_healthy_requests_is_named(db, upstream):
    unparsed(db, 2, upstream_url=upstream.url)
    [healthy] = parsed(db, upstream_url=upstream.url)
    capture(db, asking("Private"), CALL, client="other", upstream_url=upstream.url)
    upstream.answer = lambda seen: chat_reply(calls=[call("lookup")]) if b"Look" in seen.body else CALL
    found = verify(db)
    assert [(each.code, each.exchange_id) for each in found.newly_broken] == [("unknown-tool", healthy)]
    assert (results(found), report.problem(found), len(upstream.seen)) == ([("fixed", 3)], "1 new fault.", 4)
    assert (
        report.answer(found)
        == "Fault 1, unparsed-tool-call, is fixed.\nNew since the fault was recorded: unknown-tool (lookup)."
    )


def test_a_fault_that_only_the_agent_can_cure_is_not_sent(db, upstream):
    orphan = {"role": "tool", "tool_call_id": "call_1", "content": "17"}
    capture(db, asking(messages=[{"role": "user", "content": "Hi"}, orphan]), upstream_url=upstream.url)
    [fault] = verify(db).faults
    assert (fault.code, fault.result, upstream.seen) == ("orphan-result", "unclear", [])
    assert fault.why.startswith("Only the agent can cure this") and "run the agent again" in fault.why


def test_a_wrong_base_url_is_not_called_fixed_because_the_usual_path_works(db, upstream):
    capture(db, asking(), json_reply({}, 404), path="/v1/v1/chat/completions", upstream_url=upstream.url)
    assert (results(verify(db)), upstream.seen) == ([("unclear", 0)], [])


def test_imported_traffic_goes_only_to_a_target_that_was_given(db, upstream):
    exchanges.mark_imported(db, *unparsed(db, upstream_url=upstream.url))
    found = verify(db)
    assert (results(found), report.problem(found)) == ([("unclear", 0)], "1 fault is unclear.")
    with Upstream(lambda seen: CALL) as other:
        assert results(verify(db, to=other.url)) == [("fixed", 3)]
    assert (upstream.seen, upstream.probed, states(db)) == ([], [], OPEN)


def test_nothing_is_sent_to_an_upstream_that_is_an_agent(db, upstream):
    unparsed(db, upstream_url=upstream.url)
    [fault] = verify(db, config=Config(targets={"hermes": Target("hermes", upstream.url, client="hermes")})).faults
    assert (fault.result, fault.sent_to, upstream.seen) == ("unclear", None, [])
    assert fault.why.startswith("Its upstream is an agent, which would run tools.")


def test_the_key_comes_from_a_target_at_the_same_address(db, upstream, monkeypatch):
    monkeypatch.setenv("KEY", "k1")
    unparsed(db, upstream_url=upstream.url)
    upstream.answer = lambda seen: CALL if seen.header("authorization") == "Bearer k1" else json_reply({}, 401)
    assert "api_key_env" in verify(db).faults[0].why
    verify(db, config=Config(targets={"mine": Target("mine", f"{upstream.url}/v1", api_key_env="KEY")}))
    assert states(db) == FIXED


@pytest.mark.parametrize(("name", "state"), [("local", "fixed"), ("spare", "open")])
def test_a_started_target_changes_a_state_only_under_the_upstreams_name(db, tmp_path, starts_a_process, name, state):
    capture(db, asking(), chat_reply("Done.<|im_end|>"))
    (tmp_path / "pids").touch()
    program = str(Path(__file__).parents[1] / "support" / "startable_server.py")
    target = Target(name, start=(sys.executable, program, "{port}", "works"))
    config = Config(targets={name: target})
    run = claim(db, engine.VERIFY, plan.new_run(db, (), target, config))
    run.execute(RunOptions(config=config))
    assert (results(report.build(db, run.id)), states(db)) == ([("fixed", 3)], [("template-leak", state)])


def test_a_run_and_the_state_that_it_set_come_through_an_export(db, database, upstream, tmp_path):
    unparsed(db, upstream_url=upstream.url)
    upstream.answer = lambda seen: CALL
    verify(db)
    with (tmp_path / "out.jsonl").open("wb") as out:
        export(database, Selection(), out, "jsonl")
    import_file(tmp_path / "new.db", tmp_path / "out.jsonl")
    with opened(tmp_path / "new.db") as new:
        assert (results(report.build(new, 1)), states(new)) == ([("fixed", 3)], FIXED)
        assert exchanges.is_imported(new, 1)
