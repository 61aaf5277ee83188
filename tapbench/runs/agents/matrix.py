"""Makes the contenders of `--agent`: each agent on each target, named AGENT@TARGET."""

import contextlib
import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path

from tapbench.agents.interface import Agent
from tapbench.agents.registry import agent_named
from tapbench.config import Target
from tapbench.errors import UsageError
from tapbench.output.commands import pasteable
from tapbench.runs.agents.model_choice import NoServer, choose_model


def agents_on(targets: Sequence[Target], names: Sequence[str], *, with_tools: bool = False) -> list[Target]:
    """Put each agent on each target, or refuse a pair that cannot work. With no agent, return the targets.

    A target's contenders stay together, so that a server that swaps models loads each once.
    """
    agents = [agent_named(name) for name in dict.fromkeys(names)]
    if not agents:
        return list(targets)
    if not targets:
        raise UsageError("--agent runs on the --to targets, and there is none. --resume takes its agents from the run.")
    for agent in agents:
        if with_tools and not agent.takes_mcp:
            raise UsageError(
                f"{agent.title} cannot use the tools of an MCP server, which is how an agent gets a battery's. "
                f"Leave out --agent {agent.name}, or compare it with `{pasteable('ask', 'PROMPT')}`."
            )
        program_of(agent)
    paired = [_agent_on(target, agent) for target in targets for agent in agents]
    for target in targets:
        _refuse_unclear_model(target)
    return paired


def program_of(agent: Agent) -> str:
    """Return the whole path of an agent's program."""
    if (found := shutil.which(agent.name)) is None:
        raise UsageError(f"{agent.title} is not installed: there is no program named {agent.name} on PATH.")
    return str(Path(found).absolute())


def _agent_on(target: Target, agent: Agent) -> Target:
    if target.is_agent:
        raise UsageError(f"target {target.name} is an agent itself, and --agent needs a model server to run on.")
    if target.dialect not in (None, agent.api):
        raise UsageError(
            f'target {target.name} has dialect = "{target.dialect}", and {agent.title} needs the {agent.api} API.'
        )
    name = f"{agent.name}@{target.name}"
    return dataclasses.replace(target, name=name, agent=agent.name, client=name)


def _refuse_unclear_model(target: Target) -> None:
    """Refuse a server with several models and none chosen. One that is down is left to the run, which can resume."""
    if target.url and not target.model:
        try:
            with contextlib.suppress(NoServer):
                choose_model(target, None, None, target.api_key())
        except UsageError as error:
            raise UsageError(f"target {target.name} names no model, and {error}") from None
