"""Finds the model servers on this machine's usual ports. `serve`, `launch`, `doctor` and `status` all look here."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from tapbench.config import Config, Target
from tapbench.endpoint import DEFAULT_UPSTREAMS, Endpoint
from tapbench.record.probes import Address
from tapbench.servers import UNKNOWN, known_servers, server_named
from tapbench.servers.asking import Asker, NoAnswer, NotReady
from tapbench.servers.base import Running, Snapshot
from tapbench.servers.identifying import find_server
from tapbench.transport import Transport


@dataclass(frozen=True, slots=True)
class FoundServer:
    upstream: Target
    running: Running
    models: Sequence[str]


def usual_addresses() -> list[Target]:
    ports = sorted({port for server in known_servers().values() for port in server.usual_ports})
    return [Config().target(f"http://127.0.0.1:{port}") for port in ports]


async def look_at(target: Target, asker: Asker) -> FoundServer | None:
    """Ask what runs at an address. Return None if nothing listens there, or it is still starting."""
    try:
        running = await find_server(asker, None)
        return FoundServer(target, running, await running.models())
    except NotReady:
        return None
    except NoAnswer:  # it listens, and may be busy with another request
        return FoundServer(target, Running(UNKNOWN, asker, None, Snapshot()), ())


async def model_servers(candidates: Sequence[Target], asker_for: Callable[[Target], Asker]) -> list[FoundServer]:
    """Return the model servers among some addresses. Web applications use these ports too, and list no models."""
    answers = await asyncio.gather(*(look_at(target, asker_for(target)) for target in candidates))
    return [each for each in answers if each and (each.models or each.running.server is not UNKNOWN)]


def default_upstream(own_addresses: Collection[str] = ()) -> tuple[Target, str | None]:
    """Return the default upstream that listens. If none does, return the first, and words that say what else runs.

    `own_addresses`, each HOST:PORT, are tapbench's own, and are left alone.
    """
    return asyncio.run(_default_upstream(own_addresses))


async def _default_upstream(own: Collection[str]) -> tuple[Target, str | None]:
    defaults = [target for target in Config().targets_for(DEFAULT_UPSTREAMS) if target.name not in own]
    for target in defaults:
        if await _listens(target.endpoint):
            return target, None
    others = [target for target in usual_addresses() if target.name not in own and target not in defaults]
    async with Transport() as transport:
        found = await model_servers(others, lambda target: Address(transport, target.endpoint, ()))
    nothing = f"nothing listens on {' or '.join(target.name for target in defaults)}"
    if not found:
        return defaults[0], f"{nothing}, and no model server was found on the other usual ports."
    return defaults[0], f"{nothing}, but there is {', and '.join(map(_named, found))}."


async def _listens(endpoint: Endpoint) -> bool:
    host, _, port = endpoint.authority.rpartition(":")
    with contextlib.suppress(OSError):
        (await asyncio.open_connection(host, port))[1].close()
        return True
    return False


def _named(found: FoundServer) -> str:
    server = server_named(found.running.snapshot.gateway or found.running.server.name)
    return f"{'a model server' if server is UNKNOWN else server.title} at {found.upstream.url}"
