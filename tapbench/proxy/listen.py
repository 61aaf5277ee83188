"""Listening sockets, and uvicorn set up to add nothing of its own."""

import asyncio
import contextlib
import errno
import ipaddress
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http import h11_impl

from tapbench import descriptors
from tapbench.errors import TapbenchError
from tapbench.files import reason
from tapbench.proxy.accepting import BACKLOG, accept_forever
from tapbench.proxy.client_connection import ClientConnection
from tapbench.store.write_lock import second_ctrl_c

_GRACE_S = 5
_ECHO_S = 0.1  # a wrapper such as `uv run` may pass on a Ctrl-C that this process gets from the terminal too

# Some gateways use statuses from 600 up, for which uvicorn has no phrase and would drop the connection.
# This table and the methods that _StoppableServer overrides are private, so pyproject.toml caps uvicorn's version.
h11_impl.STATUS_PHRASES.update(dict.fromkeys(range(600, 1000), b""))


def listen(host: str, port: int, port_flag: str) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        family, kind, protocol, _, address = min(found, key=lambda info: info[0] != socket.AF_INET)
        with contextlib.ExitStack() as on_failure:
            # asyncio turns Nagle's delay off only on sockets that name the protocol.
            listener = on_failure.enter_context(socket.socket(family, kind, protocol))
            if os.name == "posix":  # on Windows this option would let two servers share the port
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
            listener.listen(BACKLOG)
            on_failure.pop_all()
    except (OSError, UnicodeError) as error:
        cause = reason(error) if isinstance(error, OSError) else "that is not a valid host name"
        busy = isinstance(error, OSError) and error.errno in (errno.EADDRINUSE, errno.EACCES)
        advice = f" Choose another port with {port_flag}." if busy else ""
        raise TapbenchError(f"cannot listen on {host}:{port}: {cause}.{advice}") from None
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


@contextlib.contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C and SIGTERM set, in place of interrupting the program.

    A Ctrl-C that comes once it is set sets `second_ctrl_c`.
    """
    stop, last_at = threading.Event(), 0.0

    def handle(number: int, _frame: object) -> None:
        nonlocal last_at
        is_echo, last_at = time.monotonic() - last_at < _ECHO_S, time.monotonic()
        if not stop.is_set():
            stop.set()
        elif number == signal.SIGINT and not is_echo:
            second_ctrl_c.set()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        second_ctrl_c.clear()
        for number, handler in before.items():
            signal.signal(number, handler)


class _StoppableServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, listener: socket.socket, stop: threading.Event) -> None:
        super().__init__(config)
        self._listener = listener
        self._stop = stop

    async def main_loop(self) -> None:
        def new_protocol() -> asyncio.Protocol:
            return ClientConnection(self.config, self.server_state, self.lifespan.state)

        accepting = asyncio.create_task(accept_forever(self._listener, new_protocol, self.server_state.connections))
        try:
            await super().main_loop()
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])
            self._listener.close()

    async def _wait_tasks_to_complete(self) -> None:
        while (self.server_state.connections or self.server_state.tasks) and not second_ctrl_c.is_set():
            await asyncio.sleep(0.05)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def on_tick(self, counter: int) -> bool:
        return self._stop.is_set()


async def serve_until(app: ASGIApp, listener: socket.socket, stop: threading.Event) -> None:
    """Serve until `stop` is set, and then give open replies a few seconds."""
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http="h11",  # httptools refuses methods that it does not know
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="critical",  # uvicorn logs an error for each broken reply that the relay passes on
        access_log=False,
        date_header=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=620,  # longer than clients keep theirs, so that they never meet a stale connection here
        timeout_graceful_shutdown=_GRACE_S,
    )
    await _StoppableServer(config, listener, stop).serve(sockets=[])


def run(main: Coroutine[Any, Any, None]) -> None:
    """Run a server. On the main thread the process is tapbench's own, and so is its limit on open files."""
    if threading.current_thread() is threading.main_thread():
        descriptors.raise_limit()
    try:
        import uvloop
    except ImportError:
        asyncio.run(main)
    else:
        uvloop.run(main)


@contextlib.contextmanager
def in_background(serve: Callable[[socket.socket, threading.Event], Coroutine[Any, Any, None]]) -> Iterator[str]:
    """Serve on a free loopback port, from a thread, and yield the URL."""
    stop = threading.Event()
    with listen("127.0.0.1", 0, "--port") as listener:
        url = url_of(listener)
        thread = threading.Thread(target=lambda: run(serve(listener, stop)))
        thread.start()
        try:
            yield url
        finally:
            stop.set()
            thread.join()
