"""Tab in real shells, set up with the lines that docs/commands.md gives."""

import os
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reference import DOCS
from tests.support.product import tapbench, wait_until

STARTS = {"bash": "bash --norc -i", "zsh": "zsh -f -i", "fish": "fish --no-config -i"}
COMPLETED = {
    "repl": "replay",
    "log --from": "log --from-model",
    "findings --fail-on w": "findings --fail-on warning",
    "log --finding tools-d": "log --finding tools-dropped",
    "log --db oth": "log --db other.toml",
    "bench lo": "bench loop-gate",
    "bench smoke min": "bench smoke mine.yaml",
    "replay --to q": "replay --to qwen",
    "doctor --config other.toml z": "doctor --config other.toml zebra",
}


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "tapbench.toml").write_text('targets.qwen.command = ["true"]')
    (tmp_path / "other.toml").write_text('targets.zebra.command = ["true"]')
    (tmp_path / "broken.toml").write_text("[[")
    (tmp_path / "mine.yaml").touch()


@pytest.mark.parametrize("shell", STARTS)
def test_tab_completes_in_a_real_shell(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    expected = COMPLETED | ({} if shell == "bash" else {"replay --to=q": "replay --to=qwen"})
    setup = re.search(rf"`([^`]*{shell}_source[^`]*)`", (DOCS / "commands.md").read_text(encoding="utf-8"))[1]
    setup = setup.replace("\\|", "|")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HOME": str(tmp_path), "TERM": "dumb" if shell == "fish" else "xterm"}
    keyboard, terminal = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = subprocess.Popen(["setsid", "--ctty", *STARTS[shell].split()], env=environment, **streams)
    typed, screen = tmp_path / "typed", bytearray()

    def enter(keys, count):
        """Type the line, and wait for the prompt after it. A shell edits no line that is typed before its prompt."""

        def prompted():
            while select.select([keyboard], [], [], 0)[0]:
                screen.extend(os.read(keyboard, 65536))
            return screen.count(b"DONE") == count and b"READY" in screen.split(b"DONE")[-1]

        os.write(keyboard, keys.encode() + b"; echo DO''NE\n")  # the quotes keep the line's own echo from matching
        wait_until(prompted)

    prompt = {
        "bash": "PS1=REA''DY",
        "zsh": "PS1=REA''DY; bindkey -e; autoload -U compinit; compinit -u",
        "fish": "function fish_prompt; echo REA''DY; end",
    }
    try:
        enter(f"{prompt[shell]}; {setup}; echo >typed", 1)
        for count, start in enumerate(expected, 2):  # Ctrl-A and Ctrl-E go to the line's start and end
            enter(f"tapbench {start}\t\x01echo \x05 >>typed", count)
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(terminal)
    assert typed.read_text().split("\n")[1:-1] == [f"tapbench {line}" for line in expected.values()]


@pytest.mark.parametrize(
    "line",
    ["ask --config broken.toml --to q", "ask --config gone.toml --to q", "log --limit x --id y --where z", "x y"],
)
def test_completing_a_wrong_line_offers_nothing_says_nothing_and_makes_no_file(line, tmp_path):
    before = set(tmp_path.iterdir())
    words = {"COMP_WORDS": f"tapbench {line}", "COMP_CWORD": str(len(line.split()))}
    done = tapbench(env=os.environ | words | {"_TAPBENCH_COMPLETE": "bash_complete"})
    assert (done.stdout, done.stderr, set(tmp_path.iterdir())) == ("\n", "", before)
