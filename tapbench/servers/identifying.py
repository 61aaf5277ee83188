"""Finds out what runs at an address, and how large its context is. Every command that needs either asks here."""

import dataclasses

from tapbench.servers import UNKNOWN, known_servers
from tapbench.servers.asking import Asker, NotReady, ProbeAnswer, entry_for, listed_models
from tapbench.servers.base import Running, Server, Snapshot
from tapbench.wire.shapes import Object, first_count

_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window")


class _AskedOnce:
    """An asker that remembers its GETs, since several servers are known by the same route."""

    def __init__(self, asker: Asker) -> None:
        self._asker = asker
        self._answers: dict[str, ProbeAnswer] = {}

    @property
    def prefix(self) -> str:
        return self._asker.prefix

    def under(self, prefix: str) -> Asker:
        return _AskedOnce(self._asker.under(prefix))

    async def ask(self, path: str, body: Object | None = None) -> ProbeAnswer:
        if body is not None:
            return await self._asker.ask(path, body)
        if path not in self._answers:
            self._answers[path] = await self._asker.ask(path)
        if self._answers[path].status in (None, 503):
            raise NotReady(self._answers[path].status)
        return self._answers[path]


async def find_server(
    asker: Asker, model: str | None, *, likely: Server | None = None, before: Running | None = None
) -> Running:
    """Ask what runs at an address. Raise NoAnswer if it hangs, which is a NotReady if it is absent or starting.

    A server that no file knows is returned as `UNKNOWN`. The server of `before`, an earlier answer for the same address
    and model, is asked about first, and then `likely`.
    """
    once, last = _AskedOnce(asker), before.server if before else None
    servers = sorted(
        known_servers().values(),
        key=lambda each: (not each.claims_address(asker), each is not last, each is not likely),
    )
    for server in servers:
        if found := await server.describe(once, model, before if server is last else None):
            return dataclasses.replace(found, asker=asker)
    entry = entry_for(model, await listed_models(once))
    context = first_count(*map(entry.get, _CONTEXT_FIELDS)) or None
    return Running(UNKNOWN, asker, model, Snapshot(context=context), "/v1/models", settled=True)
