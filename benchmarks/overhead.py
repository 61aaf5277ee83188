"""What each proxy adds to agent-sized traffic, beside a direct connection, in one run.

A shared machine's speed drifts from minute to minute, so each figure is taken in rounds, from the proxies by turns.
"""

import asyncio
import contextlib
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

from benchmarks import peers, rig
from benchmarks.rig import Figure, Program
from benchmarks.traffic import STREAMS, Server, percentile
from tapbench.output.document import Table, as_text

_CLIENTS = 32
_ROUNDS = 12
_LOAD_ROUNDS = 4
_BURST_S = 2


@dataclass(frozen=True, slots=True)
class _Column:
    name: str
    digits: int
    target: float
    """A multiple of the best Python peer's figure."""
    best: Callable[[list[float]], float] = min


_COLUMNS = (
    _Column("added p50, ms", 2, 0.35),
    _Column("added to first token, ms", 2, 0.35),
    _Column("added p99, ms", 2, 0.6),
    _Column("CPU per token, µs", 0, 0.6),
    _Column("turns a second", 0, 4, max),
)


async def _added_ms(proxies: Sequence[Server], direct: Server) -> list[tuple[float, float, float]]:
    waits: dict[tuple[Server, str], list[float]] = defaultdict(list)
    for _ in range(_ROUNDS):
        for server in (direct, *proxies):
            waits[server, "turn"] += await server.waits_ms("turn", 60, pause_s=0.01)
            waits[server, "first"] += await server.waits_ms("first", 15)
            await _settle(server)

    def added(proxy: Server, mode: str, share: float) -> float:
        return percentile(waits[proxy, mode], share) - percentile(waits[direct, mode], share)

    return [(added(proxy, "turn", 0.5), added(proxy, "first", 0.5), added(proxy, "turn", 0.99)) for proxy in proxies]


async def _settle(server: Server) -> None:
    """The recorder works on behind the traffic, and must not slow whichever proxy is next."""
    if isinstance(server, rig.Tapbench):
        await server.caught_up()


async def _cpu_per_token_us(proxy: Program) -> float:
    before = proxy.cpu_s()
    await asyncio.gather(*(proxy.ask("stream") for _ in range(_CLIENTS)))
    await asyncio.sleep(1)  # recording that runs behind the reply counts too
    return (proxy.cpu_s() - before) * 1e6 / (_CLIENTS * STREAMS["stream"].tokens)


async def _turns_a_second(proxy: Server) -> float:
    start, before = time.perf_counter(), proxy.answered
    await asyncio.gather(*(proxy.waits_ms("turn", 10**6, until=start + _BURST_S) for _ in range(_CLIENTS)))
    return (proxy.answered - before) / (time.perf_counter() - start)


async def _means(measure: Callable[[Program], Awaitable[float]], proxies: Sequence[Program]) -> list[float]:
    figures = defaultdict(list)
    for _ in range(_LOAD_ROUNDS):
        for proxy in proxies:
            figures[proxy].append(await measure(proxy))
            await _settle(proxy)
    return [statistics.mean(figures[proxy]) for proxy in proxies]


async def _measure(proxies: Sequence[Program], direct: Server) -> list[tuple[float, ...]]:
    """A figure for each proxy and column."""
    for proxy in proxies:
        await proxy.waits_ms("turn", 20)
    await asyncio.sleep(1)
    added = await _added_ms(proxies, direct)
    costs, rates = await _means(_cpu_per_token_us, proxies), await _means(_turns_a_second, proxies)
    return [(*waits, cost, rate) for waits, cost, rate in zip(added, costs, rates, strict=True)]


def against_peers(direct: Server) -> Iterator[Figure]:
    peers.install()
    print(", ".join(f"{name} {peers.version(name)}" for name in peers.PEERS), file=sys.stderr)
    with rig.tapbench(direct) as proxy, contextlib.ExitStack() as stack:
        proxies = {name: stack.enter_context(peers.peer(name, direct)) for name in peers.PEERS} | {"tapbench": proxy}
        results = dict(zip(proxies, asyncio.run(_measure(list(proxies.values()), direct)), strict=True))
    rows = [
        [name, *(f"{value:,.{column.digits}f}" for value, column in zip(values, _COLUMNS, strict=True))]
        for name, values in results.items()
    ]
    to_nginx = (f"{ours / floor:.2f}" for ours, floor in zip(results["tapbench"], results["nginx"], strict=True))
    table = Table(["", *(column.name for column in _COLUMNS)], [*rows, ["tapbench / nginx", *to_nginx]])
    print(as_text([table, f"tapbench stored all {proxy.answered:,} requests that it answered.\n"]), flush=True)
    for at, column in enumerate(_COLUMNS):
        rivals = {results[name][at]: name for name in peers.PYTHON_PEERS}
        best = column.best(list(rivals))
        ratio = results["tapbench"][at] / best
        aim = f"{'at most' if column.best is min else 'at least'} {column.target} times"
        met = column.best([ratio, column.target]) == ratio
        yield Figure(column.name.partition(",")[0], f"{ratio:.2f} times {rivals[best]}'s", aim, met)
