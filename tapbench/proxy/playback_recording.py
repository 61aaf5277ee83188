"""Finds the recorded exchange that answers a request, or the nearest one if none does. It never writes."""

import dataclasses
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tapbench.proxy.playback_match import ComparableRequest
from tapbench.proxy.route import Route
from tapbench.store import bodies, playback
from tapbench.store.database import Db, forbid_writing, opened
from tapbench.store.selection import Selection, pinned_to_ids
from tapbench.wire.calls import Difference
from tapbench.wire.exchange import Received
from tapbench.wire.model import Outcome

_ENDED_BY_SERVER: tuple[Outcome, ...] = ("complete", "upstream-cut", "unreachable")
# A reply that the client broke off shows nothing about the server, so it is played only where there is no other.
_ENDED_EARLY: tuple[Outcome, ...] = ("client-left", "interrupted")


@dataclass(frozen=True, slots=True)
class Matched:
    exchange_id: int
    received: Received


@dataclass(frozen=True, slots=True)
class Unmatched:
    nearest_id: int | None
    differences: tuple[Difference, ...] = ()


class Recording:
    def __init__(self, database: Path, selection: Selection) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._played: dict[tuple[str, int], int] = {}
        """Maps a client and a request's first capture to the capture that was played last."""
        with opened(database) as db:
            forbid_writing(db)
            self._selection = pinned_to_ids(db, selection)
            playback.with_key(db, 0, self._selection, _ENDED_BY_SERVER)  # a bad selection fails now, not at a request

    def answer(self, routed: Route, request: ComparableRequest) -> Matched | Unmatched:
        """Find the reply to a request. Repeats get its captures in order, and then the last one again."""
        with self._lock, opened(self._database) as db:
            forbid_writing(db)

            def match(selection: Selection, outcomes: tuple[Outcome, ...], after: int) -> int | None:
                alike = playback.with_key(db, request.key, selection, outcomes, routed.upstream, after)
                return next((other for other in alike if _recorded(db, other).identity == request.identity), None)

            for outcomes in (_ENDED_BY_SERVER, _ENDED_EARLY):
                for selection in self._preferred(routed.client):
                    if first := match(selection, outcomes, 0):
                        last = self._played.get((routed.client, first))
                        chosen = (match(selection, outcomes, last) or last) if last else first
                        self._played[routed.client, first] = chosen
                        return Matched(chosen, bodies.load_received(db, chosen))
            near = playback.neighbours(db, request.key, request.path, routed.client, request.messages, self._selection)
            misses = (Unmatched(other, tuple(request.differences_from(_recorded(db, other)))) for other in sorted(near))
            return min(misses, key=_distance, default=Unmatched(None))

    def _preferred(self, client: str) -> Iterator[Selection]:
        """Yield selections, best first: the client's own captures, other agents', then those of tapbench's runs."""
        base = self._selection
        if not base.clients or client in base.clients:
            yield dataclasses.replace(base, clients=(client,))
        if not base.origins:
            yield dataclasses.replace(base, origins=("proxy",))
        yield base


def _recorded(db: Db, exchange_id: int) -> ComparableRequest:
    sent = bodies.load_sent(db, exchange_id)
    return ComparableRequest.of(sent.method, sent.path, sent.query, sent.headers, sent.body)


def _distance(miss: Unmatched) -> tuple[int, int]:
    """Count the places that differ, and then the words."""
    words = (set(str(each.before).split()) ^ set(str(each.after).split()) for each in miss.differences)
    return len(miss.differences), sum(map(len, words))
