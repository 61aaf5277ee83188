import json

import pytest

from tapbench.bench import tool_state
from tapbench.bench.loading import load_battery
from tapbench.errors import TapbenchError
from tapbench.record import locks

TRACKER = load_battery("fitness").shared


def sync(database, battery="fitness", client=None):
    text = tool_state.answer(database, battery, client, "sync_peloton", "{}")
    return text and json.loads(text)["imported"]


def test_two_runs_of_one_battery_are_told_apart_by_label(database):
    with (
        locks.holding(database, "run-1"),
        locks.holding(database, "run-2"),
        tool_state.sharing(database, 1, "fitness", "a", TRACKER, []),
        tool_state.sharing(database, 2, "fitness", "b", TRACKER, []),
    ):
        assert [sync(database, client=label) for label in "aabc"] == [2, 0, 2, None]
        assert sync(database, "smoke") is None
        with pytest.raises(TapbenchError, match="several runs are using fitness"):
            sync(database)


def test_the_state_of_a_run_that_has_died_is_not_served(database):
    with locks.holding(database, "run-1"):
        left_behind = tool_state.sharing(database, 1, "fitness", None, TRACKER, [])
        left_behind.__enter__()
        assert sync(database) == 2
    assert sync(database) is None
