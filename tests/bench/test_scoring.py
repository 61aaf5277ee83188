import pytest

from tapbench.bench.loading import load_battery
from tapbench.bench.scoring import Performance, Score, score
from tapbench.bench.simulator import Simulator
from tapbench.bench.tool_names import scenario_call
from tapbench.wire.model import Tool, ToolCall
from tests.bench.scripts import FIVE, OSLO, call

SMOKE = {scenario.name: scenario for scenario in load_battery("smoke").scenarios}
TOOLS = (Tool("search"), Tool("read_file"))


def judged(scenario, play):
    return score(scenario.tasks[0], play, Simulator(scenario))


def test_a_model_that_recovers_from_broken_json_passes_without_parse_ok():
    calls = (ToolCall("1", "get_weather", '{"city'), OSLO, ToolCall("3", "get_weather", '{ "city" : "Oslo" }'))
    assert judged(SMOKE["token-budget"], Performance(calls, "13")) == Score(
        True, "every check passed", 3, 1, False, False
    )


def test_the_servers_token_count_is_used_where_there_is_one():
    result = judged(SMOKE["token-budget"], Performance((OSLO,), "13", completion_tokens=301))
    assert result.reason == "wrote 301 tokens, but the budget is 300"


@pytest.mark.parametrize(
    ("answer", "reason"), [("<think>13</think>Mild.", "the answer lacks 13"), ("<think>13", "gave no answer")]
)
def test_thinking_is_not_an_answer(answer, reason):
    assert judged(SMOKE["token-budget"], Performance((OSLO,), answer)).reason == reason


def test_an_agents_own_calls_are_counted_but_not_checked():
    calls = (call("tool_search", query="x"), call("tool_call", id="gym__list_workouts", args={"limit": 5}))
    play = Performance(calls, FIVE, agent_tools=("tool_search", "tool_call"))
    assert judged(load_battery("fitness").scenarios[0], play) == Score(True, "every check passed", 2, 0, True, False)


def test_a_model_gets_no_credit_for_a_prefixed_name():
    assert not judged(SMOKE["token-budget"], Performance((call("mcp__x__get_weather", city="Oslo"),), "13")).passed


@pytest.mark.parametrize("prefix", ["mcp__my_box__", "my-box__", "my-box_", "box_", ""])
def test_a_frameworks_prefix_is_removed_and_its_own_tools_are_told_apart(prefix):
    own = ["web_search", "tool_search", *["read_file"] * bool(prefix)]
    offered = [*own, f"{prefix}search", f"{prefix}read_file"]
    assert scenario_call(call(f"{prefix}search", q=1), TOOLS, offered) == call("search", q=1)
    assert [scenario_call(call(name), TOOLS, offered) for name in own] == [None] * len(own)


@pytest.mark.parametrize(
    ("target", "mapped"),
    [
        ("box__search", call("search")),
        ("mcp:box:box__search", call("search")),
        ("openclaw:core:web_search", None),
        ("read_file", None),
        (None, None),
    ],
)
def test_openclaws_wrapper_is_opened(target, mapped):
    assert scenario_call(call("tool_call", id=target), TOOLS, ["tool_call"]) == mapped
