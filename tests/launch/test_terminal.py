"""`launch` as a job of a real interactive shell, on a real pseudo-terminal."""

import os
import pty
import re
import select
import shlex
import subprocess
import termios
import time

import psutil
import pytest

from tests.support.product import COMMAND, rows
from tests.support.stand_ins import greeting, listing, program

AGENT = """
signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted\\n"))
signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"columns %d\\n" % os.get_terminal_size().columns))
print("terminal", *(os.isatty(n) for n in range(3)), os.tcgetpgrp(0) == os.getpgrp(), os.getpid())
import select
while True:  # Python would not run a handler for a signal that came just before a blocking read
    if select.select([0], [], [], 0.05)[0]:
        exec(os.read(0, 1000))
"""


class Shell:
    def __init__(self):
        self.terminal, other_end = pty.openpty()
        modes = termios.tcgetattr(other_end)
        modes[3] |= termios.NOFLSH  # or Ctrl-C may discard what the agent prints in answer to it
        termios.tcsetattr(other_end, termios.TCSANOW, modes)
        self.process = subprocess.Popen(
            ["bash", "--norc", "--noprofile", "--noediting", "-i"],
            env=os.environ | {"PS1": "prompt> ", "LC_ALL": "C", "HISTFILE": ""},
            preexec_fn=lambda: os.login_tty(other_end),
        )
        os.close(other_end)
        self._unread = ""
        self.read_until("prompt> ")

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def read_until(self, pattern):
        """Return a match whose first group is all that was shown before the pattern."""
        deadline = time.monotonic() + 120
        while not (found := re.match(f"(?s)(.*?){pattern}", self._unread)):
            assert select.select([self.terminal], [], [], max(0, deadline - time.monotonic()))[0], self._unread
            self._unread += os.read(self.terminal, 4096).decode().replace("\r", "")
        self._unread = self._unread[found.end() :]
        return found

    def status(self):
        self.read_until("prompt> ")
        self.type("echo status $?\n")
        return int(self.read_until(r"status (\d+)\nprompt> ")[2])


@pytest.fixture
def shell(tmp_path, database, upstream):
    """`run` is a script that launches the agent."""
    upstream.answer, upstream.probes = greeting, listing("qwen")
    command = [*COMMAND, "launch", "--no-ui", "--upstream", upstream.url, "--db", str(database), "--", *program(AGENT)]
    (tmp_path / "run").write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n")
    (tmp_path / "run").chmod(0o755)
    started = Shell()
    yield started
    os.close(started.terminal)  # the shell hangs up on its jobs
    started.process.wait()


def test_the_keys_the_size_and_the_exit_status_are_the_agents(shell, database):
    shell.type("./run\n")
    agent = psutil.Process(int(shell.read_until(r"terminal True True True True (\d+)\n")[2]))

    shell.type("\x03")
    assert shell.read_until("(\\^Cinterrupted\n|interrupted\n\\^C)")[1] == ""  # the key's echo may come second
    termios.tcsetwinsize(shell.terminal, (30, 111))
    assert shell.read_until("columns 111\n")[1] == ""
    shell.type("print(chat())\n")  # Ctrl-C came once and spared the proxy, and tapbench prints nothing
    assert shell.read_until("Hello to you\n")[1] == "print(chat())\n"

    # The second is how a full-screen agent answers Ctrl-Z, which it reads as a key.
    for keys in ("\x1a", "os.kill(os.getpid(), signal.SIGSTOP)\n"):
        shell.type(keys)
        shell.read_until("Stopped.*prompt> ")
        stopped = [each for each in agent.parent().children(recursive=True) if each.status() == psutil.STATUS_STOPPED]
        assert stopped == [agent]  # a stopped recorder would hold up every other tapbench
        shell.type("fg\nprint(chat())\n")
        shell.read_until("Hello to you\n")

    shell.type("sys.exit(42)\n")
    shell.read_until("tapbench: 3 requests")
    assert shell.status() == 42
    assert rows(database, "select count(*) from exchanges") == [(3,)]


def test_ctrl_z_stops_nothing_if_the_agent_ignores_it_and_a_fatal_ctrl_c_ends_the_shells_loop(shell):
    shell.type("for turn in 1 2; do ./run; done\n")
    shell.read_until("terminal True")
    shell.type("signal.signal(signal.SIGTSTP, lambda *_: os.write(1, b'not now\\n')); print(chat())\n")
    shell.read_until("Hello to you\n")
    shell.type("\x1a")
    shell.read_until("not now\n")
    shell.type("signal.signal(signal.SIGINT, signal.SIG_DFL); print(chat())\n")
    assert "Stopped" not in shell.read_until("Hello to you\n")[1]
    shell.type("\x03")
    shell.read_until("tapbench: 2 requests")
    assert shell.status() == 130
