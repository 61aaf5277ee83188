from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tapbench.bench import yamltree
from tapbench.bench.from_conversation import scenario_yaml
from tapbench.bench.loading import parse_battery
from tapbench.bench.simulator import Simulator
from tapbench.bench.yamltree import to_yaml
from tapbench.errors import UsageError
from tapbench.wire.model import Message, Reply, Request, Tool, ToolCall
from tests.bench.scripts import call, play, say

STATUS = Tool("status", "A job's state.", {"type": "object", "properties": {"job": {"type": "string"}}})
BUILD = call("status", job="build")
TEXT = st.text() | st.text("ab \n\t#:-'\"\\|>{[&*!%1.e\x85\u2028\ufeff")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


def exchange(sent, result, call_id="c1"):
    return Message("assistant", calls=(replace(sent, id=call_id),)), Message("tool", result, call_id=call_id)


def captured(*messages, tools=(STATUS,), answer="Done."):
    text = scenario_yaml(Request("chat", messages=messages, tools=tools), Reply(content=answer), "capture")
    return parse_battery(text, "capture.yaml").scenarios[0]


def test_a_conversation_becomes_a_scenario_that_it_passes():
    scenario = captured(
        Message("system", "Be brief."),
        Message("user", "Hello"),
        Message("assistant", "Hi."),
        Message("user", "Is the build done?"),
        *exchange(BUILD, "running"),
        *exchange(BUILD, '{"tests":412}'),
        answer="Yes, 412 tests ran.",
    )
    assert (scenario.opening, scenario.tools) == ((Message("system", "Be brief."),), (STATUS,))
    simulator = Simulator(scenario)
    assert [simulator.answer(BUILD) for _ in range(3)] == ["running", '{"tests":412}', '{"tests":412}']
    assert [each.passed for each in play(scenario, [say("Hi."), say("412 ran.", BUILD, BUILD)])] == [True, True]
    assert play(scenario, [say("Hi."), say("Yes.", BUILD)])[1].reason == "the answer lacks 412"


def test_the_day_of_a_date_is_not_asked_for_as_a_figure():
    answer = "412 ran on March 10."
    scenario = captured(Message("user", "Status?"), *exchange(BUILD, '{"day":10,"tests":412}'), answer=answer)
    assert scenario.tasks[0].expect["answer"] == [412]


def test_a_captured_loop_fails_its_own_scenario():
    scenario = captured(Message("user", "Status?"), *exchange(BUILD, "ok") * 3)
    assert play(scenario, [say("Fine.", BUILD, BUILD, BUILD)])[0].reason == "repeated a call twice"


def test_openclaws_own_closing_message_is_no_task():
    closing = Message("user", "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nnothing")
    assert [task.user for task in captured(Message("user", "?"), *exchange(BUILD, "ok"), closing).tasks] == ["?"]


def test_each_call_gets_its_own_result():
    calls = {call("status"): "all", call("status", job="A"): "upper", call("status", job="a"): "lower"}
    scenario = captured(Message("user", "?"), *(m for each in calls.items() for m in exchange(*each, call_id=None)))
    assert [Simulator(scenario).answer(each) for each in calls] == ["all", "upper", "lower"]


def test_broken_calls_and_unsound_parts_of_schemas_are_left_out():
    odd = Tool("odd", parameters={"properties": {"a": {"type": "string", "pattern": r"\p{L}"}, "b": {"$ref": "x"}}})
    broken = exchange(ToolCall(None, "odd", "{"), "bad") + exchange(call("absent"), "bad")
    scenario = captured(Message("user", "?"), *broken, tools=(odd, Tool("bare")))
    schemas = [{"properties": {"a": {"type": "string"}, "b": {}}}, {"type": "object"}]
    assert ([tool.parameters for tool in scenario.tools], scenario.tasks[0].expect) == (schemas, {"max_duplicates": 0})


def test_a_conversation_without_a_user_is_refused():
    with pytest.raises(UsageError, match="no user message"):
        captured(Message("system", "Alone."))


@given(TEXT, TEXT, VALUES)
def test_whatever_was_said_loads_again(user, result, value):
    sent = call("any", value=value)
    scenario = captured(Message("user", user), *exchange(sent, result), tools=(Tool("any", user),), answer=result)
    assert (scenario.tasks[0].user, Simulator(scenario).answer(sent)) == (user, result)


@given(TEXT, VALUES)
@example("k" * 2000, ["<<", {"<<": {"a": "null"}}, "a\n\n", "a\n b\n", "---\n...\n", 1e22])
def test_yaml_is_read_back_as_it_was_written(key, value):
    assert yamltree.parse(to_yaml({key: value}), "a").json() == {key: value}


PIECES = [
    *" \n\n\t\r\0\x7f\x85\xa0\u2028\ufeff\uffffé😀#:-?,'\"\\|>{[&*!%@`~=",
    "a",
    "1",
    "1e5",
    "tRuE",
    "<<",
    "---",
    "...",
    ": ",
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
@example("word " * 100 + "\t" + "word " * 100)
@example("a\n\n")
@example("\n")
def test_text_that_looks_like_yaml_loads_again_wherever_it_was_recorded(text):
    tool = Tool("any", text, {"type": "object", "examples": [text, {text: text}]})
    scenario = captured(Message("user", text), *exchange(call("any"), text), tools=(tool,))
    assert (scenario.tasks[0].user, scenario.tools, Simulator(scenario).answer(call("any"))) == (text, (tool,), text)


def test_written_yaml_has_blocks_for_lines_and_no_aliases():
    twice = {"b": "12"}
    assert to_yaml({"z": "one\ntwo", "a": [twice, twice]}) == "z: |-\n  one\n  two\na:\n  - b: '12'\n  - b: '12'\n"
