import json
import subprocess
import sys

import pytest

import tapbench
from tests.support.upstream import call, chat_reply, tool

REQUEST = {
    "model": "m",
    "messages": [{"role": "user", "content": "Weather?"}],
    "tools": [tool("weather", city="string")],
}
AS_TEXT = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'


def body(*arguments, **options):
    return b"".join(chat_reply(*arguments, **options).chunks)


def events(stream):
    return [json.loads(line[6:]) for line in stream.splitlines() if line.startswith(b"data: {")]


@pytest.mark.parametrize(
    "reply",
    [
        body(AS_TEXT),
        body(AS_TEXT).decode(),
        json.loads(body(AS_TEXT)),
        body(AS_TEXT, stream=True),
        events(body(AS_TEXT, stream=True)),
    ],
    ids=["bytes", "text", "parsed", "a stream", "parsed events"],
)
@pytest.mark.parametrize("request_body", [REQUEST, json.dumps(REQUEST), json.dumps(REQUEST).encode()], ids=type)
def test_each_form_of_a_body_gives_the_same_finding(request_body, reply):
    [finding] = tapbench.check(request_body, reply)
    assert isinstance(finding, tapbench.Finding)
    assert (finding.code, finding.layer, finding.severity, finding.inferred) == (
        "unparsed-tool-call",
        3,
        "error",
        False,
    )
    assert "weather" in finding.evidence and "parser" in finding.fix


def test_a_healthy_exchange_has_no_finding():
    assert tapbench.check(REQUEST, body(calls=[call("weather", {"city": "Oslo"})])) == []


def test_the_path_chooses_the_api_and_the_fix_is_in_the_servers_terms():
    lines = [
        {"message": {"content": AS_TEXT}, "done": False},
        {"done": True, "done_reason": "stop", "eval_duration": 1},
    ]
    [finding] = tapbench.check(REQUEST, lines, path="/api/chat")
    assert finding.code == "unparsed-tool-call" and "Ollama" in finding.fix


def test_a_refusal_is_judged_by_its_status():
    found = tapbench.check(REQUEST, {"error": {"message": "tools param requires --jinja flag"}}, status=500)
    assert [finding.code for finding in found] == ["tools-rejected"]


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((REQUEST, {}), {"path": "/v1/models"}, ValueError, "not the path of a model's API. Give one of /v1/chat"),
        (("Hello", {}), {}, ValueError, "the request cannot be read: the body is not JSON"),
        ((REQUEST["messages"], {}), {}, TypeError, "the request must be bytes, text or parsed JSON, not list"),
        ((REQUEST, None), {}, TypeError, "the reply must be bytes, text or parsed JSON, not NoneType"),
    ],
)
def test_bad_input_is_named(arguments, options, error, message):
    with pytest.raises(error, match=message):
        tapbench.check(*arguments, **options)


def test_importing_tapbench_loads_nothing_and_checking_loads_no_database_or_network():
    code = f"""
import sys, tapbench
print([name for name in sys.modules if name.startswith("tapbench.")])
from tapbench import Finding, check
print("tapbench.assess" in sys.modules)
tapbench.check({REQUEST!r}, {body(calls=[call("weather", {"city": 1})])!r})
print(sorted({{"sqlite3", "httpx", "asyncio", "click", "datasette"}} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\nFalse\n[]\n"
