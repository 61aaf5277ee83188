"""The overview's help with connecting an agent. It stays until a request has got through, and names what went wrong."""

import re
import shlex
from dataclasses import dataclass
from urllib.parse import urlsplit

from tapbench.agents.registry import known_agents
from tapbench.diagnose.stages import CONNECTION, stage_of
from tapbench.output.commands import pasteable
from tapbench.output.text import one_line, with_full_stop
from tapbench.store import exchanges, findings, overview
from tapbench.store.database import Db
from tapbench.store.exchanges import Exchange

_DEFAULT_PROXY = "http://127.0.0.1:8484"
_MAX_MISTAKES = 3


@dataclass(frozen=True, slots=True)
class Mistake:
    exchange: Exchange
    words: str


@dataclass(frozen=True, slots=True)
class ConnectionHelp:
    mistakes: list[Mistake]
    base_url: str
    serve: str | None
    """The command that starts a proxy, if the UI runs without one."""
    check: str
    connect: dict[str, str]
    """For each agent, the command that prints its settings. `openai` stands for any other program."""


def connection_help(db: Db, first: int, proxy_url: str | None) -> ConnectionHelp | None:
    """Return the help, or None if a request has got through and no client is still stuck on its first."""
    connected = overview.connected_clients(db, first)
    stuck = [exchanges.get(db, each) for client, each in overview.turned_away(db, first) if client not in connected]
    if connected:  # A browser or a monitor that asks for some other page is then no agent in need of help.
        stuck = [exchange for exchange in stuck if exchange.method == "POST"]
        if not stuck:
            return None
    proxy = proxy_url or _DEFAULT_PROXY
    base_url = f"{proxy}/t/my-agent/v1"
    return ConnectionHelp(
        [Mistake(exchange, _mistake(db, exchange)) for exchange in stuck[:_MAX_MISTAKES]],
        base_url,
        # This UI has the port that serve's own would take.
        None if proxy_url else pasteable("serve", "--upstream", "http://127.0.0.1:8080", "--no-ui"),
        shlex.join(["curl", "-sSg", f"{base_url}/models"]),
        {name: pasteable("connect", name, "--port", urlsplit(proxy).port) for name in ("openai", *known_agents())},
    )


def _mistake(db: Db, exchange: Exchange) -> str:
    if exchange.outcome == "unreachable" and exchange.status != 503:
        advice = "Correct the name after /u/." if exchange.status == 404 else "Start the server, or correct --upstream."
        return f"It reached no server: {with_full_stop(exchange.error or 'no connection')} {advice}"
    path = exchange.path
    if label := re.search("/[tu]/[^/]+", path):
        return f"{one_line(label[0])} is in the wrong place. The order is /t/CLIENT, any /u/UPSTREAM, and then /v1."
    for finding in findings.of_exchange(db, exchange.id, ()):
        if stage_of(finding) == CONNECTION:
            return f"{finding.evidence} {finding.fix}"
    if exchange.status in (401, 403):
        return "The server refused the key. Give the agent the server's API key."
    if "/v1/v1/" in path:
        return "The path has /v1 twice. This agent adds it, so take /v1 off the end of its base URL."
    if path.rstrip("/") in ("", "/v1"):
        return "That is the base URL itself. A request goes to a route under it, such as /v1/chat/completions."
    if "/v1/" not in path and not path.startswith("/api/"):
        return "The path has no /v1. Make the agent's base URL end in /v1."
    return "The server has no such route. Check the base URL, and that the server has the API that the agent uses."
