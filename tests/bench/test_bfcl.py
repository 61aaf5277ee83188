import json

import pytest

from tapbench.bench.bfcl import load_bfcl
from tapbench.bench.scenario import Scenario
from tapbench.errors import UsageError
from tapbench.wire.model import Message, ToolCall
from tests.bench.scripts import call, play, say

PROPERTIES = {
    "town": {"type": "string"},
    "litres": {"type": "float"},
    "beds": {"type": "tuple", "items": {"type": "integer"}},
    "timer": {"type": "dict", "properties": {"unit": {"type": "any"}}},
}
FUNCTION = {"name": "garden.water", "parameters": {"type": "dict", "properties": PROPERTIES, "required": ["town"]}}
ACCEPTS = {"town": ["St. Ives"], "litres": [2.0], "beds": ["", [1, 2]], "timer": ["", {"unit": ["min"]}]}
QUESTION = [[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Water it."}]]


def saved(folder, name, truth=None, question=QUESTION):
    path = folder / "questions.json"
    path.write_text(json.dumps({"id": name, "question": question, "function": [FUNCTION]}), encoding="utf-8")
    if truth:
        (folder / "possible_answer").mkdir()
        line = json.dumps({"id": name, "ground_truth": [{"garden.water": each} for each in truth]})
        (folder / "possible_answer" / path.name).write_text(line, encoding="utf-8")
    return path


def reason(path, *calls):
    return play(load_bfcl(path).scenarios[0], [say("", *calls)])[0].reason


def water(**arguments):
    return call("garden_water", **{"town": "st ives", "litres": 2} | arguments)


def test_an_entry_becomes_a_scenario_with_valid_tools(tmp_path):
    (scenario,) = load_bfcl(saved(tmp_path, "live_simple_3-1-0", [ACCEPTS])).scenarios
    (tool,), (task,) = scenario.tools, scenario.tasks
    assert (tool.name, scenario.opening) == ("garden_water", (Message("system", "Be brief."),))
    assert [each["type"] for each in tool.parameters["properties"].values()] == ["string", "number", "array", "object"]
    assert (task.user, task.tags, task.runs_tools) == ("Water it.", ("live_simple",), False)
    assert Scenario.from_json(json.loads(json.dumps(scenario.to_json()))) == scenario


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([water()], "every check passed"),
        ([water(beds=[1, 2], timer={"unit": "MIN"})], "every check passed"),
        ([water(litres="2")], 'garden_water: litres is "2", not one of [2.0]'),
        ([water(beds=[2, 1])], 'garden_water: beds is [2,1], not one of ["",[1,2]]'),
        ([water(timer={})], 'garden_water: timer is {}, not one of ["",{"unit":["min"]}]'),
        ([water(hose=1)], "garden_water: hose is not expected"),
        ([call("garden_water", town="St Ives")], "garden_water: litres is missing"),
        ([water(), water()], "the number of calls is 2, not 1"),
        ([call("mow")], "did not call garden_water"),
        ([ToolCall(None, "garden_water", "{")], "the arguments are not valid JSON"),
    ],
)
def test_a_call_is_matched_by_bfcls_rules(tmp_path, calls, expected):
    assert reason(saved(tmp_path, "simple_python_0", [ACCEPTS]), *calls) == expected


def test_parallel_calls_match_in_any_order_and_each_only_once(tmp_path):
    path = saved(tmp_path, "parallel_0", [ACCEPTS, ACCEPTS | {"town": ["Ely"]}])
    assert reason(path, water(town="Ely"), water()) == "every check passed"
    assert reason(path, water(), water()) == 'garden_water: town is "st ives", not one of ["Ely"]'


def test_relevance_and_irrelevance_need_no_answers(tmp_path):
    path = saved(tmp_path, "irrelevance_0")
    assert (reason(path), reason(path, water())) == ("every check passed", "called garden_water, though no tool fits")
    path = saved(tmp_path, "live_relevance_0-0-0")
    assert (reason(path), reason(path, water())) == ("called no tool, though one fits", "every check passed")


@pytest.mark.parametrize(
    ("name", "question", "message"),
    [
        ("multi_turn_base_0", QUESTION, "line 1: multi_turn_base_0 is a multi-turn entry"),
        ("mine_0", QUESTION * 2, "line 1: mine_0 is a multi-turn entry"),
        ("simple_java_0", QUESTION, "not matched as Python"),
        ("simple_python_0", QUESTION, "the answers to .* are not at .*possible_answer"),
        ("irrelevance_0", [[{"role": "user"}]], "not in BFCL's form: 'content' is missing"),
        (7, QUESTION, "line 1: a BFCL file has one JSON object a line"),
    ],
)
def test_what_cannot_be_run_is_refused(tmp_path, name, question, message):
    with pytest.raises(UsageError, match=message):
        load_bfcl(saved(tmp_path, name, question=question))
