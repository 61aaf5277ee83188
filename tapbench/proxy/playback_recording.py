"""Finds the recorded exchange that answers a request, or the nearest one if none does. It never writes."""

import dataclasses
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tapbench.agents.general import AGENT as GENERAL
from tapbench.agents.registry import recognise
from tapbench.proxy.playback_folders import moved
from tapbench.proxy.playback_match import ComparableRequest
from tapbench.proxy.route import Route
from tapbench.store import bodies, playback
from tapbench.store.database import Db, forbid_writing, opened
from tapbench.store.selection import Selection, pinned_to_ids
from tapbench.wire.calls import Difference
from tapbench.wire.exchange import HeaderPairs, Received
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


@dataclass(frozen=True, slots=True)
class Leniency:
    """What may differ from the recording, besides what each agent's file names."""

    ignored: Sequence[re.Pattern[str]] = ()
    """It is read at each request, so it may grow."""
    mask: Callable[[HeaderPairs, bytes], tuple[HeaderPairs, bytes]] | None = None
    """For a scrubbed recording: masks a request's body as the recorded ones were masked."""


class Recording:
    def __init__(self, database: Path, selection: Selection, leniency: Leniency) -> None:
        self._leniency = leniency
        self._loose_identities: dict[tuple[str, tuple[re.Pattern[str], ...]], dict[int, str]] = {}
        self._database = database
        self._lock = threading.Lock()
        self._played: dict[tuple[str, int], int] = {}
        """Maps a client and a request's first capture to the capture that was played last."""
        with opened(database) as db:
            forbid_writing(db)
            self._selection = pinned_to_ids(db, selection)
            playback.with_key(db, 0, self._selection, _ENDED_BY_SERVER)  # a bad selection fails now, not at a request

    def answer(self, routed: Route, method: str, query: str, headers: HeaderPairs, body: bytes) -> Matched | Unmatched:
        """Find the reply to a request: that of an equal one, or else of one that differs only in what is ignored."""
        sent = request = ComparableRequest.of(method, routed.path, query, headers, body)
        if self._leniency.mask:
            request = ComparableRequest.of(method, routed.path, query, *self._leniency.mask(headers, body))
        agent = recognise(routed.client, {pair[0]: pair[1] for pair in headers}, sent.parsed)
        ignored = tuple(self._leniency.ignored)
        with self._lock, opened(self._database) as db:
            forbid_writing(db)

            def equal(selection: Selection, outcomes: tuple[Outcome, ...], after: int) -> int | None:
                alike = playback.with_key(db, request.key, selection, outcomes, routed.upstream, after)
                return next((other for other in alike if _recorded(db, other).identity == request.identity), None)

            def similar(selection: Selection, outcomes: tuple[Outcome, ...], after: int) -> int | None:
                known = self._loose_identities.setdefault((agent.name, ignored), {})
                for other in playback.with_length(db, len(sent.messages), selection, outcomes, routed.upstream, after):
                    if other not in known:
                        known[other] = _recorded(db, other).loosened(agent, ignored).identity
                    if known[other] == loose.identity:
                        return other
                return None

            if not (chosen := self._next(routed.client, equal)):
                loose = request.loosened(agent, ignored)
                chosen = self._next(routed.client, similar) if ignored or agent is not GENERAL else None
            if chosen:
                now = agent.folders_in(sent.messages)
                then = agent.folders_in(_recorded(db, chosen).messages) if now else {}
                names = {then[n]: now[n] for n in sorted(then.keys() & now.keys(), reverse=True) if then[n] != now[n]}
                return Matched(chosen, moved(bodies.load_received(db, chosen), names))
            near = playback.neighbours(db, request.key, request.path, routed.client, request.messages, self._selection)
            others = ((other, _recorded(db, other).loosened(agent, ignored)) for other in sorted(near))
            misses = (Unmatched(other, tuple(loose.differences_from(recorded))) for other, recorded in others)
            return min(misses, key=_distance, default=Unmatched(None))

    def _next(self, client: str, match: Callable[[Selection, tuple[Outcome, ...], int], int | None]) -> int | None:
        """Choose among the captures that match. Repeats get them in order, and then the last one again."""
        for outcomes in (_ENDED_BY_SERVER, _ENDED_EARLY):
            for selection in self._preferred(client):
                if first := match(selection, outcomes, 0):
                    last = self._played.get((client, first))
                    self._played[client, first] = (match(selection, outcomes, last) or last) if last else first
                    return self._played[client, first]
        return None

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
    return ComparableRequest.of(sent.method, sent.path, sent.query, sent.headers, sent.body_or_hash)


def _distance(miss: Unmatched) -> tuple[int, int]:
    """Count the places that differ, and then the words."""
    words = (set(str(each.before).split()) ^ set(str(each.after).split()) for each in miss.differences)
    return len(miss.differences), sum(map(len, words))
