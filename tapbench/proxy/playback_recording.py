"""Which recorded exchange answers a request, and which comes nearest when none does. It only reads."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tapbench.proxy.playback_match import Asked
from tapbench.proxy.route import Route
from tapbench.store import bodies, playback
from tapbench.store.database import Db, forbid_writing, opened
from tapbench.store.selection import Selection, drawn
from tapbench.wire.calls import Difference
from tapbench.wire.exchange import Received
from tapbench.wire.model import Outcome

_SERVERS_DOING: tuple[Outcome, ...] = ("complete", "upstream-cut", "unreachable")
# A reply that the client broke off shows nothing about the server, so it is played only where there is no other.
_BROKEN_OFF: tuple[Outcome, ...] = ("client-left", "interrupted")


@dataclass(frozen=True, slots=True)
class Hit:
    exchange_id: int
    received: Received


@dataclass(frozen=True, slots=True)
class Miss:
    nearest_id: int | None
    differences: tuple[Difference, ...] = ()


class Recording:
    def __init__(self, database: Path, selection: Selection) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._played: dict[tuple[str, int], int] = {}
        """The exchange that a client got last, by the first exchange that matches the same request."""
        with self._reading() as db:
            self._selection = drawn(db, selection)
            playback.with_key(db, 0, self._selection, _SERVERS_DOING)  # a bad selection fails now, not at a request

    def answer(self, routed: Route, asked: Asked) -> Hit | Miss:
        """Each call moves on to the request's next capture, and stays at the last."""
        with self._lock, self._reading() as db:
            match = functools.partial(_next_match, db, asked, routed.upstream)
            for outcomes in (_SERVERS_DOING, _BROKEN_OFF):
                for selection in self._preferred(routed.client):
                    if first := match(selection, outcomes, 0):
                        last = self._played.get((routed.client, first))
                        chosen = (match(selection, outcomes, last) or last) if last else first
                        self._played[routed.client, first] = chosen
                        return Hit(chosen, bodies.load_received(db, chosen))
            near = playback.neighbours(db, asked.key, asked.path, routed.client, asked.messages, self._selection)
            misses = (Miss(other, tuple(asked.differences_from(_recorded(db, other)))) for other in sorted(near))
            return min(misses, key=_distance, default=Miss(None))

    def _preferred(self, client: str) -> Iterator[Selection]:
        """The client's own captures, then other agents', and last those that tapbench's own runs made."""
        base = self._selection
        if not base.clients or client in base.clients:
            yield dataclasses.replace(base, clients=(client,))
        if not base.origins:
            yield dataclasses.replace(base, origins=("proxy",))
        yield base

    @contextlib.contextmanager
    def _reading(self) -> Iterator[Db]:
        with opened(self._database) as db:
            forbid_writing(db)
            yield db


def _next_match(
    db: Db, asked: Asked, upstream: str | None, selection: Selection, outcomes: tuple[Outcome, ...], after: int
) -> int | None:
    alike = playback.with_key(db, asked.key, selection, outcomes, upstream, after)
    return next((other for other in alike if _recorded(db, other).identity == asked.identity), None)


def _recorded(db: Db, exchange_id: int) -> Asked:
    sent = bodies.load_sent(db, exchange_id)
    return Asked.of(sent.method, sent.path, sent.query, sent.headers, sent.body)


def _distance(miss: Miss) -> tuple[int, int]:
    """The number of places that differ, and then the number of words."""
    words = (set(str(each.before).split()) ^ set(str(each.after).split()) for each in miss.differences)
    return len(miss.differences), sum(map(len, words))
