"""What `tapbench connect` prints: the settings that point an agent at a running `serve` for good."""

import os
from dataclasses import dataclass
from pathlib import Path

from tapbench.agents.general import AGENT as GENERAL
from tapbench.agents.interface import Connection
from tapbench.agents.prepare import labelled_url, users_key
from tapbench.agents.registry import agent_named
from tapbench.config import Target, load_config
from tapbench.endpoint import NAME, split_named
from tapbench.output.commands import pasteable
from tapbench.runs.agents.model_choice import ANY_MODEL, NoServer, choose_model

_USUAL_CONTEXT = 65536
_DOCKER_HOST = "host.docker.internal"


@dataclass(frozen=True, slots=True)
class Recipe:
    base_url: str
    where: str
    settings: str
    notes: tuple[str, ...]


def recipe(
    name: str,
    *,
    client: str | None,
    port: int,
    model: str | None,
    context: int | None,
    upstream: str | None = None,
    config: Path | None = None,
) -> Recipe:
    """Return an agent's settings. A named upstream goes into the URL, and one with a URL is asked about its model."""
    agent, notes = agent_named(name), []
    route, target = _read_upstream(upstream, config) if upstream else (None, None)
    if target:
        try:
            choice = choose_model(target, model, context, target.api_key() or users_key(agent, os.environ))
            model, context = choice.model, choice.context
        except NoServer:
            model = model or target.model
            notes.append(f"{target.url} did not answer, so the model and the context here are not from the server.")
    if context is None and agent is not GENERAL:
        notes.append("The context here must be the server's real one for one slot; set it with --context.")
    url = labelled_url(f"http://127.0.0.1:{port}", client or name, route)
    settings = agent.settings(Connection(url, model or ANY_MODEL, context or _USUAL_CONTEXT))
    base_url = url + agent.api_path
    notes += [
        agent.advice,
        f"If the server wants a key, {agent.key_advice}. tapbench passes it on and never stores it.",
        f"In Docker, 127.0.0.1 is the container itself, so use {base_url.replace('127.0.0.1', _DOCKER_HOST, 1)}\n"
        f"On Linux, also start the container with --add-host={_DOCKER_HOST}:host-gateway, and the proxy on\n"
        "Docker's bridge (`docker network inspect bridge` gives its address): "
        + pasteable("serve", "--host", "172.17.0.1"),
    ]
    return Recipe(base_url, agent.settings_file, settings, tuple(filter(None, notes)))


def _read_upstream(text: str, config_path: Path | None) -> tuple[str | None, Target | None]:
    """Return the name under which `serve` knows the upstream, and the server to ask. Either may be unknown."""
    config, (name, _) = load_config(config_path), split_named(text)
    if NAME.fullmatch(text):
        return text, config.targets.get(text)
    return name, config.target(text)
