"""Decides when the recorder probes a server, caches the answers, and matches them to exchanges.

/props is asked once for each batch of ended exchanges, so a restarted server is noticed at once. Counts are kept for as
long as /props stays the same. A server that is not llama-server, or does not answer, is skipped for a while.

The answer comes after the exchange, and the server may have been restarted in between. So it applies to an exchange
only if the same snapshot was seen before the exchange ended, or if the recorder was watching then and asked soon after.
"""

import asyncio
import contextlib
import dataclasses
import hashlib
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from datetime import datetime
from typing import Any, TypeAlias, TypeVar

from tapbench.diagnose.observation import system_text
from tapbench.endpoint import Endpoint
from tapbench.output.warning import warn
from tapbench.record import probes
from tapbench.record.ingest import Parsed
from tapbench.record.judging import fingerprint_of
from tapbench.record.keys import Keys
from tapbench.record.probes import Address, Llama, Silent
from tapbench.store.snapshots import Probed, Snapshot
from tapbench.transport import Transport
from tapbench.wire.exchange import header
from tapbench.wire.model import Reply, Tool

_T = TypeVar("_T")
_UrlAndModel: TypeAlias = tuple[str, str | None]

_MAX_AGE_S = 30
_MAX_AGE_AFTER_CHANGE_S = 2
_LONG_DELAY_S = 1
_RETRY_AFTER_S = 60
_COUNT_TIMEOUT_S = 3
_CACHE_SIZE = 1024
_LONGEST_COUNTED = 2**21


class Prober:
    def __init__(self, keys: Keys, watching_since: float) -> None:
        self._keys = keys
        self._since = watching_since
        self._loop = asyncio.Runner()
        self._transport = Transport()
        self._snapshots: dict[Hashable, tuple[Snapshot, float, bool]] = {}
        """Each server's latest snapshot, when that was first seen, and whether it replaced another."""
        self._counts: dict[Hashable, Any] = {}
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

    def probe(self, batch: Sequence[Parsed]) -> dict[str, Probed]:
        """Probe the servers of these ended exchanges, and return the results by uid."""
        servers: dict[_UrlAndModel, list[Parsed]] = defaultdict(list)
        for parsed in batch:
            # 401, 403 and 503 come from a server that would give a probe the same.
            if parsed.request and parsed.received and parsed.received.status not in (None, 401, 403, 503):
                server = (parsed.sent.upstream_url, parsed.request.model)
                if server[0] and (server in self._snapshots or self._is_recent(parsed, _MAX_AGE_S)):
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
        llama = await self._find(server, batch[-1])
        if llama is None:
            return
        before = self._snapshots.get(server)
        if before is None or before[0] != llama.snapshot:
            _remember(self._snapshots, server, (llama.snapshot, time.time(), before is not None))
        deadline = time.monotonic() + _COUNT_TIMEOUT_S
        for parsed in [parsed for parsed in batch if self._probe_applies_to(server, parsed)]:
            found[parsed.sent.uid] = await self._count(llama, parsed, deadline)

    async def _find(self, server: _UrlAndModel, latest: Parsed) -> Llama | None:
        url, model = server
        assert latest.received
        key = await self._keys.headers_for(latest.sent)
        # Another key, or another program on the same port, is worth a new try.
        attempt = (url, key, header(latest.received.headers, "server"))
        if self._failed_recently(attempt):
            return None
        try:
            found = await probes.find(Address(self._transport, Endpoint.parse(url), key), model)
        except Silent:
            found = False
        if isinstance(found, Llama):
            self._retry_at.pop(attempt, None)
            return found
        if not found:
            # One that was a llama-server a moment ago is more likely restarting than gone, so it gets a second try.
            second_try = server in self._snapshots and attempt not in self._retry_at
            _remember(self._retry_at, attempt, time.monotonic() + (0 if second_try else _RETRY_AFTER_S))
        return None

    def _failed_recently(self, key: Hashable) -> bool:
        return time.monotonic() < self._retry_at.get(key, 0)

    def _probe_applies_to(self, server: _UrlAndModel, parsed: Parsed) -> bool:
        assert parsed.received
        snapshot, first_seen, replaced = self._snapshots[server]
        build = fingerprint_of(parsed.received)
        if build and snapshot.build and build != snapshot.build:
            return False
        seen_before = first_seen <= _ended_at(parsed)
        return seen_before or self._is_recent(parsed, _MAX_AGE_AFTER_CHANGE_S if replaced else _MAX_AGE_S)

    def _is_recent(self, parsed: Parsed, seconds: float) -> bool:
        return _ended_at(parsed) >= max(self._since, time.time() - seconds)

    async def _count(self, llama: Llama, parsed: Parsed, deadline: float) -> Probed:
        request, reply = parsed.request, parsed.reply
        assert request
        probed, system = Probed(llama.snapshot), system_text(request)
        if tools := request.tools:
            probed = await self._cached(llama, repr(tools), lambda: _with_tools(llama, tools), deadline) or probed
        if system:
            tokens = await self._cached(llama, f"system {system}", lambda: llama.count(system), deadline)
            probed = dataclasses.replace(probed, system_tokens=tokens)
        if reply and _is_short_of_context(reply, llama.snapshot.context):
            trained = await self._cached(llama, "training context", llama.training_context, deadline)
            probed = dataclasses.replace(probed, training_context=trained)
        return probed

    async def _cached(
        self, llama: Llama, question: str, ask: Callable[[], Awaitable[_T | None]], deadline: float
    ) -> _T | None:
        server = (llama.address.endpoint, llama.identity)
        key = (server, hashlib.sha256(question.encode()).digest())
        answer: _T | None = self._counts.get(key)
        failed = self._failed_recently(server) or self._failed_recently(key)
        if answer is not None or failed or llama.asleep or len(question) > _LONGEST_COUNTED:
            return answer
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                answer = await ask()
        except (Silent, TimeoutError):
            _remember(self._retry_at, server, time.monotonic() + _RETRY_AFTER_S)
        if answer is None:
            _remember(self._retry_at, key, time.monotonic() + _RETRY_AFTER_S)
        else:
            _remember(self._counts, key, answer)
        return answer


async def _with_tools(llama: Llama, tools: Sequence[Tool]) -> Probed | None:
    probed = Probed(llama.snapshot, *await llama.tools(tools))
    return None if probed.same_prompt_without_tools is None else probed


def _is_short_of_context(reply: Reply, context: int | None) -> bool:
    """Check whether the context ran out or was over half full. Only then can a larger -c matter."""
    if reply.error:
        return "context" in reply.error.message.lower()
    used = (reply.usage.prompt_tokens or 0) + (reply.usage.completion_tokens or 0)
    return context is not None and used > context / 2


def _ended_at(parsed: Parsed) -> float:
    """Return when the exchange ended, rounded up since `started_at` is cut to the millisecond."""
    assert parsed.received
    return datetime.fromisoformat(parsed.sent.started_at).timestamp() + ((parsed.received.latency_ms or 0) + 1) / 1000


def _remember(memory: dict[Hashable, _T], key: Hashable, value: _T) -> None:
    memory[key] = value
    if len(memory) > _CACHE_SIZE:
        del memory[next(iter(memory))]
