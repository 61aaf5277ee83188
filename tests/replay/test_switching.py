import pytest

from replay.switching import can_switch
from tapbench.runs.stats import Comparison, rate


def agreeing(count, of):
    return rate([(at < count, 1) for at in range(of)])


@pytest.mark.parametrize(
    ("agreement", "against_baseline", "answer"),
    [
        (agreeing(60, 60), None, "yes"),
        (agreeing(3, 3), None, "unknown"),
        (agreeing(30, 60), None, "unknown"),
        (agreeing(30, 60), Comparison("worse", -0.4, -0.5, -0.3, 60), "no"),
        (agreeing(30, 60), Comparison("no clear difference", 0.0, -0.08, 0.08, 60), "yes"),
        (agreeing(30, 60), Comparison("no clear difference", -0.1, -0.3, 0.1, 60), "unknown"),
        (agreeing(3, 3), Comparison("too little data", 0.0, 0.0, 0.0, 3), "unknown"),
        (None, None, "unknown"),
    ],
)
def test_a_yes_needs_an_interval_that_rules_out_a_large_loss(agreement, against_baseline, answer):
    assert can_switch(0, agreement, agreement, against_baseline).answer == answer


def test_neither_a_run_with_missing_trials_nor_text_alone_gives_a_yes():
    every = agreeing(60, 60)
    assert can_switch(1, every, every, None).why == "It has 1 trial still to run."
    assert can_switch(0, every, None, None).why == "Neither side made a call, and text is not judged. Rate the answers."
