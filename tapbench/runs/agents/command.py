"""Runs an agent's command line once, with no shell. Standard output is its answer.

Its streams are files, not pipes, so a helper that it leaves running cannot hold up the trial.
"""

import asyncio
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from tapbench import descriptors
from tapbench.files import reason
from tapbench.output.text import size
from tapbench.processes import how_it_ended, kill_tree
from tapbench.runs.agents.sweeper import swept_if_killed
from tapbench.store.runs import Result

_PLACEHOLDER = re.compile(r"\{(prompt|session)\}")
_MAX_OUTPUT_BYTES = 64 * 2**20
_POLL_S = 0.25


async def run_command(
    command: Sequence[str],
    prompt: str,
    session: str,
    timeout_s: float | None,
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
) -> Result:
    """Run the command on a prompt. If no argument has `{prompt}`, the prompt goes to standard input."""
    values = {"prompt": prompt, "session": session}
    arguments = [_PLACEHOLDER.sub(lambda match: values[match[1]], word) for word in command[1:]]
    in_arguments = any("{prompt}" in word for word in command[1:])
    environment = {**os.environ, **(env or {})}
    word = os.path.expanduser(command[0])  # noqa: PTH111  a Path would drop a leading ./
    program = shutil.which(Path(cwd, word) if cwd and "/" in word else word, path=environment.get("PATH"))
    if program is None:
        return Result("unreachable", error=f"cannot run {command[0]}: there is no such program, or it may not be run.")
    if in_arguments and str(program).lower().endswith((".bat", ".cmd")):  # Windows hands these to cmd.exe
        return Result("unreachable", error=f"{program} runs in a shell, so give it the prompt on standard input.")
    given = "" if in_arguments else prompt
    return await run_program(command[0], [str(program), *arguments], given, timeout_s, environment, cwd)


async def run_program(
    name: str,
    arguments: Sequence[str],
    standard_input: str,
    timeout_s: float | None,
    environment: Mapping[str, str],
    cwd: str | Path | None,
) -> Result:
    """Run a whole command line in exactly this environment. An error calls the program by `name`."""
    program, *arguments = arguments
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(standard_input.encode(errors="replace"))
        given.seek(0)
        started = time.perf_counter()
        try:
            process = await asyncio.create_subprocess_exec(
                program,
                *map(_encode_argument, arguments),
                stdin=given,
                stdout=out,
                stderr=err,
                env=environment,
                cwd=cwd,
                start_new_session=True,
                preexec_fn=descriptors.restorer(),
            )
        except (OSError, ValueError) as error:
            why = reason(error) if isinstance(error, OSError) else str(error)
            return Result("error", error=f"cannot run {name}: {why}.")
        with swept_if_killed(process.pid):
            timed_out = await _wait(process, (out, err), timeout_s)
            latency_ms = round((time.perf_counter() - started) * 1000, 2)
        if timed_out:
            how = f"gave no answer within {timeout_s:g} s"
        elif _output_too_long((out, err)):
            how = f"wrote more than {size(_MAX_OUTPUT_BYTES)}"
        elif status := process.returncode:
            how = how_it_ended(status)
        else:
            return Result(answer=_text(out), latency_ms=latency_ms)
        error_text = "\n".join(filter(None, (f"{name} {how}.", _text(err), _text(out))))
        return Result("timeout" if timed_out else "error", error=error_text, latency_ms=latency_ms)


def _encode_argument(argument: str) -> str | bytes:
    """Encode an argument as UTF-8 if the locale is ASCII, as it may be for a service."""
    return argument.encode(errors="replace") if sys.getfilesystemencoding() == "ascii" else argument


async def _wait(process: asyncio.subprocess.Process, outputs: Sequence[IO[bytes]], timeout_s: float | None) -> bool:
    """Wait for the command, and kill it if it does not end by itself. Return True if the time ran out."""
    ended = asyncio.ensure_future(process.wait())
    try:
        async with asyncio.timeout(timeout_s):
            while not (ended.done() or _output_too_long(outputs)):
                await asyncio.wait([ended], timeout=_POLL_S)
    except TimeoutError:
        return True
    finally:
        if not ended.done():
            kill_tree(process.pid)
            await ended
    return False


def _output_too_long(outputs: Sequence[IO[bytes]]) -> bool:
    return any(os.fstat(file.fileno()).st_size > _MAX_OUTPUT_BYTES for file in outputs)


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(_MAX_OUTPUT_BYTES).decode(errors="replace").replace("\r\n", "\n").strip("\n").rstrip()
