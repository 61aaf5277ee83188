"""Runs an agent's command line once, with no shell. Standard output is its answer.

Its streams are files, not pipes, so a helper that it leaves running cannot hold up the trial.
"""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import IO

import psutil

from tapbench.files import reason
from tapbench.output.text import size
from tapbench.store.runs import Result

_PLACEHOLDER = re.compile(r"\{(prompt|session)\}")
_LONGEST_OUTPUT = 64 * 2**20
_LOOK_EVERY_S = 0.25


async def run_command(command: Sequence[str], prompt: str, session: str, timeout_s: float | None) -> Result:
    """With no `{prompt}` among the arguments, the prompt is the command's standard input."""
    values = {"prompt": prompt, "session": session}
    arguments = [_PLACEHOLDER.sub(lambda match: values[match[1]], word) for word in command[1:]]
    in_arguments = any("{prompt}" in word for word in command[1:])
    program = shutil.which(os.path.expanduser(command[0]))  # noqa: PTH111  a Path would drop a leading ./
    if program is None:
        return Result("unreachable", error=f"cannot run {command[0]}: there is no such program, or it may not be run.")
    if in_arguments and program.lower().endswith((".bat", ".cmd")):  # Windows hands these to cmd.exe, unasked
        return Result("unreachable", error=f"{program} runs in a shell, so give it the prompt on standard input.")
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(b"" if in_arguments else prompt.encode(errors="replace"))
        given.seek(0)
        started = time.perf_counter()
        try:
            process = await asyncio.create_subprocess_exec(
                program, *map(_for_system, arguments), stdin=given, stdout=out, stderr=err, start_new_session=True
            )
        except (OSError, ValueError) as error:
            why = reason(error) if isinstance(error, OSError) else str(error)
            return Result("error", error=f"cannot run {command[0]}: {why}.")
        timed_out = await _wait(process, (out, err), timeout_s)
        latency_ms = round((time.perf_counter() - started) * 1000, 2)
        if timed_out:
            how = f"gave no answer within {timeout_s:g} s"
        elif _flooded((out, err)):
            how = f"wrote more than {size(_LONGEST_OUTPUT)}"
        elif status := process.returncode:
            how = f"ended with signal {-status}" if status < 0 else f"exited with status {status}"
        else:
            return Result(answer=_text(out), latency_ms=latency_ms)
        said = "\n".join(filter(None, (f"{command[0]} {how}.", _text(err), _text(out))))
        return Result("timeout" if timed_out else "error", error=said, latency_ms=latency_ms)


def _for_system(argument: str) -> str | bytes:
    """A service may run in an ASCII locale, which could not pass an accent on."""
    return argument.encode(errors="replace") if sys.getfilesystemencoding() == "ascii" else argument


async def _wait(process: asyncio.subprocess.Process, outputs: Sequence[IO[bytes]], timeout_s: float | None) -> bool:
    """Whether the time ran out. However this ends, the command has ended too."""
    ended = asyncio.ensure_future(process.wait())
    try:
        async with asyncio.timeout(timeout_s):
            while not (ended.done() or _flooded(outputs)):
                await asyncio.wait([ended], timeout=_LOOK_EVERY_S)
    except TimeoutError:
        return True
    finally:
        if not ended.done():
            _end_tree(process.pid)
            await ended
    return False


def _end_tree(pid: int) -> None:
    """Agents start their tools in sessions of their own, which a signal to the process group would miss."""
    tree: list[psutil.Process] = []
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        root.suspend()  # so that it starts nothing more
        tree = [root, *root.children(recursive=True)]
    for member in tree:
        with contextlib.suppress(psutil.Error):
            member.kill()
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)  # those whose parent has gone


def _flooded(outputs: Sequence[IO[bytes]]) -> bool:
    return any(os.fstat(file.fileno()).st_size > _LONGEST_OUTPUT for file in outputs)


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(_LONGEST_OUTPUT).decode(errors="replace").replace("\r\n", "\n").strip("\n").rstrip()
