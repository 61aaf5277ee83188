import re

import pytest

from tapbench.output import progress
from tests.support.product import be_slow, wait_until


@pytest.mark.parametrize(
    ("at_most", "lines"),
    [
        (False, r"run: 0 of 2 trials\nrun: 1 of 2 trials, about .+ left\nrun: 2 of 2 trials\n"),
        (True, r"run: 0 of at most 2 trials\nrun: 1 of at most 2 trials\nrun: 2 of at most 2 trials\n"),
    ],
)
def test_the_time_left_is_told_only_when_it_is_known(monkeypatch, capsys, at_most, lines):
    monkeypatch.setattr(progress, "_LINE_EVERY_S", 0)
    with progress.progress("run", "trials", at_most=at_most) as show:
        for finished in range(3):
            show(finished, 2)
    assert re.fullmatch(lines, capsys.readouterr().err)


@pytest.fixture
def said(monkeypatch):
    """The lines that long work prints, where every wait is long."""
    lines = []
    monkeypatch.setattr(progress, "say", lines.append)
    monkeypatch.setattr(progress, "_LONG_WAIT_S", 0.001)
    monkeypatch.setattr(progress, "_LINE_EVERY_S", 0.001)
    return lines


def test_quick_work_prints_nothing(capsys):
    with progress.working("Looking") as now_doing:
        now_doing("Removing")
    assert capsys.readouterr().err == ""


def test_long_work_says_what_it_is_doing_now_and_for_how_long(said):
    with progress.working("Looking") as now_doing:
        wait_until(lambda: said)
        now_doing("Removing")
        wait_until(lambda: said[-1].startswith("Removing"))
    assert re.fullmatch(r"Looking \([\d.]+ m?s so far\)", said[0])


def test_nothing_is_said_while_there_is_nothing_to_say(said):
    with progress.working(None):
        be_slow(0.02)
    assert said == []
