"""Finds the server, the model and the context that an agent is to use."""

import asyncio
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from tapbench.config import Target
from tapbench.discovery import FoundServer, look_at, model_servers, usual_addresses
from tapbench.errors import TapbenchError, UsageError
from tapbench.record.probes import Address
from tapbench.servers.asking import Asker, NoAnswer, ProbeAnswer, is_for_embedding
from tapbench.servers.identifying import find_server
from tapbench.transport import Transport
from tapbench.validation import suggestion
from tapbench.wire.shapes import Object

ANY_MODEL = "local"
"""The name to ask for where a server lists no model."""
_LOAD_TIMEOUT_S = 300
_MOST_LISTED = 40


class NoServer(TapbenchError):
    """Nothing answered where a model server was looked for."""


@dataclass(frozen=True, slots=True)
class Choice:
    upstream: Target
    model: str
    context: int | None
    notes: tuple[str, ...] = ()
    """What the user should know about it, in whole sentences."""


@dataclass(frozen=True, slots=True)
class _KeyOnDemand:
    """An asker that sends the key only after a refusal, since any program may listen on a usual port."""

    address: Address
    key: str | None

    @property
    def prefix(self) -> str:
        return self.address.prefix

    def under(self, prefix: str) -> Asker:
        return replace(self, address=self.address.under(prefix))

    async def ask(self, path: str, body: Object | None = None) -> ProbeAnswer:
        answer = await self.address.ask(path, body)
        if answer.status in (401, 403) and self.key and self.key.isascii() and self.key.isprintable():
            headers = [(b"authorization", f"Bearer {self.key.strip()}".encode())]
            return await replace(self.address, headers=headers).ask(path, body)
        return answer


def choose_model(
    upstream: Target | None,
    model: str | None,
    context: int | None,
    key: str | None,
    on_load: Callable[[str], None] | None = None,
) -> Choice:
    """Fill in whichever of the server, the model and the context is not given.

    With no `upstream`, this machine's usual ports are tried. Some servers know a model's context only once it is
    loaded. With `on_load`, which is told the model's name first, such a model is loaded.
    """
    return asyncio.run(find_model(upstream, model or (upstream.model if upstream else None), context, key, on_load))


async def find_model(
    upstream: Target | None,
    model: str | None,
    context: int | None,
    key: str | None,
    on_load: Callable[[str], None] | None,
) -> Choice:
    """Do as `choose_model` does, on a running event loop."""
    async with Transport() as transport:

        def asker(target: Target, **options: float) -> Asker:
            return _KeyOnDemand(Address(transport, target.endpoint, (), **options), key)

        if upstream:
            servers = [answer] if (answer := await look_at(upstream, asker(upstream))) else []
        else:
            servers = await model_servers(usual_addresses(), asker)
        if not servers:
            raise NoServer(_nothing_found(upstream))
        found, name = _pick(servers, model)
        if context is None:
            context = await _context_of(found, name, asker(found.upstream, timeout_s=_LOAD_TIMEOUT_S), on_load)
    return Choice(found.upstream, name, context, tuple(_notes(found, model, name, context)))


def _nothing_found(upstream: Target | None) -> str:
    if upstream:
        return f"no model server answers at {upstream.endpoint.root}. Start it, or wait until it has loaded its model."
    return (
        f"no model server was found. Looked at {', '.join(target.name for target in usual_addresses())}. "
        "Start one and let it load its model, or give its address with --upstream URL."
    )


def _pick(servers: Sequence[FoundServer], model: str | None) -> tuple[FoundServer, str]:
    if model is None:
        offers = [(each, name) for each in servers for name in each.models if not is_for_embedding(name)]
        if len(offers) > 1:
            raise UsageError(f"there are {len(offers)} models. Choose one:\n{_as_flags(offers, len(servers) > 1)}")
        return offers[0] if offers else (servers[0], ANY_MODEL)
    # Ollama adds :latest to a name, and an agent's own flag may put a provider before it.
    for wanted in (model, model.partition("/")[2]):
        offers = [(each, name) for each in servers for name in each.models if name in (wanted, f"{wanted}:latest")]
        if len({each.upstream for each, _ in offers}) > 1:
            raise UsageError(f"several servers have the model {model}. Choose one:\n{_as_flags(offers, True)}")
        if offers:
            return offers[0]
    if len(servers) > 1:
        offers = [(each, name) for each in servers for name in each.models]
        raise UsageError(f"no server lists the model {model}. Choose one:\n{_as_flags(offers, True)}")
    return servers[0], model


def _as_flags(offers: Sequence[tuple[FoundServer, str]], with_server: bool) -> str:
    lines = [
        f"  {f'--upstream {found.upstream.url} ' if with_server else ''}--model {shlex.quote(name)}"
        for found, name in offers[:_MOST_LISTED]
    ]
    return "\n".join(lines + [f"  and {len(offers) - _MOST_LISTED} more"] * (len(offers) > _MOST_LISTED))


async def _context_of(
    found: FoundServer, model: str, patient: Asker, on_load: Callable[[str], None] | None
) -> int | None:
    asker, server = found.running.asker, found.running.server
    try:
        running = await find_server(asker, model, likely=server)
        if not running.snapshot.context and on_load and model in found.models and server.loads_on_request:
            on_load(model)
            await server.load(patient, model)
            running = await find_server(asker, model, likely=server)
    except NoAnswer:
        return None
    return running.snapshot.context


def _notes(found: FoundServer, wanted: str | None, model: str, context: int | None) -> Iterator[str]:
    if wanted is None and model not in found.models:
        yield f"The server lists no model, so the agent asks for {model!r}. Name another with --model."
    elif len(found.models) > 1 and model not in found.models:  # it may be an alias
        yield f"The server does not list {model!r}.{suggestion(model, found.models[:_MOST_LISTED])}"
    if context is None:
        yield "The server does not say how large its context is. Give that with --context."
