import contextlib
import os
import sys

from tapbench.output.warning import warn


def test_a_warning_into_a_full_pipe_holds_nobody_up_and_arrives_later(monkeypatch):
    out, into = os.pipe()
    os.set_blocking(into, False)
    with contextlib.suppress(BlockingIOError):
        while os.write(into, b"\n" * 4096):
            pass
    os.set_blocking(into, True)
    with os.fdopen(out) as reader, os.fdopen(into, "w") as full:
        monkeypatch.setattr(sys, "stderr", full)
        warn("the recorder ended")
        assert next(line for line in reader if line.strip()) == "tapbench: the recorder ended\n"
