"""The command line, environment and files with which an agent runs on one model, behind the proxy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote, urlsplit

from tapbench.agents.interface import PLACEHOLDER_KEY, Agent, Connection, Invocation, Surroundings
from tapbench.errors import UsageError

_KEPT_IN_SCRATCH = ("PATH", "LANG", "LC_ALL", "TZ", "TERM", "SHELL", "TMPDIR", "TEMP", "SYSTEMROOT", "PATHEXT")


def labelled_url(proxy_url: str, client: str, upstream: str | None = None) -> str:
    """Return the URL that labels an agent's traffic, and picks one of the proxy's upstreams."""
    return f"{proxy_url}/t/{quote(client, safe='')}" + (f"/u/{quote(upstream, safe='')}" if upstream else "")


def users_key(agent: Agent, environment: Mapping[str, str]) -> str | None:
    """Return the key that the user has set for this agent in the environment."""
    return next(filter(None, map(environment.get, agent.key_variables)), None)


def prepare(
    agent: Agent,
    connection: Connection,
    around: Surroundings,
    command: Sequence[str] = (),
    *,
    prompt: str | None = None,
) -> Invocation:
    """Return how to run an agent. Nothing is written or started: `write_files` comes next.

    `command` is the program and the user's own arguments; the default is the agent's name. With a `prompt`, the agent
    does that one task and asks for no approval.
    """
    if around.mcp_servers and not agent.takes_mcp:
        raise UsageError(f"{agent.title} cannot use the tools of an MCP server.")
    program, *arguments = command or (agent.name,)
    environment = dict(around.environment)
    if around.scratch:
        environment = {name: environment[name] for name in _KEPT_IN_SCRATCH if name in environment}
        environment |= {"HOME": str(around.folder), "USERPROFILE": str(around.folder), "DO_NOT_TRACK": "1"}
    around = replace(around, environment=environment)
    if connection.key:
        for name in agent.key_variables:
            environment.pop(name, None)
        environment[agent.key_variables[0]] = connection.key
    elif not (users_key(agent, environment) or agent.has_stored_key(around)):
        environment[agent.key_variables[0]] = PLACEHOLDER_KEY
    if prompt is not None:
        arguments += agent.one_shot(prompt, around)
    wired = agent.wire(connection, around, arguments)
    environment |= _past_web_proxy(environment, urlsplit(connection.url).hostname or "")
    return Invocation([program, *wired.arguments], environment | dict(wired.environment), wired.files)


def write_files(invocation: Invocation) -> None:
    """Write the files that an invocation needs. All of them are inside the folder of its surroundings."""
    for path, text in invocation.files.items():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def _past_web_proxy(environment: dict[str, str], host: str) -> dict[str, str]:
    """Exempt the host from $HTTP_PROXY, which most clients obey even for this machine's own addresses."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        return {}
    listed = {name: environment.get(name) or environment.get(name.swapcase()) for name in ("NO_PROXY", "no_proxy")}
    return {name: f"{hosts},{host}" if hosts else host for name, hosts in listed.items() if hosts != "*"}
