"""Runs one of the known agents for one conversation, with a home, a working folder and a proxy of its own."""

import asyncio
import contextlib
import dataclasses
import os
import secrets
import tempfile
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from starlette.types import Receive, Scope, Send

from tapbench.agents.interface import Agent, Connection, Surroundings
from tapbench.agents.prepare import prepare, write_files
from tapbench.agents.registry import agent_named
from tapbench.config import Target
from tapbench.errors import TapbenchError, UsageError
from tapbench.proxy.listen import listen, serve_until, url_of
from tapbench.proxy.relay import Relay
from tapbench.runs.agents.command import run_program
from tapbench.runs.agents.matrix import program_of
from tapbench.runs.agents.model_choice import NoServer, find_model
from tapbench.runs.agents.sweeper import HOME, kill_processes_at_home, swept_if_killed
from tapbench.runs.runner import Runner
from tapbench.store.runs import Result


class CannotStart(TapbenchError):
    """The agent cannot be put on its model. The trial stays missing, for a resume."""


@dataclass(slots=True)
class ScratchAgent:
    agent: Agent
    program: str
    connection: Connection
    around: Surroundings
    working_folder: Path
    has_session: bool = False

    async def answer(self, prompt: str, timeout_s: float | None) -> Result:
        """Run the agent on one user turn, in the session of the turns before it."""
        if self.program.lower().endswith((".bat", ".cmd")):  # Windows hands these to cmd.exe
            return Result("unreachable", error=f"{self.program} runs in a shell, which would run parts of the prompt.")
        arguments = self.agent.turn(prompt, self.around, continues=self.has_session)
        invocation = prepare(self.agent, self.connection, self.around, [self.program, *arguments])
        write_files(invocation)
        self.has_session = True
        result = await run_program(
            self.agent.name, invocation.arguments, "", timeout_s, invocation.environment, self.working_folder
        )
        return dataclasses.replace(result, answer=result.answer and self.agent.answer_in(result.answer))


@contextlib.asynccontextmanager
async def scratch_agent(
    runner: Runner, target: Target, mcp_servers: Mapping[str, Sequence[str]]
) -> AsyncIterator[ScratchAgent]:
    """Set the target's agent up. On exit, its processes, its proxy and its files are gone."""
    assert target.agent
    agent = agent_named(target.agent)
    try:
        program = program_of(agent)
        choice = await find_model(target, target.model, None, target.api_key(), on_load=lambda _: None)
    except (UsageError, NoServer) as error:
        raise CannotStart(str(error)) from None
    if choice.context and choice.context < agent.least_context:
        raise CannotStart(
            f"{agent.title} refuses a context under {agent.least_context:,} tokens, and the server's is "
            f"{choice.context:,}. Start the server with a larger one."
        )
    with (
        tempfile.TemporaryDirectory(prefix="tapbench-agent-", ignore_cleanup_errors=True) as root,
        swept_if_killed(Path(root).resolve()),
    ):
        home, work, temporary = (Path(root).resolve() / name for name in (HOME, "work", "tmp"))
        for folder in (home, work, temporary):
            folder.mkdir()
        environment = {**os.environ, **dict.fromkeys(("TMPDIR", "TEMP"), str(temporary))}
        around = Surroundings(home, environment, scratch=True, mcp_servers=mcp_servers)
        async with _own_proxy(runner, target) as (url, key):
            try:
                yield ScratchAgent(agent, program, Connection(url, choice.model, choice.context, key), around, work)
            finally:
                kill_processes_at_home(home)


@contextlib.asynccontextmanager
async def _own_proxy(runner: Runner, target: Target) -> AsyncIterator[tuple[str, str | None]]:
    """Relay to the target, through the run's journal. Yield the URL and the key that the agent is to use.

    The agent gets neither its label nor the target's key: its model could read both with a shell tool, and they would
    then be in the recording or in a blind answer. It gets a random key, which the proxy replaces.
    """
    assert target.client
    key, stand_in = target.api_key(), f"sk-{secrets.token_hex(16)}"
    label = f"/t/{quote(target.client, safe='')}".encode()
    relay = Relay({target.own_name: target.endpoint}, runner.journal, runner.transport, None, False)

    def with_key(name: bytes, value: bytes) -> bytes:
        is_key = name in (b"authorization", b"x-api-key")
        return value.replace(stand_in.encode(), key.encode()) if key and is_key else value

    async def labelling(scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(name, with_key(name, value)) for name, value in scope["headers"]]
        await relay({**scope, "raw_path": label + scope["raw_path"], "headers": headers}, receive, send)

    stop = threading.Event()
    with listen("127.0.0.1", 0, "--port") as listener:
        url = url_of(listener)
        serving = asyncio.create_task(serve_until(labelling, listener, stop))
        try:
            yield url, stand_in if key else None
        finally:
            stop.set()
            await serving
