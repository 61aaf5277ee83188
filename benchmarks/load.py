"""tapbench under heavy, long, wide and slow traffic."""

import asyncio
import contextlib
import random
import resource
import time
from collections.abc import AsyncIterator, Iterator, Sequence

from benchmarks import rig
from benchmarks.rig import Figure, Tapbench
from benchmarks.traffic import Answer, Invalid, Server, events, percentile
from tapbench.store import bodies
from tapbench.store.database import opened

_CLIENTS = 32
_BACKLOG = 1000
_SUSTAINED_S = 60
_MEMORY_MARKS = (10_000, 50_000, 100_000)
_MEMORY_LIMIT_S = 900
_OPEN_STREAMS = 500


@contextlib.asynccontextmanager
async def _saturated(proxy: Tapbench) -> AsyncIterator[None]:
    """Keep the recorder busy. The relay is quicker, so clients wait while `_BACKLOG` turns are unstored."""
    ending = False

    async def feed() -> None:
        async with contextlib.AsyncExitStack() as stack:
            connections = [await stack.enter_async_context(proxy.connection()) for _ in range(_CLIENTS)]
            while not ending:
                for _ in range((_BACKLOG - proxy.answered + proxy.stored()) // _CLIENTS):
                    await asyncio.gather(*(connection.ask("turn") for connection in connections))
                await asyncio.sleep(0.05)

    async with asyncio.TaskGroup() as group:
        group.create_task(feed())
        yield
        ending = True


async def _warm(proxy: Tapbench) -> None:
    await proxy.waits_ms("turn", 20)
    await proxy.caught_up()


def sustained(direct: Server) -> Iterator[Figure]:
    async def stored_a_second() -> float:
        await _warm(proxy)
        async with _saturated(proxy):
            start, before = time.perf_counter(), proxy.stored()
            await asyncio.sleep(_SUSTAINED_S)
            return (proxy.stored() - before) / (time.perf_counter() - start)

    with rig.tapbench(direct) as proxy:
        rate = asyncio.run(stored_a_second())
    yield Figure(f"turns stored a second, over {_SUSTAINED_S} s", f"{rate:,.0f}", "at least 300", rate >= 300)


def queryable(direct: Server) -> Iterator[Figure]:
    async def delay_ms() -> float:
        await asyncio.sleep(random.uniform(0.05, 0.15))  # out of step with the recorder's own polling
        answer = await proxy.ask("turn")
        await proxy.caught_up()
        return (time.perf_counter() - answer.ended_at) * 1000

    async def delays_ms() -> list[float]:
        await _warm(proxy)
        return [await delay_ms() for _ in range(50)]

    with rig.tapbench(direct) as proxy:
        delays = asyncio.run(delays_ms())
    value = f"median {percentile(delays, 0.5):.0f} ms, worst {max(delays):.0f} ms"
    yield Figure(f"from a reply's end to its row, {len(delays)} tries", value, "at most 1 s", max(delays) <= 1000)


def memory(direct: Server) -> Iterator[Figure]:
    async def samples_mb() -> list[list[float]]:
        """Those taken on the way to each mark."""
        await _warm(proxy)
        deadline, stages = time.monotonic() + _MEMORY_LIMIT_S, list[list[float]]()
        async with _saturated(proxy):
            for mark in _MEMORY_MARKS:
                stages.append([proxy.memory_mb()])
                while proxy.stored() < mark and time.monotonic() < deadline:
                    await asyncio.sleep(0.25)
                    stages[-1].append(proxy.memory_mb())
        return stages

    with rig.tapbench(direct) as proxy:
        stages = asyncio.run(samples_mb())
    if proxy.answered < _MEMORY_MARKS[-1]:
        raise Invalid(f"only {proxy.answered:,} exchanges were stored in {_MEMORY_LIMIT_S} s")
    peak, levels = max(map(max, stages)), [percentile(stage[-10:], 0.5) for stage in stages]
    yield Figure("memory of relay and recorder, highest", f"{peak:.0f} MB", "under 150 MB", peak < 150)
    marks, value = " / ".join(f"{mark:,}" for mark in _MEMORY_MARKS), " / ".join(f"{mb:.1f}" for mb in levels)
    yield Figure(f"memory after {marks} exchanges", f"{value} MB", "no growth (2%)", levels[-1] <= levels[0] * 1.02)


def _exact(proxy: Tapbench, mode: str, answers: Sequence[Answer]) -> int:
    """How many reached both the client and the database byte for byte."""
    with opened(proxy.database) as db:
        stored = {bodies.load_received(db, exchange_id).body for exchange_id in range(1, proxy.stored() + 1)}
    return sum(answer.body == b"".join(events(mode, answer.serial)) and answer.body in stored for answer in answers)


def open_streams(direct: Server) -> Iterator[Figure]:
    async def all_at_once() -> tuple[list[Answer], float]:
        asking = asyncio.gather(*(proxy.ask("held") for _ in range(_OPEN_STREAMS)))
        await asyncio.sleep(8)
        memory_mb, answers = proxy.memory_mb(), await asking
        await proxy.caught_up()
        return answers, memory_mb

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with rig.tapbench(direct) as proxy:
        answers, memory_mb = asyncio.run(all_at_once())
        exact = _exact(proxy, "held", answers)
    if max(answer.began_at for answer in answers) > min(answer.ended_at for answer in answers):
        raise Invalid("the streams were never all open at once")
    name = f"{_OPEN_STREAMS} open streams"
    yield Figure(f"{name}, relayed and stored exactly", str(exact), "all", exact == _OPEN_STREAMS)
    yield Figure(f"{name}, memory", f"{memory_mb:.0f} MB")


def slow_client(direct: Server) -> Iterator[Figure]:
    """One client asks for a long reply and reads none of it, while another sends turns."""

    async def turn_ms() -> float:
        return percentile(await proxy.waits_ms("turn", 200, pause_s=0.01), 0.5)

    async def stall() -> tuple[float, float, float, Answer]:
        await _warm(proxy)
        alone, before_mb, wake = await turn_ms(), proxy.memory_mb(), asyncio.Event()
        async with proxy.connection() as connection:
            stalled = asyncio.create_task(connection.ask("flood", read_when=wake))
            await asyncio.sleep(1)
            beside, grown_mb = await turn_ms(), proxy.memory_mb() - before_mb
            wake.set()
            answer = await stalled
        await proxy.caught_up()
        return alone, beside, grown_mb, answer

    with rig.tapbench(direct) as proxy:
        alone, beside, grown_mb, answer = asyncio.run(stall())
        exact = _exact(proxy, "flood", [answer])
    value = f"{alone:.2f} / {beside:.2f} ms"
    yield Figure("a turn's p50, alone / beside a stalled client", value, "no slower (20%)", beside <= alone * 1.2)
    name = f"the stalled {len(answer.body) / 1e6:.0f} MB reply"
    yield Figure(f"{name}, relayed and stored exactly", "yes" if exact else "no", "yes", bool(exact))
    yield Figure(f"{name}, memory meanwhile", f"{grown_mb:+.0f} MB")
