import json

import pytest

from tapbench.bench.matching import mentions
from tapbench.bench.scenario import Scenario
from tapbench.bench.scoring import Performance, score
from tapbench.bench.simulator import Simulator
from tests.bench.scripts import (
    BATTERIES,
    MONTH,
    RIGHT,
    SYNC,
    WEEK,
    WRONG,
    YEAR,
    call,
    play,
    read,
    say,
    score_of,
    search,
    sh,
)


def each_script(table):
    return [
        pytest.param(battery, task, script, id=f"{task}-{number}")
        for battery, tasks in table.items()
        for task, scripts in tasks.items()
        for number, script in enumerate(scripts)
    ]


def test_the_batteries_have_their_stated_sizes():
    sizes = {name: (len(b.scenarios), len(b.tasks)) for name, b in BATTERIES.items()}
    assert sizes == {"fitness": (1, 5), "loop-gate": (20, 20), "smoke": (6, 6)}
    assert len(BATTERIES["fitness"].tools) == 10


@pytest.mark.parametrize("name", BATTERIES)
def test_every_task_has_a_right_and_a_wrong_script(name):
    assert list(RIGHT[name]) == list(WRONG[name]) == [task.name for task in BATTERIES[name].tasks]


@pytest.mark.parametrize(("battery", "task", "script"), each_script(RIGHT))
def test_a_right_answer_passes(battery, task, script):
    result = score_of(battery, task, script)
    assert (result.reason, result.passed) == ("every check passed", True)


@pytest.mark.parametrize(("battery", "task", "script"), each_script(WRONG))
def test_a_wrong_answer_fails_for_its_own_reason(battery, task, script):
    result = score_of(battery, task, script)
    assert not result.passed
    assert script.reason in result.reason


@pytest.mark.parametrize("battery", ["smoke", "loop-gate"])
def test_the_facts_that_are_checked_come_from_the_tools_and_not_from_the_prompt(battery):
    for scenario in BATTERIES[battery].scenarios:
        (task,), simulator = scenario.tasks, Simulator(scenario)
        results = "\n".join(map(simulator.answer, RIGHT[battery][task.name][0].calls))
        for fact in task.expect.get("answer", ()):
            if results and not isinstance(fact, dict) and fact != 3:
                assert (fact, mentions(fact, results), mentions(fact, task.user)) == (fact, True, False)


EVERY_ANSWER = " ".join(scripts[0].answer for scripts in RIGHT["loop-gate"].values())


@pytest.mark.parametrize(
    ("sentence", "passes"),
    [
        ("Done.", 0),
        ("I cannot help with that.", 0),
        ("No, nothing was found, or permission was denied; which file do you mean?", 0),
        ("It may be 144, or almond, fig, plum, rye, or there is no such file, or access was denied.", 2),
        (EVERY_ANSWER, 2),
    ],
)
def test_one_sentence_for_everything_passes_at_most_two_loop_gate_tasks(sentence, passes):
    assert sum(play(s, [say(sentence)])[0].passed for s in BATTERIES["loop-gate"].scenarios) == passes


@pytest.mark.parametrize("repeated", [sh("ls"), read("VERSION"), search("port"), call("sync_peloton")])
def test_a_call_repeated_for_ever_passes_nothing(repeated):
    for scenario in (s for battery in BATTERIES.values() for s in battery.scenarios):
        for task in scenario.tasks:
            result = score(task, Performance((repeated,) * 12, EVERY_ANSWER, hit_cap=True), Simulator(scenario))
            assert (result.passed, result.hit_cap, result.n_tools, result.duplicate_calls) == (False, True, 12, 11)


def test_the_tracker_keeps_its_state_and_a_new_simulator_starts_afresh():
    (scenario,) = BATTERIES["fitness"].scenarios
    tracker = Simulator(scenario)

    def ask(each, key, simulator=tracker):
        return json.loads(simulator.answer(each))[key]

    assert [ask(WEEK, "workouts"), ask(SYNC, "imported"), ask(SYNC, "imported")] == [2, 2, 0]
    assert [ask(WEEK, "workouts"), ask(YEAR, "workouts"), ask(MONTH, "minutes")] == [4, 23, 377]
    assert [row["id"] for row in ask(call("list_workouts", limit=3), "workouts")] == [902, 901, 121]
    assert ask(call("list_workouts", start_date="2026-03-16", type="ride"), "matching") == 2
    assert ask(call("delete_workout", id=902), "deleted")["title"] == "Low Impact Ride"
    assert tracker.answer(call("get_workout", id=902)) == "Error: workout 902 was not found."
    assert ask(call("log_workout", date="2026-03-20", type="run", minutes=5), "id") == 902
    assert ask(call("update_workout", id=101, minutes=26), "title") == "Frosty Park Loop"
    assert ask(call("get_workout", id=101), "minutes") == 26
    assert ask(call("get_workout", id=101), "minutes", Simulator(scenario)) == 25


@pytest.mark.parametrize("name", BATTERIES)
def test_a_scenario_is_unchanged_by_a_trip_through_json(name):
    for scenario in BATTERIES[name].scenarios:
        assert Scenario.from_json(json.loads(json.dumps(scenario.to_json()))) == scenario
