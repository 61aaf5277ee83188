"""The doctor on the APIs besides chat completions, and what it concludes for each agent."""

import threading

import pytest

from tapbench.agents.registry import agent_named
from tapbench.config import Target
from tapbench.doctor.examine import examine
from tapbench.doctor.report import report_page
from tapbench.wire.parse import dialect_of, parse_request
from tests.support.dialects import Answer, call, error_body, reply_chunks
from tests.support.product import rows
from tests.support.upstream import Scripted, json_reply

AS_TEXT = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Paris"}}\n</tool_call>'
RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"


def sound(request):
    if request.messages[-1].role == "tool":
        return Answer("17 degrees.")
    return Answer(calls=(call("get_weather", {"city": "Paris"}),)) if request.tools else Answer("It")


def serve(upstream, offered=(RESPONSES, MESSAGES), context=131_072, **odd):
    """Answer soundly, or as `odd` says for a dialect: with an Answer, or with the text of a 400."""

    def answer(seen):
        dialect = dialect_of("POST", seen.path)
        request = parse_request(dialect, seen.body)
        given = odd.get(dialect, lambda _: None)(request) or sound(request)
        if isinstance(given, str):
            return Scripted([error_body(dialect, given)], 400)
        kind, chunks = reply_chunks(dialect, given, stream=request.stream)
        return Scripted(chunks, headers={"Content-Type": kind})

    upstream.answer = answer
    upstream.probes = {path: lambda _: json_reply({}, 400) for path in offered}
    upstream.probes["/v1/models"] = lambda _: json_reply({"data": [{"id": "m", "context_length": context}]})


def apis(report):
    return {api.path: api.status for api in report.apis}


def agents(report, *names):
    return [next(fit.works for fit in report.agents if fit.agent == name) for name in names]


def test_every_agent_works_on_a_server_that_is_sound_on_all_three_apis(database, upstream):
    serve(upstream)
    report = examine(database, Target("t", upstream.url))
    assert apis(report) == {"/v1/chat/completions": "works", RESPONSES: "works", MESSAGES: "works"}
    assert {fit.works for fit in report.agents} == {"yes"}
    counted = rows(database, "select dialect, count(*) from exchanges group by 1")
    assert counted == [("chat", 4), ("messages", 4), ("responses", 5)]


@pytest.mark.parametrize("refusal", [json_reply({}, 404), json_reply({"error": "Unexpected endpoint."})])
def test_a_missing_route_rules_out_its_agent_and_is_no_finding(database, upstream, refusal):
    serve(upstream)
    upstream.probes[RESPONSES] = lambda _: refusal
    report = examine(database, Target("t", upstream.url))
    assert (report.ok, apis(report)[RESPONSES]) == (True, "not offered")
    assert agents(report, "codex", "claude") == ["no", "yes"]
    assert rows(database, "select code from findings") == []


def test_an_agent_that_needs_another_servers_own_api_is_ruled_out(database, upstream, monkeypatch):
    monkeypatch.setattr(type(agent_named("pi")), "api", "ollama")
    serve(upstream, offered=())
    assert agents(examine(database, Target("t", upstream.url)), "pi", "opencode") == ["no", "yes"]


def test_an_embedding_model_is_not_examined_however_its_name_is_capitalised(database, upstream):
    serve(upstream, offered=())
    upstream.probes["/v1/models"] = lambda _: json_reply({"data": [{"id": "Qwen3-Embedding-0.6B"}, {"id": "m"}]})
    assert examine(database, Target("t", upstream.url)).model == "m"


def test_a_fault_on_one_api_is_named_and_leaves_the_result_for_chat_alone(database, upstream):
    serve(upstream, messages=lambda request: request.tools and Answer(AS_TEXT))
    report = examine(database, Target("t", upstream.url))
    assert (report.ok, apis(report)[MESSAGES]) == (True, "failed")
    assert agents(report, "claude", "codex", "opencode") == ["no", "yes", "yes"]
    _, verdict, *_, by_api, _, fixes = report_page(report)
    assert "FAILED       /v1/messages                        layer 3: the server parses: unparsed-tool-call" in by_api
    assert verdict.startswith("Tool calling works on this server, but not on every API. As it is, these agents")
    assert ("Claude Code" in verdict, "Codex" in verdict) == (True, False)
    assert fixes.startswith("Fix for /v1/messages: Update")


def test_codex_is_ruled_out_by_a_refusal_of_its_own_form_of_request(database, upstream):
    serve(upstream, responses=lambda request: request.messages[1].role == "system" and "System message must be first.")
    report = examine(database, Target("t", upstream.url))
    [codex] = [fit for fit in report.agents if fit.agent == "codex"]
    assert (apis(report)[RESPONSES], codex.works) == ("works", "no")
    assert codex.evidence == "A request in its own form failed: HTTP 400: System message must be first."


@pytest.mark.parametrize(
    ("context", "expected"),
    [(4096, ["yes", "no", "no"]), (16_384, ["yes", "partly", "no"]), (32_768, ["yes", "yes", "no"])],
)
def test_an_agent_needs_room_for_its_prompt(database, upstream, context, expected):
    serve(upstream, context=context)
    assert agents(examine(database, Target("t", upstream.url)), "pi", "claude", "hermes") == expected


def test_a_server_with_no_chat_completions_is_still_tried_on_its_other_apis(database, upstream):
    serve(upstream, [MESSAGES])
    others = upstream.answer
    upstream.answer = lambda seen: others(seen) if seen.path == MESSAGES else json_reply({}, 404)
    report = examine(database, Target("t", upstream.url))
    assert (report.ok, agents(report, "claude", "opencode")) == (False, ["yes", "no"])


def test_a_wrong_model_is_not_taken_for_missing_apis(database, upstream):
    upstream.answer = lambda seen: json_reply({"error": {"message": "model 'm' not found"}}, 404)
    report = examine(database, Target("t", upstream.url))
    assert (apis(report), report.agents) == ({"/v1/chat/completions": "failed"}, ())


def test_an_api_that_is_too_slow_rules_out_no_agent(database, upstream):
    over = threading.Event()
    serve(upstream, [MESSAGES], messages=lambda request: not over.wait(60))
    report = examine(database, Target("t", upstream.url), timeout_s=3)
    over.set()
    assert (apis(report)[MESSAGES], agents(report, "claude")) == ("unknown", ["unknown"])
