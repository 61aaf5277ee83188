"""Namespaces, deferred tools, and tools that the history adds or withdraws."""

import json

import pytest

from tapbench.wire.calls import call_key
from tapbench.wire.convert import Unconvertible, to_chat
from tapbench.wire.edit import Body
from tapbench.wire.model import Message, ToolCall
from tapbench.wire.offered_tools import tool_called, tools_of
from tapbench.wire.parse import parse_reply, parse_request
from tapbench.wire.plain_tools import original_call
from tests.wire.samples import encoded


def function(name, **more):
    return {"type": "function", "name": name, **more}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "tools": list(tools)}


def tool(name, **more):
    return {"name": name, "input_schema": {}, **more}


def system(*blocks):
    return {"role": "system", "content": list(blocks)}


def change(kind, name):
    return {"type": kind, "tool": {"type": "tool_reference", "name": name}}


def offered(dialect, **fields):
    return parse_request(dialect, encoded(fields)).tools


def converted(dialect, **fields):
    return json.loads(to_chat(dialect, encoded(fields)))


def names(chat):
    return [entry["function"]["name"] for entry in chat["tools"]]


TWO = [
    function("clock"),
    namespace("notes", function("search")),
    namespace("seeds", function("sow"), function("search")),
]
PATCH = {
    "type": "custom",
    "name": "patch",
    "description": "Edit.",
    "format": {"syntax": "lark", "definition": "a: /x/"},
}
DEFINED = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool("valve")}}
SEARCHED = [
    {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "find", "input": {}}]},
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "tool_reference", "tool_name": "water"}]}
        ],
    },
]
DEFERRED = [tool("find"), tool("water", defer_loading=True), tool("prune", defer_loading=True)]


def test_a_tool_keeps_its_namespace_its_kind_and_its_place():
    tools = offered("responses", tools=[None, *TWO[1:], PATCH, {"type": "web_search"}])
    assert [(each.full_name, each.kind, each.place) for each in tools] == [
        ("notes.search", "function", "tools.1.tools.0"),
        ("seeds.sow", "function", "tools.2.tools.0"),
        ("seeds.search", "function", "tools.2.tools.1"),
        ("patch", "custom", "tools.3"),
        ("web_search", "web_search", "tools.4"),
    ]
    assert offered("messages", tools=[tool("a", type="custom")])[0].kind == "function"


@pytest.mark.parametrize(
    ("name", "space", "found"),
    [
        ("search", "seeds", "tools.2.tools.1"),
        ("clock", "functions", "tools.0"),
        ("search", None, None),
        ("seeds.search", None, None),
        ("sow", "notes", None),
    ],
)
def test_a_call_needs_both_the_name_and_the_namespace(name, space, found):
    called = tool_called(ToolCall("a", name, "{}", namespace=space), offered("responses", tools=TWO))
    assert (called and called.place) == found


def test_calls_to_two_namespaces_are_not_equal():
    assert len({call_key(ToolCall("a", "search", "{}", namespace=each)) for each in ("notes", "seeds", None)}) == 3


def test_a_streamed_call_keeps_a_namespace_that_only_its_first_event_has():
    item = {"type": "function_call", "call_id": "a", "name": "search", "arguments": "{}"}
    events = [
        {"type": "response.output_item.added", "item": item | {"namespace": "notes"}},
        {"type": "response.output_item.done", "item": item},
    ]
    reply = parse_reply("responses", [b"data: %s\n\n" % encoded(event) for event in events])
    assert reply.calls == (ToolCall("a", "search", "{}", namespace="notes"),)


@pytest.mark.parametrize("dialect", ["responses", "messages"])
def test_a_call_is_written_with_its_namespace(dialect):
    message = Message("assistant", calls=(ToolCall("a", "search", "{}", namespace="notes"),))
    assert parse_request(dialect, Body.parse(dialect, b"{}").appending([message]).encode()).messages == (message,)


def test_a_search_loads_a_deferred_tool():
    tools = offered("messages", tools=DEFERRED, messages=SEARCHED)
    assert [(each.deferred, each.added_later) for each in tools] == [(False, False), (False, True), (True, False)]


def test_a_tool_that_a_search_defines_again_is_one_tool():
    later = namespace("notes", function("search", defer_loading=True))
    tools = offered("responses", tools=[later], input=[{"type": "tool_search_output", "tools": [later]}] * 2)
    assert [(each.full_name, each.deferred) for each in tools] == [("notes.search", False)]


@pytest.mark.parametrize(
    ("blocks", "left"),
    [
        ([DEFINED], ["a", "valve"]),
        ([change("tool_removal", "a")], []),
        ([DEFINED, change("tool_removal", "valve")], ["a"]),
        ([change("tool_removal", "a"), change("tool_addition", "a")], ["a"]),
        ([{"type": "compaction", "content": "So far.", "tool_changes": [DEFINED]}], ["a", "valve"]),
        ([{"type": "tool_removal", "tool": {"type": "mcp_tool_reference", "name": "a", "server_name": "s"}}], ["a"]),
    ],
)
def test_the_history_adds_and_withdraws_tools(blocks, left):
    assert [each.name for each in offered("messages", tools=[tool("a")], messages=[system(*blocks)])] == left


@pytest.mark.parametrize(
    ("dialect", "body", "interlude"),
    [
        ("responses", {"output": [{"type": "compaction", "encrypted_content": "x"}]}, "compaction"),
        ("responses", {"output": [{"type": "mcp_approval_request", "name": "a"}]}, "approval"),
        ("messages", {"content": [{"type": "compaction", "content": "So far."}]}, "compaction"),
        ("responses", {"output": []}, None),
    ],
)
def test_a_reply_may_be_only_a_summary_or_a_request_for_approval(dialect, body, interlude):
    reply = parse_reply(dialect, [encoded(body)])
    assert (reply.interlude, reply.calls) == (interlude, ())


def test_one_of_two_tools_of_one_name_can_be_dropped():
    body = Body.parse("responses", encoded({"tools": TWO})).with_tools(lambda each: each.full_name != "seeds.search")
    assert [each.full_name for each in parse_request("responses", body.encode()).tools] == [
        "clock",
        "notes.search",
        "seeds.sow",
    ]


def test_a_dropped_tool_leaves_the_history_too():
    body = Body.parse("messages", encoded({"tools": DEFERRED, "messages": [*SEARCHED, system(DEFINED)]}))
    messages = json.loads(body.with_tools(lambda each: each.name == "find").encode())["messages"]
    assert messages[1:] == [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": []}]}]


def test_namespaces_and_custom_tools_become_plain_functions():
    items = [
        {"type": "additional_tools", "role": "developer", "tools": [namespace("functions", PATCH)]},
        {"type": "function_call", "call_id": "a", "namespace": "notes", "name": "search", "arguments": "{}"},
        {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "x"},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "Done."},
    ]
    chat = converted("responses", tools=[*TWO, {"type": "web_search"}], input=items, tool_choice=function("sow"))
    assert names(chat) == ["clock", "notes__search", "seeds__sow", "seeds__search", "patch"]
    assert chat["tools"][-1]["function"] == {
        "name": "patch",
        "description": "Edit.\n\nThe input follows this lark grammar:\na: /x/",
        "parameters": {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]},
    }
    assert [call["function"] for call in chat["messages"][0]["tool_calls"]] == [
        {"name": "notes__search", "arguments": "{}"},
        {"name": "patch", "arguments": '{"input":"x"}'},
    ]
    assert chat["messages"][1] == {"role": "tool", "tool_call_id": "b", "content": "Done."}
    assert chat["tool_choice"] == {"type": "function", "function": {"name": "seeds__sow"}}


@pytest.mark.parametrize(
    ("name", "arguments", "original"),
    [
        ("seeds__search", "{}", ToolCall("a", "search", "{}", namespace="seeds")),
        ("patch", '{"input": "x"}', ToolCall("a", "patch", "x", freeform=True)),
        ("patch", '{"text": "x"}', ToolCall("a", "patch", '{"text": "x"}')),
        ("search", "{}", ToolCall("a", "search", "{}")),
    ],
)
def test_a_call_of_a_plain_function_is_turned_back(name, arguments, original):
    assert original_call(ToolCall("a", name, arguments), offered("responses", tools=[*TWO, PATCH])) == original


def test_two_tools_that_would_share_a_plain_name_are_refused():
    with pytest.raises(Unconvertible, match="two tools would be named 'notes__search'"):
        converted("responses", tools=[*TWO, function("notes__search")])


def test_chat_gets_the_tools_that_a_search_has_loaded_and_its_result_in_words():
    chat = converted("messages", tools=DEFERRED, messages=[*SEARCHED, system(DEFINED)])
    assert names(chat) == ["find", "water", "valve"]
    assert [message["content"] for message in chat["messages"]] == ["", "These tools can now be called: water."]


def test_a_search_that_the_client_runs_becomes_a_function():
    shared = {"call_id": "a", "execution": "client"}
    items = [
        {"type": "tool_search_call", "arguments": {"query": "notes"}, **shared},
        {"type": "tool_search_output", "tools": [namespace("notes", function("search", defer_loading=True))], **shared},
    ]
    chat = converted("responses", tools=[{"type": "tool_search", "execution": "client"}], input=items)
    assert names(chat) == ["tool_search", "notes__search"]
    assert chat["messages"][1]["content"] == "These tools can now be called: notes__search."


def test_tools_that_only_the_server_could_find_are_all_offered():
    search = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    assert names(converted("messages", tools=[search, *DEFERRED[1:]])) == ["water", "prune"]


def test_a_list_that_is_written_like_a_known_one_keeps_its_own_numbers():
    def maximum_read_from(maximum):
        entry = {"type": "function", "function": {"name": "count", "parameters": {"maximum": maximum}}}
        return tools_of({"tools": [entry]})[0].parameters["maximum"]

    assert [repr(maximum_read_from(each)) for each in (None, float("inf"), 1, 1.0, True)] == [
        "None",
        "inf",
        "1",
        "1.0",
        "True",
    ]
