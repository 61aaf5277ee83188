"""An upstream's key on its way to the probes: down the recorder's pipe and into its memory, and nowhere else.

A key is passed on once an upstream has accepted it, and is filed under that upstream's URL, the only place it goes to.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tapbench.wire.exchange import Sent

_NAMES = ("authorization", "x-api-key", "api-key")
_RAW_NAMES = frozenset(name.encode() for name in _NAMES)
_ON_ITS_WAY_S = 1


def pass_on(tell: Callable[[str, Any], None], upstream_url: str, headers: Iterable[tuple[bytes, bytes]]) -> None:
    """In the parent, on the traffic's path."""
    key = [(name.decode(), value.decode("latin-1")) for name, value in headers if name in _RAW_NAMES]
    if key:
        tell(f"key {upstream_url}", key)


class Keys:
    """In the recorder. `told` grows as the parent, whose traffic has this `writer`, tells it more."""

    def __init__(self, told: Mapping[str, Any], writer: str) -> None:
        self._told = told
        self._writer = writer
        self._waited: set[str] = set()

    async def headers_for(self, sent: Sent) -> tuple[tuple[bytes, bytes], ...]:
        if not any(pair[0] in _NAMES for pair in sent.headers):
            return ()
        name = f"key {sent.upstream_url}"
        if sent.writer == self._writer and name not in self._waited:
            deadline = time.monotonic() + _ON_ITS_WAY_S  # the journal can be quicker than the pipe
            while name not in self._told and time.monotonic() < deadline:
                await asyncio.sleep(0.005)
            self._waited.add(name)
        return tuple((header.encode(), value.encode("latin-1")) for header, value in self._told.get(name, ()))
