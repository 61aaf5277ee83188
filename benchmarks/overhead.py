"""What each proxy adds to agent-sized traffic, beside a direct connection, in one run."""

import asyncio
import contextlib
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks import peers, rig
from benchmarks.rig import Figure, Program
from benchmarks.traffic import STREAMS, Server, percentile
from tapbench.output.document import Table, as_text

_CLIENTS = 32
_ROUNDS = 12
_STREAM_ROUNDS = 4
_BURST_S = 3


@dataclass(frozen=True, slots=True)
class _Column:
    name: str
    digits: int
    target: float
    """A multiple of the best Python peer's figure."""
    best: Callable[[list[float]], float] = min


_COLUMNS = (
    _Column("added p50, ms", 2, 0.45),
    _Column("added to first token, ms", 2, 0.45),
    _Column("added p99, ms", 2, 0.6),
    _Column("CPU per token, µs", 0, 0.65),
    _Column("turns a second", 0, 3, max),
)


async def _added_ms(proxy: Server, direct: Server) -> tuple[float, float, float]:
    waits: dict[tuple[Server, str], list[float]] = defaultdict(list)
    for _ in range(_ROUNDS):  # by turns, so that both meet the same noise
        for server in (direct, proxy):
            waits[server, "turn"] += await server.waits_ms("turn", 60, pause_s=0.01)
            waits[server, "first"] += await server.waits_ms("first", 15)

    def added(mode: str, share: float) -> float:
        return percentile(waits[proxy, mode], share) - percentile(waits[direct, mode], share)

    return added("turn", 0.5), added("first", 0.5), added("turn", 0.99)


async def _cpu_per_token_us(proxy: Program) -> float:
    before = proxy.cpu_s()
    await asyncio.gather(*(proxy.ask("stream") for _ in range(_CLIENTS)))
    await asyncio.sleep(1)  # recording that runs behind the reply counts too
    return (proxy.cpu_s() - before) * 1e6 / (_CLIENTS * STREAMS["stream"].tokens)


async def _turns_a_second(proxy: Server) -> float:
    start, before = time.perf_counter(), proxy.answered
    await asyncio.gather(*(proxy.waits_ms("turn", 10**6, until=start + _BURST_S) for _ in range(_CLIENTS)))
    return (proxy.answered - before) / (time.perf_counter() - start)


async def _measure(proxies: dict[str, Program], direct: Server) -> dict[str, list[float]]:
    """A figure for each column. A shared machine's speed drifts, so the proxies' CPU time is taken by turns."""
    results = {}
    for name, proxy in proxies.items():
        await proxy.waits_ms("turn", 20)
        await asyncio.sleep(1)
        results[name] = list(await _added_ms(proxy, direct))
    rounds = [[await _cpu_per_token_us(proxy) for proxy in proxies.values()] for _ in range(_STREAM_ROUNDS)]
    for (name, proxy), costs in zip(proxies.items(), zip(*rounds, strict=True), strict=True):
        results[name] += [statistics.mean(costs), await _turns_a_second(proxy)]
    return results


def against_peers(direct: Server) -> Iterator[Figure]:
    peers.install()
    print(", ".join(f"{name} {peers.version(name)}" for name in peers.PEERS), file=sys.stderr)
    with rig.tapbench(direct) as proxy, contextlib.ExitStack() as stack:
        others = {name: stack.enter_context(peers.peer(name, direct)) for name in peers.PEERS}
        # tapbench goes last, since its recorder works on after a burst.
        results = asyncio.run(_measure({**others, "tapbench": proxy}, direct))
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
