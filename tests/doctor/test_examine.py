import json
from dataclasses import replace

import pytest

from tapbench.config import Target
from tapbench.doctor.examine import examine
from tests.support.fake_llama import FakeLlama
from tests.support.llama import free_port
from tests.support.product import rows, tapbench
from tests.support.upstream import call, chat_reply, json_reply

AS_TEXT = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Paris"}}\n</tool_call>'
MARKS = {"ok": "+", "failed": "X", "unknown": "?", "not checked": "."}


def refusal(status, message):
    return lambda stream: json_reply({"error": {"message": message}}, status)


def saying(text, usage=None):
    return lambda stream: chat_reply(text, stream=stream, usage=usage)


def calling(name, arguments):
    return lambda stream: chat_reply(calls=[call(name, arguments)], stream=stream)


def broken_off(stream):
    reply = chat_reply("Let me", stream=stream)
    return replace(reply, chunks=reply.chunks[:1], cut=True)


def marks(report):
    """Server, context, then the four layers."""
    return "".join(MARKS[checked.status] for checked in report.checks)


def answering(listing):
    answers = {"/v1/models": {"data": [{"id": "m"}]}} | listing
    return {path: lambda seen, answer=answer: json_reply(answer) for path, answer in answers.items()}


def scripted(**steps):
    """A server that is no llama-server, and is sound but for these steps."""
    sound = calling("get_weather", {"city": "Paris"})
    steps = {"plain": saying("It", (20, 1)), "tools": sound, "stream": sound, "result": saying("17 degrees.")} | steps

    def answer(seen):
        body = seen.json
        step = "result" if len(body["messages"]) > 2 else "stream" if body.get("stream") else "tools"
        return steps[step if "tools" in body else "plain"](body.get("stream", False))

    return answer


@pytest.mark.parametrize(
    ("steps", "expected", "code"),
    [
        ({"tools": refusal(500, "tools param requires --jinja flag")}, "+?X...", "tools-rejected"),
        ({"tools": refusal(500, "out of cheese")}, "X?....", "upstream-error"),
        ({"tools": saying("Sunny.", (20, 3))}, "+?X...", "tools-dropped"),
        ({"tools": saying("Sunny.", (120, 3))}, "+?+X..", None),
        ({"tools": saying("Sunny.")}, "+???..", None),
        ({"tools": calling("get_weather", {"town": 1})}, "+?+X..", "schema-violation"),
        ({"tools": saying(AS_TEXT)}, "+?++X.", "unparsed-tool-call"),
        ({"stream": saying(AS_TEXT)}, "+?++X.", "unparsed-tool-call"),
        ({"stream": calling("get_weather", '{"city": "Pa{"city"')}, "+?++X.", "bad-arguments"),
        ({"stream": broken_off}, "X?++..", "stream-cut"),
        ({"stream": saying("Sunny.")}, "+?++?.", None),
        ({"result": refusal(500, "Jinja Exception: roles must alternate")}, "+?+++X", "template-error"),
    ],
)
def test_only_the_first_layer_with_evidence_against_it_is_blamed(database, upstream, steps, expected, code):
    upstream.answer = scripted(**steps)
    report = examine(database, Target("t", upstream.url))
    assert (marks(report), report.ok) == (expected, False)
    assert [checked.code for checked in report.checks if checked.code] == ([code] if code else [])


def test_a_sound_server_passes_in_four_recorded_requests(database, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "sk-doctor-secret")
    with FakeLlama(key="sk-doctor-secret") as server:
        settings = f'[targets.local]\nurl = "{server.url}/v1"\napi_key_env = "KEY"'
        (tmp_path / "tapbench.toml").write_text(settings, encoding="utf-8")
        report = json.loads(tapbench("doctor", "local", "--context", 4096, "--json", "--db", database).stdout)
    assert [checked["status"] for checked in report["checks"]] == ["ok"] * 6
    assert (report["ok"], report["model"], report["context"]) == (True, "small", 4096)
    assert [api["status"] for api in report["apis"]] == ["works", "not offered", "not offered"]
    assert rows(database, "select origin from exchanges join probes on exchange_id = id") == [("doctor",)] * 4
    assert rows(database, "select code from findings") == []


def test_dropped_tools_are_proved_and_later_layers_are_not_checked(database):
    with FakeLlama("chatml") as server:
        lines = tapbench("doctor", server.url, "--db", database, status=1).stdout.splitlines()
    assert lines[2] == "Tool calling did not work: the tools do not reach the model."
    assert lines[3].startswith("Fix: Restart llama-server")
    assert lines[7].startswith("FAILED       layer 1: tools reach the prompt     tools-dropped: ")
    assert [line[:20] for line in lines[8:11]] == [f"not checked  layer {n}" for n in (2, 3, 4)]
    assert rows(database, "select code, inferred from findings") == [("tools-dropped", 0)]


@pytest.mark.parametrize(
    "listing",
    [
        {"/v1/models": {"data": [{"id": "m", "max_model_len": 4096}]}},
        {"/api/ps": {"models": [{"name": "other", "context_length": 9}, {"name": "m:latest", "context_length": 4096}]}},
        {"/api/v0/models": {"data": [{"id": "m", "max_context_length": 131072, "loaded_context_length": 4096}]}},
    ],
)
def test_the_running_context_of_other_servers_is_held_against_the_wanted_one(database, upstream, listing):
    upstream.answer, upstream.probes = scripted(), answering(listing)
    report = examine(database, Target("t", upstream.url), context=32768)
    assert (marks(report), report.context) == ("+X....", 4096)


def test_an_unknown_context_does_not_fail_a_sound_server(database, upstream):
    upstream.answer = scripted()
    report = examine(database, Target("t", upstream.url), context=32768)
    assert (marks(report), report.ok) == ("+?++++", True)


def test_a_missing_server_or_key_blames_no_layer(database):
    report = examine(database, Target("t", f"http://127.0.0.1:{free_port()}"))
    assert marks(report) == "X....."
    assert "connection refused" in report.checks[0].evidence
    with FakeLlama(key="sk-doctor-secret") as server:
        report = examine(database, Target("t", server.url))
    assert marks(report) == "X....."
    assert "api_key_env" in report.checks[0].fix


def test_a_server_that_is_known_only_by_its_listing_gets_its_own_fix(database, upstream):
    upstream.answer = scripted()
    upstream.probes = answering({"/api/v0/models": {"data": [{"id": "m", "loaded_context_length": 4096}]}})
    report = examine(database, Target("t", upstream.url), context=32768)
    assert (
        report.checks[1].fix
        == "Load the model again in LM Studio with a Context Length of 32768 or more (lms load --context-length)."
    )


def test_a_refusal_in_unknown_words_still_gets_a_fix(database, upstream):
    upstream.answer = scripted(tools=refusal(400, "out of cheese"))
    report = examine(database, Target("t", upstream.url))
    assert report.checks[2].fix == "Turn tool calling on in the server, and choose a model that supports tools."
