import asyncio
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tapbench.runs.agents.command import run_command
from tests.support.bakeoffs import write_config
from tests.support.product import Process, wait_until

SPAWNS = """
import subprocess, sys, time, pathlib
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"], start_new_session=True)
print("working", flush=True)
pathlib.Path("pid.new").write_text(str(child.pid))
pathlib.Path("pid.new").rename("pid")
time.sleep(float(sys.argv[1]))
"""


def run(code, *arguments, prompt="hi", timeout_s=60):
    return asyncio.run(run_command([sys.executable, "-c", code, *arguments], prompt, "S1", timeout_s))


def grandchild_is_gone():
    try:
        return psutil.Process(int(Path("pid").read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_placeholders_are_filled_once_and_no_shell_reads_the_prompt():
    prompt = "{session} {prompt} \\1 $(echo x); 'é' *"
    result = run("import sys; print(*sys.argv[1:], repr(sys.stdin.read()))", "q={prompt}", "{session}", prompt=prompt)
    assert result.answer == f"q={prompt} S1 ''"


def test_without_a_placeholder_the_prompt_is_standard_input():
    assert run("import sys; print(len(sys.stdin.buffer.read()))", prompt="é" * 200_000).answer == "400000"


def test_a_failing_command_keeps_all_that_it_wrote():
    result = run("import sys; print('partly'); sys.stderr.write('e' * 100_000); sys.exit(3)")
    assert (result.status, result.answer) == ("error", None)
    assert result.error == f"{sys.executable} exited with status 3.\n{'e' * 100_000}\npartly"


def test_a_missing_program_can_be_tried_again_later():
    result = asyncio.run(run_command(["no-such-agent"], "hi", "S1", None))
    assert result.status == "unreachable"
    assert result.error.startswith("cannot run no-such-agent: there is no such program")


def test_a_prompt_that_cannot_be_an_argument_is_a_failure():
    assert run("", "{prompt}", prompt="a\0b").error == f"cannot run {sys.executable}: embedded null byte."


def test_a_timeout_ends_even_a_grandchild_in_a_session_of_its_own():
    result = run(SPAWNS, "100", timeout_s=3)
    assert (result.status, result.error) == ("timeout", f"{sys.executable} gave no answer within 3 s.\nworking")
    wait_until(grandchild_is_gone)


def test_cancelling_ends_the_whole_tree(starts_a_process):
    async def cancel():
        task = asyncio.create_task(run_command([sys.executable, "-c", SPAWNS, "100"], "", "S1", None))
        await asyncio.to_thread(wait_until, Path("pid").exists)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    wait_until(grandchild_is_gone)


def test_the_whole_tree_ends_when_tapbench_is_killed():
    write_config(agent={"command": [sys.executable, "-c", SPAWNS, "100"]})
    with Process("ask", "Hi") as asking:
        wait_until(Path("pid").exists)
        asking.stop(signal.SIGKILL)
    wait_until(grandchild_is_gone)


def test_a_helper_that_the_command_leaves_running_does_not_hold_up_its_answer():
    result = run(SPAWNS, "0")
    helper = psutil.Process(int(Path("pid").read_text()))
    helper.kill()
    assert result.answer == "working"


def test_endless_output_is_stopped():
    assert "wrote more than 64 MiB" in run("while True: print('y' * 2**16)").error[:200]
