"""Who may use the UI. It imports no Datasette, so that `serve` can settle this before it starts the UI's process."""

import os
import secrets
import socket
from contextvars import ContextVar
from dataclasses import dataclass

from tapbench.errors import UsageError

TOKEN_VARIABLE = "TAPBENCH_UI_TOKEN"
HOSTS_VARIABLE = "TAPBENCH_UI_HOSTS"
_MIN_TOKEN_CHARS = 16

signed_in = ContextVar("signed_in", default=False)
"""Whether the request being answered needed the token, so that its page offers to sign out."""


@dataclass(frozen=True, slots=True)
class Access:
    token: str | None = None
    hosts: tuple[str, ...] = ()
    """The host names that the UI answers to, besides loopback's."""
    exposed: bool = False
    """The UI listens beyond loopback."""
    chosen: bool = False
    """The token is the user's own."""


def access_for(host: str, *, exposed: bool) -> Access:
    """Decide who may use the UI. It needs the environment's token if set, and beyond loopback a new one if not.

    The token is taken out of the environment, which agent commands inherit and may print into an answer.
    """
    chosen = os.environ.pop(TOKEN_VARIABLE, "").strip()
    token = chosen or (secrets.token_urlsafe(24) if exposed else None)
    if token and not (len(token) >= _MIN_TOKEN_CHARS and token.isascii() and token.isprintable()):
        raise UsageError(f"${TOKEN_VARIABLE} must be at least {_MIN_TOKEN_CHARS} printable ASCII characters.")
    hosts = [host, *os.environ.get(HOSTS_VARIABLE, "").replace(",", " ").split()]
    if exposed:
        machine = socket.gethostname()
        hosts += (machine, f"{machine}.local")
    return Access(token, tuple(hosts), exposed, bool(chosen))
