from tapbench.wire.model import Message, ToolCall
from tests.wire.samples import EVENTS, calls, request, streamed, whole


def item(phase, **fields):
    return {"type": f"response.output_item.{phase}", "item": {"type": "function_call", "name": "f", **fields}}


def arguments(text, **place):
    return {"type": "response.function_call_arguments.delta", "delta": text, **place}


def test_interleaved_calls_are_told_apart_without_an_output_index():
    begun = item("added", call_id="a"), item("added", call_id="b")
    reply = streamed("responses", *begun, arguments("[1", item_id="a"), arguments("[2", item_id="b"))
    assert (calls(reply), reply.finished) == ([("a", "f", "[1"), ("b", "f", "[2")], False)


def test_an_item_whose_id_keeps_changing_is_one_item():
    events = item("added", id="1", call_id="a"), arguments("{}", item_id="2"), item("done", id="3", call_id="a")
    assert calls(streamed("responses", *events)) == [("a", "f", "{}")]


def test_a_closing_response_without_output_keeps_what_was_streamed():
    reply = streamed("responses", *EVENTS["responses"][:-1], {"type": "response.completed", "response": {"output": []}})
    assert (reply.content, reply.reasoning, len(reply.calls), reply.stop) == ("蜂 🐝", "Hm…", 1, "calls")


def test_an_incomplete_response_gives_its_reason():
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": []}
    reply = whole("responses", cut)
    assert (reply.finish_reason, reply.stop) == ("max_output_tokens", "length")


def test_only_tools_that_the_client_runs_are_calls():
    output = [
        {"type": "web_search_call", "id": "ws"},
        {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "select 1"},
        {"type": "local_shell_call", "call_id": "b", "action": {"command": ["ls"]}},
    ]
    reply = whole("responses", {"output": output})
    assert reply.calls == (ToolCall("a", "sql", "select 1", True), ToolCall("b", "local_shell", '{"command":["ls"]}'))
    assert reply.call_defects == ()


def test_a_call_needs_a_call_id_and_arguments_as_text():
    reply = streamed("responses", item("done", id="fc", arguments={}), {"type": "response.completed", "response": {}})
    assert reply.call_defects == ("call 1 (f) has no id", "the arguments of call 1 (f) are an object, not a string")


def test_input_may_be_a_string_and_the_history_the_servers():
    parsed = request("responses", input="Hi", previous_response_id="r1")
    assert (parsed.messages, parsed.previous_response_id) == ((Message("user", "Hi"),), "r1")


def test_built_in_and_grouped_tools_are_tools():
    tools = [{"type": "web_search"}, {"type": "namespace", "name": "n", "tools": [{"name": "a"}, {"name": "b"}]}]
    assert [tool.name for tool in request("responses", tools=tools).tools] == ["web_search", "a", "b"]


def test_tools_that_the_history_offers_are_tools():
    items = [
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "a"}]},
        {"type": "mcp_list_tools", "tools": [{"name": "the_servers_own"}]},
        {"type": "tool_search_output", "tools": [{"type": "namespace", "name": "n", "tools": [{"name": "b"}]}]},
    ]
    parsed = request("responses", tools=[{"type": "tool_search"}], input=items)
    assert [tool.name for tool in parsed.tools] == ["tool_search", "a", "b"]


def test_a_search_for_tools_is_a_call_only_if_the_client_runs_it():
    def search(execution):
        shared = {"call_id": "a", "execution": execution}
        return [
            {"type": "tool_search_call", "arguments": {"query": "mail"}, **shared},
            {"type": "tool_search_output", "tools": [], **shared},
        ]

    call = ToolCall("a", "tool_search", '{"query":"mail"}')
    assert whole("responses", {"output": search("client")[:1]}).calls == (call,)
    assert whole("responses", {"output": search("server")}).calls == ()
    paired = Message("assistant", calls=(call,)), Message("tool", call_id="a")
    assert request("responses", input=search("client")).messages == paired
    assert request("responses", input=search("server")).messages == (Message("assistant"),)


def test_a_computer_call_is_named_for_the_tool_that_makes_its_form():
    output = [
        {"type": "computer_call", "call_id": "a", "action": {"type": "wait"}},
        {"type": "computer_call", "call_id": "b", "actions": [{"type": "wait"}]},
    ]
    reply = whole("responses", {"output": output})
    assert calls(reply) == [
        ("a", "computer_use_preview", '{"type":"wait"}'),
        ("b", "computer", '{"actions":[{"type":"wait"}]}'),
    ]
    assert reply.call_defects == ()
