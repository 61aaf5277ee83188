"""The rules, on tools that are in namespaces, are deferred, or come and go in the history."""

import json

import pytest

from tapbench.assess import findings_of
from tapbench.diagnose.observation import EarlierExchange, Observation, Prefix, ServerFacts
from tapbench.diagnose.prompt_parts import tool_parts
from tapbench.diagnose.proof import Proof
from tapbench.wire.parse import parse_reply, parse_request


def search(argument, **more):
    schema = {"type": "object", "properties": {argument: {"type": "string", **more}}, "required": [argument]}
    return {"type": "function", "name": "search", "parameters": schema}


TOOLS = [
    {"type": "namespace", "name": "notes", "tools": [{"type": "function", "name": "add"}, search("query")]},
    {"type": "namespace", "name": "seeds", "tools": [search("species", pattern="[a-z]+")]},
    {"type": "function", "name": "clock"},
]


def judged(reply, status=200, dialect="responses", request=None, **observed):
    sent = parse_request(dialect, json.dumps(request or {"input": "Hi", "tools": TOOLS}).encode())
    seen = Observation(sent, parse_reply(dialect, [json.dumps(reply).encode()], status=status), status, **observed)
    return findings_of(seen)


def findings(*exchange, **options):
    return [(finding.code, finding.cause, finding.evidence) for finding in judged(*exchange, **options)]


def called(name, **namespace):
    call = {"type": "function_call", "call_id": "a", "name": name, "arguments": '{"query": "ferns"}', **namespace}
    return findings({"status": "completed", "output": [call]})


def test_a_call_is_checked_against_the_tool_in_its_own_namespace():
    assert called("search", namespace="notes") == []
    assert [each[:2] for each in called("search", namespace="seeds")] == [("schema-violation", "seeds.search")]
    assert [each[:2] for each in called("add", namespace="seeds")] == [("unknown-tool", "seeds.add")]


@pytest.mark.parametrize("name", ["add", "notes.add", "notes__add"])
def test_a_call_that_lost_its_namespace_says_so(name):
    [(code, _, evidence)] = called(name)
    assert code == "unknown-tool"
    assert "no namespace field, so the client cannot match it to the tool add in the namespace notes" in evidence


def test_a_call_left_as_text_is_found_under_its_joined_name():
    text = '{"name": "notes__search", "arguments": {"query": "ferns"}}'
    found = findings({"status": "completed", "output": [{"type": "message", "content": text}]})
    assert [code for code, _, _ in found] == ["unparsed-tool-call"]


@pytest.mark.parametrize(
    ("param", "cause"),
    [
        ("tools.2.parameters", "clock"),
        ("tools.1.type", "seeds"),
        ("tools[0].tools[1].parameters", "notes.search"),
        ("tools.0.tools.0.type", "notes.add"),
    ],
)
def test_a_position_in_an_error_counts_the_entries_as_sent(param, cause):
    found = findings({"error": {"message": "Invalid", "param": param}}, 400)
    assert [each[:2] for each in found] == [("tools-rejected", cause)]


@pytest.mark.parametrize("kind", ["compaction", "mcp_approval_request"])
def test_a_summary_or_a_request_for_approval_is_no_empty_reply(kind):
    assert findings({"status": "completed", "output": [{"type": kind}]}) == []


FIND, WATER = {"name": "find", "input_schema": {}}, {"name": "water", "input_schema": {}}
ADDED = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": WATER}}
REMOVED = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "find"}}


@pytest.mark.parametrize(
    ("tools", "block", "usage", "causes"),
    [
        ([FIND], ADDED, {}, []),
        ([FIND], REMOVED, {}, []),
        ([FIND], ADDED, {"input_tokens": 40, "cache_read_input_tokens": 3000}, []),
        ([FIND], ADDED, {"input_tokens": 3040, "cache_read_input_tokens": 0}, ["tool search"]),
        ([FIND, WATER | {"defer_loading": True}], "Go on.", {}, ["tool search"]),
        ([FIND, WATER], "Go on.", {}, ["tools"]),
    ],
)
def test_tools_that_come_later_bust_the_cache_only_if_the_start_changed(tools, block, usage, causes):
    before = Prefix.of(parse_request("messages", json.dumps({"tools": [FIND]}).encode()))
    request = {"tools": tools, "messages": [{"role": "user", "content": "Hi"}, {"role": "system", "content": [block]}]}
    reply = {"content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn", "usage": usage}
    past = {"earlier": (EarlierExchange(200, 1, prompt_tokens=3000),), "previous_prefix": before}
    found = findings(reply, dialect="messages", request=request, **past)
    assert [cause for code, cause, _ in found if code == "cache-bust"] == causes


@pytest.mark.parametrize(("name", "names_setting"), [("WebFetch", True), ("Fetch", False)])
def test_a_call_of_a_tool_that_awaits_a_search_gets_the_agents_own_switch(name, names_setting):
    messages = [{"role": "user", "content": "Fetch it."}, {"role": "system", "content": "Deferred:\nMonitor\nWebFetch"}]
    request = {"system": "You are Claude Code.", "tools": [FIND | {"name": "ToolSearch"}], "messages": messages}
    reply = {"content": [{"type": "tool_use", "id": "a", "name": name, "input": {}}], "stop_reason": "tool_use"}
    [finding] = judged(reply, dialect="messages", request=request)
    assert (finding.code, "In Claude Code, set ENABLE_TOOL_SEARCH=false." in finding.fix) == (
        "unknown-tool",
        names_setting,
    )


@pytest.mark.parametrize(
    ("tools", "more", "said", "cause"),
    [
        ([search("a"), TOOLS[1]], [], "never reached the prompt: seeds.search.", "tool types"),
        ([TOOLS[2]], [{"type": "tool_search_output", "tools": [search("a")]}], "after a tool search.", "tool search"),
    ],
)
def test_a_dropped_tool_is_named_with_its_namespace_or_its_search(tools, more, said, cause):
    request = {"tools": tools, "input": [{"role": "user", "content": "Hi"}, *more]}
    *_, last = tool_parts(parse_request("responses", json.dumps(request).encode()))
    reply = {"status": "completed", "output": [{"type": "message", "content": "Hello."}]}
    [found] = findings(reply, request=request, facts=ServerFacts(proof=Proof((last.key,))))
    assert (found[:2], said in found[2]) == (("tools-dropped", cause), True)
