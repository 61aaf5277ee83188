"""Datasette on the UI port: in this process for `tapbench ui`, and in a child for `serve`, away from the traffic."""

import contextlib
import dataclasses
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tapbench.child import Child, meet_parent
from tapbench.config import Config, load_config
from tapbench.errors import TapbenchError
from tapbench.output.warning import warn
from tapbench.serve.listen import is_loopback, listen, run, serve_until, stop_signal, url_of
from tapbench.store.database import connect
from tapbench.web.access import TOKEN_VARIABLE, Access, access_for

_START_S = 10


@dataclass(frozen=True, slots=True)
class UiAddress:
    host: str
    port: int


def serve_ui(database: Path, config: Config, address: UiAddress) -> None:
    with stop_signal() as stop, listen(address.host, address.port, "--ui-port") as listener:
        access = access_for(address.host, exposed=not is_loopback(listener))
        connect(database, create=True).close()
        print(f"Browse    {_directions(listener, access)}\nDatabase  {database}", flush=True)
        run(_serve(database, config, None, access, listener, stop))


@contextlib.contextmanager
def ui_child(
    database: Path, config: Config, address: UiAddress, proxy_url: str, stop: threading.Event
) -> Iterator[str]:
    """Start the UI, and give the address to browse. A busy port is found here, before anything is printed.

    It ends as soon as `stop` is set. An agent that it runs would otherwise be blamed for the proxy's closing.
    """
    with listen(address.host, address.port, "--ui-port") as listener:
        access = access_for(address.host, exposed=not is_loopback(listener))
        directions, (host, port) = _directions(listener, access), listener.getsockname()[:2]
        reached_at = urlsplit(url_of(listener)).hostname
    settings = {"database": str(database), "config": config.path and str(config.path), "proxy_url": proxy_url}
    child = Child("UI", __name__, settings | {"host": host, "port": port, "access": dataclasses.asdict(access)})

    def end_early() -> None:
        stop.wait()
        child.stop()

    threading.Thread(target=end_early, daemon=True).start()
    try:
        _wait_until_listening(reached_at, port)
        yield directions
    finally:
        child.stop()


def _wait_until_listening(host: str | None, port: int) -> None:
    """So that the address works once it is printed. The child listens before it loads Datasette."""
    deadline = time.monotonic() + _START_S
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((host, port), _START_S):
            return
        time.sleep(0.02)


def _directions(listener: socket.socket, access: Access) -> str:
    """A token that the user chose is not printed, since it outlives this process and its log."""
    url = f"{url_of(listener)}/"
    if access.token is None:
        return url
    return f"{url}\nToken     {f'the one in ${TOKEN_VARIABLE}' if access.chosen else access.token}"


async def _serve(
    database: Path,
    config: Config,
    proxy_url: str | None,
    access: Access,
    listener: socket.socket,
    stop: threading.Event,
) -> None:
    # Datasette is large, and the relay's process must not load it.
    from tapbench.web.app import create_app
    from tapbench.web.visit import Site

    site = Site(database, config, proxy_url, access)
    try:
        await serve_until(await create_app(site), listener, stop)
    finally:
        site.jobs.stop_all()


def _main() -> int:
    settings, stop = meet_parent(runs_agents=True)
    access = Access(**settings["access"] | {"hosts": tuple(settings["access"]["hosts"])})
    try:
        with listen(settings["host"], settings["port"], "--ui-port") as listener:
            config = load_config(Path(settings["config"])) if settings["config"] else Config()
            run(_serve(Path(settings["database"]), config, settings["proxy_url"], access, listener, stop))
    except TapbenchError as error:
        warn(str(error))
        return 1
    return 0


if __name__ == "__main__":
    raise SystemExit(_main())
