"""Accepts no more connections than there are descriptors for. The rest wait in the listener's queue.

The event loop's own server accepts until it runs out, and then resets clients, with no descriptor left for the journal.
But it takes a third less CPU for a connection, so it is used where the limit is too high to be reached.
"""

import asyncio
import contextlib
import socket
import time
from collections.abc import Callable, Collection
from typing import Any

from tapbench import descriptors

BACKLOG = 2048
_SET_ASIDE = 48  # for the journal's open segments, the pipes to the children, and the event loop
_FOR_REFUSALS = 16
_OUT_OF_REACH = 10_000
_PAUSE_S = 0.005
_IDLE_S, _NEVER_USED_S = 1, 10


def most_requests() -> int:
    """Return how many requests can be under way at once, each with a connection to its client and one to its server."""
    return max(1, (descriptors.limit() - _SET_ASIDE - _FOR_REFUSALS) // 2)


def too_many_requests() -> str:
    return (
        f"too many requests are under way for the limit of {descriptors.limit():,} open files, so this one was not "
        "sent. Send it again, or raise the hard limit (`ulimit -Hn`) and restart tapbench."
    )


async def accept_forever(
    listener: socket.socket, new_protocol: Callable[[], asyncio.Protocol], connections: Collection[Any]
) -> None:
    """Give each new connection to a protocol of uvicorn's, which keeps `connections` up to date."""
    loop, most = asyncio.get_running_loop(), most_requests() + _FOR_REFUSALS
    if descriptors.limit() >= _OUT_OF_REACH:
        with contextlib.closing(await loop.create_server(new_protocol, sock=listener, backlog=BACKLOG)):
            await loop.create_future()
    idle_since: dict[Any, tuple[object, float]] = {}
    listener.setblocking(False)
    while True:
        while len(connections) >= most:
            idle_since = _close_long_idle(connections, idle_since)
            await asyncio.sleep(_PAUSE_S)
        try:
            client, _ = await loop.sock_accept(listener)
        except OSError:  # the client has left, or something else has taken the descriptors
            await asyncio.sleep(_PAUSE_S)
            continue
        with contextlib.suppress(OSError):
            await loop.connect_accepted_socket(new_protocol, client)


def _close_long_idle(
    connections: Collection[Any], before: dict[Any, tuple[object, float]]
) -> dict[Any, tuple[object, float]]:
    """Close the connections that have stayed idle. Return each idle one's last request, and since when it is idle."""
    now, idle = time.monotonic(), {}
    for connection in list(connections):
        if (cycle := connection.cycle) is None or cycle.response_complete:
            last, since = before.get(connection, (cycle, now))
            idle[connection] = (cycle, since if last is cycle else now)
            if now - idle[connection][1] > (_IDLE_S if cycle else _NEVER_USED_S):
                connection.transport.close()
    return idle
