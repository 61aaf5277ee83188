"""Decides when the recorder probes a server, and which exchanges an answer applies to.

A server is asked how it runs once for each batch of ended exchanges, so a restart is noticed at once. One that does not
answer, or has nothing to tell, is skipped for a while. `prompt_probes` decides when a request is rendered.

The answer comes after the exchange, and the server may have been restarted in between. So it applies to an exchange
only if the same snapshot was seen before the exchange ended, or if the recorder was watching then and asked soon after.
"""

import asyncio
import contextlib
import dataclasses
import re
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from tapbench.endpoint import Endpoint
from tapbench.output.warning import warn
from tapbench.record.ingest import Parsed
from tapbench.record.judging import fingerprint_of, observation
from tapbench.record.keys import Keys
from tapbench.record.probes import Address
from tapbench.record.prompt_pairs import PromptPairs
from tapbench.record.prompt_probes import RETRY_AFTER_S, PromptProbes, remember
from tapbench.servers import server_named
from tapbench.servers.asking import NoAnswer, NotReady
from tapbench.servers.base import Running, Snapshot
from tapbench.servers.identifying import find_server
from tapbench.store.snapshots import Probed
from tapbench.transport import Transport
from tapbench.wire.exchange import header
from tapbench.wire.from_pages import was_refused_from_page
from tapbench.wire.model import Request

_UrlAndModel: TypeAlias = tuple[str, str | None]

_MAX_AGE_S = 30
_MAX_AGE_AFTER_CHANGE_S = 2
_LONG_DELAY_S = 1
_SETTLED_S = 600
_BATCH_TIMEOUT_S = 10


@dataclass(frozen=True, slots=True)
class _Sighting:
    """A server's latest description, when its snapshot was first seen, and whether that replaced another."""

    running: Running
    first_seen: float
    replaced: bool


@dataclass(frozen=True, slots=True)
class _Visit:
    """A recent request, which may have made its server load a model in another way."""

    url: str
    request: Request | None
    """Without its messages and tools."""
    ended_at: float | None


class Prober:
    def __init__(self, keys: Keys, watching_since: float) -> None:
        self._keys = keys
        self._since = watching_since
        self._loop = asyncio.Runner()
        self._transport = Transport()
        self._sightings: dict[Hashable, _Sighting] = {}
        self._prompts: dict[Hashable, PromptProbes] = {}
        self._pairs = PromptPairs()
        self._visits: dict[Hashable, _Visit] = {}
        self._retry_at: dict[Hashable, float] = {}
        self._warned_urls: set[str] = set()

    def close(self) -> None:
        self._loop.run(self._transport.aclose())
        self._loop.close()

    @contextlib.contextmanager
    def noticing_delay(self) -> Iterator[None]:
        """Wrap a short wait. If it is long (a locked database, a suspended machine), a restart may have been missed."""
        started = time.time()
        try:
            yield
        finally:
            if time.time() - started > _LONG_DELAY_S:
                self._since = time.time()

    def note_traffic(self, batch: Sequence[Parsed]) -> None:
        """Keep track of the requests that have begun or ended, whether or not they may be probed."""
        for parsed in batch:
            if parsed.sent.method == "POST":
                request = parsed.request and dataclasses.replace(parsed.request, messages=(), tools=(), as_sent={})
                ended_at = _ended_at(parsed) if parsed.received else None
                remember(self._visits, parsed.sent.uid, _Visit(parsed.sent.upstream_url, request, ended_at))

    def probe(self, batch: Sequence[Parsed]) -> dict[str, Probed]:
        """Probe the servers of these ended exchanges, and return the results by uid."""
        servers: dict[_UrlAndModel, list[Parsed]] = defaultdict(list)
        for parsed in batch:
            # 401, 403 and 503 come from a server that would give a probe the same.
            if parsed.request and parsed.received and parsed.received.status not in (None, 401, 403, 503):
                if was_refused_from_page(parsed.sent.headers, parsed.received):
                    continue  # a probe would send it again, without its Origin
                server = (parsed.sent.upstream_url, parsed.request.model)
                if server[0] and (server in self._sightings or self._is_recent(parsed, _MAX_AGE_S)):
                    servers[server].append(parsed)
        found: dict[str, Probed] = {}

        async def probe_all() -> None:
            # Whatever error a server causes, the exchange is stored, and judged without probes.
            tries = (self._probe(*each, found) for each in servers.items())
            for (url, _), error in zip(servers, await asyncio.gather(*tries, return_exceptions=True), strict=True):
                if error and url not in self._warned_urls:
                    self._warned_urls.add(url)
                    warn(f"probing {url} failed ({type(error).__name__}), so some findings may be inferred or missing.")

        if servers:
            self._loop.run(probe_all())
        return found

    async def _probe(self, server: _UrlAndModel, batch: list[Parsed], found: dict[str, Probed]) -> None:
        running = await self._find(server, batch[-1])
        if running is None:
            return
        before = self._sightings.get(server)
        if before and before.running.snapshot == running.snapshot:
            sighting = dataclasses.replace(before, running=running)
        else:
            sighting = _Sighting(running, time.time(), before is not None)
        remember(self._sightings, server, sighting)
        if running.snapshot == Snapshot():
            return
        remember(self._prompts, server[0], prompts := self._prompts.get(server[0]) or PromptProbes())
        deadline = time.monotonic() + _BATCH_TIMEOUT_S
        for parsed in [parsed for parsed in batch if self._probe_applies_to(sighting, parsed)]:
            assert parsed.request
            safe = self._as_loaded_for(parsed, running)
            probed = await prompts.probe(safe, parsed.request, parsed.reply, deadline - time.monotonic())
            found[parsed.sent.uid] = probed
            if comparison := await self._pairs.compare(safe, parsed, probed, deadline - time.monotonic()):
                found[parsed.sent.uid] = dataclasses.replace(probed, comparison=comparison)

    async def _find(self, server: _UrlAndModel, latest: Parsed) -> Running | None:
        url, model = server
        assert latest.received
        seen = observation(url, latest.request, latest.received, latest.reply, None)
        if seen.server.hosted:
            return None
        key, sighting = await self._keys.headers_for(latest.sent), self._sightings.get(server)
        # Another key, or another program on the same port, is worth a new try.
        attempt = (server, key, header(latest.received.headers, "server"), seen.server_name)
        if time.monotonic() < self._retry_at.get(attempt, 0):
            return sighting.running if sighting and sighting.running.settled else None
        named = seen.gateway.name if seen.gateway else seen.server_name
        address, likely = Address(self._transport, Endpoint.parse(url), key), server_named(named)
        try:
            running = await find_server(address, model, likely=likely, before=sighting.running if sighting else None)
        except NotReady:
            return None
        except NoAnswer:
            # One that answered a moment ago is more likely restarting than gone, so it gets a second try.
            second_try = sighting and attempt not in self._retry_at
            remember(self._retry_at, attempt, time.monotonic() + (0 if second_try else RETRY_AFTER_S))
            return None
        self._retry_at.pop(attempt, None)
        if running.settled:
            was_known = sighting and not sighting.running.settled
            remember(self._retry_at, attempt, time.monotonic() + (0 if was_known else _SETTLED_S))
        return running

    def _as_loaded_for(self, parsed: Parsed, running: Running) -> Running:
        """Forbid rendering if another request may be loading a model, or has loaded this one with other options."""
        assert parsed.request
        load_key = running.server.load_key
        if (key := load_key(parsed.request)) is None:
            return running
        ended_at = _ended_at(parsed)
        for visit in self._visits.values():
            if visit.url != parsed.sent.upstream_url or (visit.ended_at or ended_at) < ended_at:
                continue
            other = load_key(visit.request) if visit.request else None
            if other != key and (not other or other[0] == key[0]):  # The context that it gives may be the other's.
                return dataclasses.replace(
                    running, ready=False, snapshot=dataclasses.replace(running.snapshot, context=None)
                )
            if other != key and visit.ended_at is None:
                return dataclasses.replace(running, ready=False)
        return running

    def _probe_applies_to(self, sighting: _Sighting, parsed: Parsed) -> bool:
        assert parsed.received
        server, build = sighting.running.server, sighting.running.snapshot.build or ""
        is_fingerprint = server.fingerprint and re.match(server.fingerprint, build)
        if is_fingerprint and fingerprint_of(parsed.received) not in (None, build):
            return False
        seen_before = sighting.first_seen <= _ended_at(parsed)
        return seen_before or self._is_recent(parsed, _MAX_AGE_AFTER_CHANGE_S if sighting.replaced else _MAX_AGE_S)

    def _is_recent(self, parsed: Parsed, seconds: float) -> bool:
        return _ended_at(parsed) >= max(self._since, time.time() - seconds)


def _ended_at(parsed: Parsed) -> float:
    """Return when the exchange ended, rounded up since `started_at` is cut to the millisecond."""
    assert parsed.received
    return datetime.fromisoformat(parsed.sent.started_at).timestamp() + ((parsed.received.latency_ms or 0) + 1) / 1000
