"""What one very large body costs the proxy, and the chats beside it."""

import asyncio
import contextlib
import hashlib
import http.client
import random
import time
from collections.abc import Iterator

from benchmarks import rig
from benchmarks.rig import Figure, Tapbench
from benchmarks.traffic import Invalid, Server, percentile

_BLOCK = random.Random(0).randbytes(2**20)
_BLOCKS = 1024
_PAUSE_S = 0.01


def _push(proxy: Tapbench, *, chunked: bool) -> str:
    """Upload the blob, and return the hash that the server took of it."""
    headers = {} if chunked else {"Content-Length": str(_BLOCKS * len(_BLOCK))}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=120)) as connection:
        connection.request("PUT", "/blob", (_BLOCK for _ in range(_BLOCKS)), headers)
        return connection.getresponse().read().decode()


def upload(direct: Server) -> Iterator[Figure]:
    expected = hashlib.sha256()
    for _ in range(_BLOCKS):
        expected.update(_BLOCK)
    for framing in ("with a length", "chunked"):
        yield from _upload(direct, framing, expected.hexdigest())


def _upload(direct: Server, framing: str, sha256: str) -> Iterator[Figure]:
    async def beside_chats() -> tuple[str, float, float, list[float]]:
        await proxy.waits_ms("turn", 50)
        await proxy.caught_up()
        before_mb = peak_mb = proxy.memory_mb()
        began, waits = time.perf_counter(), list[float]()
        pushing = asyncio.create_task(asyncio.to_thread(_push, proxy, chunked=framing == "chunked"))
        while not pushing.done():
            waits += await proxy.waits_ms("turn", 2, _PAUSE_S)
            peak_mb = max(peak_mb, proxy.memory_mb())
        seconds = time.perf_counter() - began
        await proxy.waits_ms("turn", 5)
        await proxy.caught_up()
        return await pushing, seconds, max(peak_mb, proxy.memory_mb()) - before_mb, waits

    with rig.tapbench(direct) as proxy:  # on leaving, it checks that every chat was stored whole
        arrived, seconds, added_mb, waits = asyncio.run(beside_chats())
        kept = proxy.count(f"select count(*) from exchanges where request_sha256 = '{sha256}'")
    if (arrived, kept) != (sha256, 1):
        raise Invalid("the upload did not arrive whole, or its hash was not stored")
    name = f"a 1 GiB upload, {framing}"
    yield Figure(f"{name}: memory added to relay and recorder", f"{added_mb:.0f} MB", "under 50 MB", added_mb < 50)
    beside = f"p50 {percentile(waits, 0.5):.1f} ms, worst {max(waits):.0f} ms"
    yield Figure(f"{name}: {len(waits):,} turns in its {seconds:.1f} s, all stored", beside)
