"""Finds the agents' files, and the agent behind a program's name or a request."""

import functools
import importlib
import pkgutil
from collections.abc import Mapping
from pathlib import PurePath

from tapbench import agents
from tapbench.agents.general import AGENT as GENERAL
from tapbench.agents.interface import Agent, Headers
from tapbench.agents.reading import opening
from tapbench.wire.model import Request

_PROGRAM_SUFFIXES = (".exe", ".cmd", ".bat")


@functools.cache
def known_agents() -> Mapping[str, Agent]:
    """Return each agent that has a file of its own, by its name."""
    names = (f"{agents.__name__}.{module.name}" for module in pkgutil.iter_modules(agents.__path__))
    found = (getattr(importlib.import_module(name), "AGENT", GENERAL) for name in names)
    return {agent.name: agent for agent in found if agent is not GENERAL}


def agent_named(name: str) -> Agent:
    """Return the agent with this name, or else the general one."""
    return known_agents().get(name, GENERAL)


def program_name(program: str) -> str:
    """Return a program's name without its folder, or the suffix that it has on Windows."""
    path = PurePath(program)
    return path.stem if path.suffix.lower() in _PROGRAM_SUFFIXES else path.name


def recognise(client: str, headers: Headers, request: Request | None = None) -> Agent:
    """Return the agent that sent a request. The client label counts last, since a user may choose any."""
    user_agent, known = headers.get("user-agent", ""), known_agents().values()
    for agent in known:
        if agent.user_agent and agent.user_agent.match(user_agent):
            return agent
    for agent in known:
        if agent.left_its_mark(headers, request):
            return agent
    return _signed(opening(request) if request else "") or agent_named(client)


@functools.lru_cache(maxsize=32)  # every turn opens as the last did
def _signed(start: str) -> Agent | None:
    return next((agent for agent in known_agents().values() if agent.signature and agent.signature.search(start)), None)


def is_trailer(text: str) -> bool:
    """Say whether a user message is one that some agent puts at the end of every request."""
    return any(agent.trailer and text.startswith(agent.trailer) for agent in known_agents().values())


@functools.cache
def id_headers() -> frozenset[str]:
    """Return the headers in which any agent sends the id of a session or a conversation."""
    return GENERAL.id_headers.union(*(agent.id_headers for agent in known_agents().values()))


@functools.cache
def label_headers() -> frozenset[str]:
    """Return the headers in which any agent says what a request is for."""
    return GENERAL.label_headers.union(*(agent.label_headers for agent in known_agents().values()))
