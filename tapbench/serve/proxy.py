"""`tapbench serve`: the relay in this process, with the recorder and the UI as its children."""

import contextlib
import gc
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tapbench.certificates import check_certificates
from tapbench.config import Config, keys_of
from tapbench.diagnose.known_codes import muted
from tapbench.endpoint import DEFAULT_UPSTREAMS, Endpoint
from tapbench.errors import UsageError
from tapbench.output.warning import warn
from tapbench.proxy.listen import is_loopback, listen, run, serve_until, stop_signal, url_of
from tapbench.proxy.relay import Relay
from tapbench.record.journal import Journal
from tapbench.record.process import journal_upkeep, recording
from tapbench.serve.ui import UiAddress, ui_child
from tapbench.store.database import awaits_migration
from tapbench.transport import Transport


@dataclass(frozen=True, slots=True)
class ProxySettings:
    upstreams: Mapping[str, Endpoint]
    host: str = "127.0.0.1"
    port: int = 0
    max_body: int | None = None
    record_all: bool = False
    probe: bool = True
    falls_back: bool = False
    """No upstream was named, and a request goes to the first default one that listens."""


def upstreams_from(texts: Sequence[str], config: Config) -> dict[str, Endpoint]:
    return {target.name: target.endpoint for target in config.targets_for(texts or DEFAULT_UPSTREAMS)}


def serve(database: Path, config: Config, settings: ProxySettings, ui: UiAddress | None) -> None:
    check_certificates(endpoint.root for endpoint in settings.upstreams.values())
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(stop_signal())
        listener = stack.enter_context(listen(settings.host, settings.port, "--port"))
        url = url_of(listener)
        own = _addresses_of(listener) | ({f"{ui.host}:{ui.port}"} if ui else set())
        if settings.falls_back and (others := {k: v for k, v in settings.upstreams.items() if v.authority not in own}):
            settings = replace(settings, upstreams=others)
        refuse_loop(listener, settings.upstreams)
        journal = stack.enter_context(
            recording(database, probe=settings.probe, module="tapbench.serve.announce", mute=muted(config))
        )
        journal.keys.update(keys_of(config.targets.values()))
        browse = (
            stack.enter_context(ui_child(database, config, ui, url, stop, upstreams=settings.upstreams)) if ui else None
        )
        look_around = None
        if settings.falls_back and settings.probe:
            from tapbench.serve.no_upstream import Lookout  # slow to import

            look_around = Lookout(own).look
        print(_banner(url, settings, browse, database), flush=True)
        if awaits_migration(database):
            warn("traffic flows already. It is stored, and the UI answers, once the database is upgraded.")
        if not is_loopback(listener):
            warn(f"listening on {settings.host}: anyone who can reach this port can use the upstream.")
        if look_around:
            look_around()
        run_relay(settings, journal, listener, stop, look_around)


def run_relay(
    settings: ProxySettings,
    journal: Journal,
    listener: socket.socket,
    stop: threading.Event,
    on_unreachable: Callable[[], None] | None = None,
) -> None:
    """Relay until `stop` is set, in a process that does nothing else."""
    # The collector stops all traffic while it runs, so it runs seldom, and skips what was loaded at the start.
    gc.freeze()
    gc.set_threshold(20_000)
    run(relay(settings, journal, listener, stop, on_unreachable))


async def relay(
    settings: ProxySettings,
    journal: Journal,
    listener: socket.socket,
    stop: threading.Event,
    on_unreachable: Callable[[], None] | None = None,
) -> None:
    async with Transport() as transport:
        with journal_upkeep(journal):
            app = Relay(
                settings.upstreams,
                journal,
                transport,
                settings.max_body,
                settings.record_all,
                settings.falls_back,
                on_unreachable,
                settings.host,
            )
            await serve_until(app, listener, stop)


def _addresses_of(listener: socket.socket) -> set[str]:
    host, port = listener.getsockname()[:2]
    return {url_of(listener).removeprefix("http://"), f"{host}:{port}", f"localhost:{port}"}


def refuse_loop(listener: socket.socket, upstreams: Mapping[str, Endpoint]) -> None:
    own = _addresses_of(listener)
    if looping := next((endpoint for endpoint in upstreams.values() if endpoint.authority in own), None):
        raise UsageError(f"the upstream {looping.root} is the proxy itself. Give the model server's address.")


def _banner(url: str, settings: ProxySettings, browse: str | None, database: Path) -> str:
    (_, first), *others = settings.upstreams.items()
    lines = [f"Base URL  {url}/v1  ->  {first.root}"]
    if settings.falls_back:
        lines[0] += "".join(f" (or {endpoint.root} while nothing listens there)" for _, endpoint in others)
    else:
        lines += [f"          {url}/u/{name}/v1  ->  {endpoint.root}" for name, endpoint in others]
    lines.append(f"          {url}/t/NAME/v1 labels an agent's traffic")
    if browse:
        lines.append(f"Browse    {browse}")
    return "\n".join((*lines, f"Database  {database}", ""))
