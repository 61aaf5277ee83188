"""Passes an upstream's API key to the probes, through the recorder's pipe. It is kept only in memory.

A key is passed on once an upstream has accepted it, and is filed under that upstream's URL, the only place it goes to.
"""

import asyncio
import time
from collections.abc import Iterable

from tapbench.child import Child, KeysByUrl
from tapbench.wire.exchange import Sent

_NAMES = ("authorization", "x-api-key", "api-key")
_RAW_NAMES = frozenset(name.encode() for name in _NAMES)
_WAIT_FOR_KEY_S = 1


def send_to_recorder(recorder: Child, upstream_url: str, headers: Iterable[tuple[bytes, bytes]]) -> None:
    """Send the key in these headers to the recorder. This runs on the traffic's path, and never waits."""
    key = [(name.decode(), value.decode("latin-1")) for name, value in headers if name in _RAW_NAMES]
    if key:
        recorder.send_key(upstream_url, key)


class Keys:
    """The keys in the recorder. `received` grows as the parent, whose traffic has this `writer`, sends more."""

    def __init__(self, received: KeysByUrl, writer: str) -> None:
        self._received = received
        self._writer = writer
        self._waited: set[str] = set()

    async def headers_for(self, sent: Sent) -> tuple[tuple[bytes, bytes], ...]:
        if not any(pair[0] in _NAMES for pair in sent.headers):
            return ()
        url = sent.upstream_url
        if sent.writer == self._writer and url not in self._waited:
            deadline = time.monotonic() + _WAIT_FOR_KEY_S  # the journal can be quicker than the pipe
            while url not in self._received and time.monotonic() < deadline:
                await asyncio.sleep(0.005)
            self._waited.add(url)
        return tuple((header.encode(), value.encode("latin-1")) for header, value in self._received.get(url, ()))
