import re

import pytest

from tapbench.output import progress


@pytest.mark.parametrize(
    ("at_most", "lines"),
    [
        (False, r"run: 0 of 2\nrun: 1 of 2, about .+ left\nrun: 2 of 2\n"),
        (True, r"run: 0 of at most 2\nrun: 1 of at most 2\nrun: 2 of at most 2\n"),
    ],
)
def test_the_time_left_is_told_only_when_it_is_known(monkeypatch, capsys, at_most, lines):
    monkeypatch.setattr(progress, "_LINE_EVERY_S", 0)
    with progress.progress("run", at_most=at_most) as show:
        for finished in range(3):
            show(finished, 2)
    assert re.fullmatch(lines, capsys.readouterr().err)
