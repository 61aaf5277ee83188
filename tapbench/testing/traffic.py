"""One test's traffic. It passes through the real relay, and is diagnosed when it is asked for, in this process."""

import contextlib
import functools
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from tapbench.diagnose.observation import Finding
from tapbench.endpoint import Endpoint
from tapbench.errors import TapbenchError
from tapbench.proxy.listen import in_background
from tapbench.record import ingest
from tapbench.record.journal import Journal
from tapbench.record.reader import Ended, JournalReader
from tapbench.serve.proxy import ProxySettings, relay
from tapbench.store import findings
from tapbench.store.database import Db, opened
from tapbench.wire.model import ToolCall

_SETTLE_S = 1
"""A client can hold a whole reply a moment before the relay notes its end."""


class Traffic:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._problems: list[str] = []
        self._journal = Journal(database, self._problems.append)
        self._reader = JournalReader(self._journal.folder)
        self._ended: list[Ended] = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def relayed_to(self, upstream: Endpoint) -> Iterator[str]:
        """Relay on a free loopback port, and yield its URL."""
        serve = functools.partial(relay, ProxySettings({"server": upstream}), self._journal)
        with contextlib.closing(self._journal), in_background(serve) as url:
            yield url

    def exchanges(self) -> list[Ended]:
        """Return the exchanges that have ended, in the order in which they began."""
        deadline = time.monotonic() + _SETTLE_S
        with self._lock:
            while True:
                self._ended += [event for event in self._reader.read() if isinstance(event, Ended)]
                if self._reader.caught_up:
                    if not self._reader.open_uids() or time.monotonic() > deadline:
                        break
                    time.sleep(0.005)
        if self._journal.losses.total:
            raise TapbenchError(" ".join(("some of the test's traffic is missing.", *self._problems)))
        return sorted(self._ended, key=lambda each: each.sent.uid)

    def findings(self) -> list[Finding]:
        with opened(self._database, create=True) as db:
            ids = [store_exchange(db, each) for each in self.exchanges()]
            return [finding for exchange_id in ids for finding in findings.of_exchange(db, exchange_id)]

    def calls(self) -> list[ToolCall]:
        replies = (each.received.parse(each.sent.dialect) for each in self.exchanges())
        return [call for reply in replies if reply for call in reply.calls]


def store_exchange(db: Db, exchange: Ended) -> int:
    """Store and diagnose an exchange, unless it is there already, and return its id."""
    return ingest.store(db, ingest.parse_received(ingest.parse_sent(exchange.sent), exchange.received))
