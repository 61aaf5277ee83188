"""Datasette on the UI port: in this process for `tapbench ui`, and in a child for `serve`, away from the traffic."""

import contextlib
import socket
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tapbench.child import Child, meet_parent, warn
from tapbench.config import Config, load_config
from tapbench.errors import TapbenchError
from tapbench.serve.listen import listen, run, serve_until, stop_signal, url_of
from tapbench.store.database import connect


@dataclass(frozen=True, slots=True)
class UiAddress:
    host: str
    port: int


def serve_ui(database: Path, config: Config, address: UiAddress) -> None:
    with stop_signal() as stop, listen(address.host, address.port, "--ui-port") as listener:
        connect(database, create=True).close()
        print(f"Browse    {url_of(listener)}/\nDatabase  {database}", flush=True)
        run(_serve(database, config, listener, None, stop))


@contextlib.contextmanager
def ui_child(database: Path, config: Config, address: UiAddress, proxy_url: str) -> Iterator[str]:
    """Start the UI, and give the address to browse. A busy port is found here, before anything is printed."""
    with listen(address.host, address.port, "--ui-port") as listener:
        url, port = url_of(listener), listener.getsockname()[1]
    settings = {"database": str(database), "config": config.path and str(config.path), "proxy_url": proxy_url}
    child = Child("UI", __name__, settings | {"host": address.host, "port": port})
    try:
        yield f"{url}/"
    finally:
        child.stop()


async def _serve(
    database: Path, config: Config, listener: socket.socket, proxy_url: str | None, stop: threading.Event
) -> None:
    from tapbench.web.app import create_app  # Datasette is large, and the relay's process must not load it

    await serve_until(await create_app(database), listener, stop)


def _main() -> int:
    settings, stop = meet_parent()
    try:
        with listen(settings["host"], settings["port"], "--ui-port") as listener:
            config = load_config(Path(settings["config"])) if settings["config"] else Config()
            run(_serve(Path(settings["database"]), config, listener, settings["proxy_url"], stop))
    except TapbenchError as error:
        warn(str(error))
        return 1
    return 0


if __name__ == "__main__":
    raise SystemExit(_main())
