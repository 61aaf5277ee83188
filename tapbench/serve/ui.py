"""Datasette on the UI port: in this process for `tapbench ui`, and in a child for `serve`, away from the traffic."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from tapbench.child import Child, FromParent, connect_to_parent
from tapbench.config import Config, load_config
from tapbench.endpoint import Endpoint
from tapbench.errors import TapbenchError
from tapbench.output.warning import warn
from tapbench.proxy.listen import is_loopback, listen, run, serve_until, stop_signal, url_of
from tapbench.store.database import awaits_migration, connect
from tapbench.web.access import TOKEN_VARIABLE, Access, access_for

_START_TIMEOUT_S = 10
_MIGRATION_POLL_S = 0.5


@dataclass(frozen=True, slots=True)
class UiAddress:
    host: str
    port: int


@dataclass(frozen=True, slots=True)
class UiSettings:
    database: Path
    config: Path | None
    address: UiAddress
    access: Access
    proxy_url: str | None = None
    upstreams: Mapping[str, str] = field(default_factory=dict)


def serve_ui(database: Path, config: Config, address: UiAddress) -> None:
    with stop_signal() as stop, listen(address.host, address.port, "--ui-port") as listener:
        access = access_for(address.host, exposed=not is_loopback(listener))
        connect(database, create=True).close()
        print(f"Browse    {_url_and_token(listener, access)}\nDatabase  {database}", flush=True)
        run(_serve(UiSettings(database, config.path, address, access), config, listener, stop))


@contextlib.contextmanager
def ui_child(
    database: Path,
    config: Config,
    address: UiAddress,
    proxy_url: str,
    stop: threading.Event,
    *,
    wait: bool = True,
    upstreams: Mapping[str, Endpoint] | None = None,
) -> Iterator[str]:
    """Start the UI, and yield the address to browse. A busy port is found here, before anything is printed.

    It ends as soon as `stop` is set. An agent that it runs would otherwise be blamed for the proxy's closing.
    Without `wait`, the address starts to work a moment later.
    """
    with listen(address.host, address.port, "--ui-port") as listener:
        access = access_for(address.host, exposed=not is_loopback(listener))
        url_and_token, bound = _url_and_token(listener, access), UiAddress(*listener.getsockname()[:2])
        reached_at = urlsplit(url_of(listener)).hostname
    urls = {name: endpoint.root for name, endpoint in (upstreams or {}).items()}
    child = Child("UI", __name__, UiSettings(database, config.path, bound, access, proxy_url, urls))

    def end_early() -> None:
        stop.wait()
        child.stop()

    threading.Thread(target=end_early, daemon=True).start()
    try:
        if wait:
            _wait_until_listening(reached_at, bound.port)
        yield url_and_token
    finally:
        child.stop()


def _wait_until_listening(host: str | None, port: int) -> None:
    """Wait until the address works, so that it can be printed. The child listens before it loads Datasette."""
    deadline = time.monotonic() + _START_TIMEOUT_S
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((host, port), _START_TIMEOUT_S):
            return
        time.sleep(0.02)


def _url_and_token(listener: socket.socket, access: Access) -> str:
    """Return the lines that say how to reach the UI. The user's own token is left out, since it outlives the log."""
    url = f"{url_of(listener)}/"
    if access.token is None:
        return url
    return f"{url}\nToken     {f'the one in ${TOKEN_VARIABLE}' if access.chosen else access.token}"


async def _serve(settings: UiSettings, config: Config, listener: socket.socket, stop: threading.Event) -> None:
    # Datasette is large, and the relay's process must not load it.
    from tapbench.web.app import create_app
    from tapbench.web.visit import Site

    site = Site(settings.database, config, settings.proxy_url, settings.access, settings.upstreams)
    try:
        await serve_until(await create_app(site), listener, stop)
    finally:
        site.jobs.stop_all()


def _main() -> None:
    parent, stop = connect_to_parent(FromParent[UiSettings], runs_agents=True)
    settings = parent.settings
    try:
        with listen(settings.address.host, settings.address.port, "--ui-port") as listener:
            while awaits_migration(settings.database):  # the recorder runs it, and says how far it is
                if stop.wait(_MIGRATION_POLL_S):
                    return
            run(_serve(settings, load_config(settings.config) if settings.config else Config(), listener, stop))
    except TapbenchError as error:
        warn(str(error))
        raise SystemExit(1) from None


if __name__ == "__main__":
    _main()
