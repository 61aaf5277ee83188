"""Shares the state of a run's tools with `tapbench mcp`, which is another process and may be older than the run.

While an agent has a task, a file beside the database holds the scenario, and then a line for each call of the
conversation so far. A simulator is deterministic, so those lines are the state: a server adds its call, and plays the
file up to that line. The server keeps nothing, so there is nothing in it to reset, and several can serve one agent.
"""

import contextlib
import os
import secrets
import site
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tapbench.bench.scenario import Battery, Scenario
from tapbench.bench.simulator import Simulator
from tapbench.errors import TapbenchError
from tapbench.files import open_private
from tapbench.output.commands import pasteable
from tapbench.record import locks, segments
from tapbench.wire import jsontext
from tapbench.wire.model import Json, ToolCall


@contextlib.contextmanager
def sharing(
    database: Path, run_id: int, battery: str, client: str | None, scenario: Scenario, calls: list[ToolCall]
) -> Iterator[None]:
    """Let the battery's MCP servers answer from the state after `calls`. On exit, add their calls to `calls`."""
    path = segments.folder_of(database) / f"{locks.of_run(run_id)}.tools"
    head = {"battery": battery, "client": client, "scenario": scenario.to_json()}
    with os.fdopen(open_private(path, os.O_WRONLY | os.O_TRUNC), "wb") as file:
        file.write(b"".join(map(_line, (head, *([call.id, call.name, call.arguments] for call in calls)))))
    try:
        yield
        calls[:] = [ToolCall(*line) for line in _read(path)[1:]]
    finally:
        with contextlib.suppress(OSError):  # Windows keeps a file that a server has open; the next task overwrites it
            path.unlink()


def simulator_after(scenario: Scenario, calls: Sequence[ToolCall]) -> Simulator:
    simulator = Simulator(scenario)
    for call in calls:
        simulator.answer(call)
    return simulator


def answer(database: Path, battery: str, client: str | None, name: str, arguments: str) -> str | None:
    """Answer a call in the trial that is under way. Return None if there is no such trial."""
    if (path := _live_file(database, battery, client)) is None:
        return None
    own = [secrets.token_hex(8), name, arguments]
    with contextlib.suppress(FileNotFoundError), open(path, "ab", buffering=0, opener=_open_existing) as file:
        file.write(_line(own))
    if own not in (lines := _read(path)):
        raise TapbenchError("the task has ended.")
    earlier = [ToolCall(*line) for line in lines[1 : lines.index(own)]]
    return simulator_after(Scenario.from_json(lines[0]["scenario"]), earlier).answer(ToolCall(None, name, arguments))


def battery_in_use(database: Path, name: str, client: str | None) -> Battery:
    """Return a battery with only the tools of the trial that is under way, so that no scenario file is needed."""
    path = _live_file(database, name, client)
    if not (path and (lines := _read(path))):
        raise TapbenchError(f"no run has given an agent a task of {name} just now.")
    return Battery(name, "", (), Scenario.from_json(lines[0]["scenario"]))


def mcp_command(database: Path, battery: str, client: str) -> list[str]:
    """Return the command line that serves the tools of this client's trial, from any folder and with any home."""
    flags = ["--of-trial", f"--client={client}", f"--db={database.absolute()}"]
    command = [sys.executable, "-P", "-m", "tapbench", "mcp", *flags, "--", battery]
    # Python looks for what `pip install --user` has installed under the home, and the agent's is another.
    in_user_site = os.name == "posix" and site.getusersitepackages() in sys.path
    return ["env", f"PYTHONUSERBASE={site.getuserbase()}", *command] if in_user_site else command


def _live_file(database: Path, battery: str, client: str | None) -> Path | None:
    paths = [path for path in segments.folder_of(database).glob("*.tools") if _is_for(path, battery, client)]
    live = [path for path in paths if locks.is_held(database, path.stem)]  # a killed run leaves its file
    if len(live) > 1:
        example = pasteable("mcp", battery, "--client", "LABEL")
        raise TapbenchError(f"several runs are using {battery}. Give each MCP server a label: `{example}`.")
    return live[0] if live else None


def _open_existing(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT)


def _is_for(path: Path, battery: str, client: str | None) -> bool:
    return any(head["battery"] == battery and client in (None, head["client"]) for head in _read(path)[:1])


def _line(value: Json) -> bytes:
    return jsontext.dumps(value).encode() + b"\n"


def _read(path: Path) -> list[Json]:
    """Read the file's whole lines. One that is still being written has no newline yet, and is left out."""
    try:
        return [jsontext.loads(line.decode()) for line in path.read_bytes().split(b"\n")[:-1]]
    except FileNotFoundError:
        return []
