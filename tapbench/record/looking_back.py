"""Adds to an Observation what came before it on its server, but only where its figures show that time was lost."""

import dataclasses
from collections import deque

from tapbench.diagnose.cache_miss import lost_tokens
from tapbench.diagnose.lookback import Lookback
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.reloads import waited_to_load
from tapbench.errors import TapbenchError
from tapbench.store import bodies, lookback
from tapbench.store.database import Db
from tapbench.wire.model import Request

_LARGEST_KEPT = 2**20
_parsed: deque[tuple[tuple[bytes, str], Request]] = deque(maxlen=8)
"""The latest requests, by their body's hash and their API. Reading one back would cost a third of storing it."""


def with_lookback(db: Db, exchange_id: int, seen: Observation) -> Observation:
    if seen.request and seen.reply.usage.cached_tokens is not None and (seen.request_bytes or 0) <= _LARGEST_KEPT:
        _parsed.append((lookback.body_key(db, exchange_id), seen.request))
    if seen.left_unanswered:
        return dataclasses.replace(seen, earlier_waits=lookback.unanswered_waits(db, exchange_id))
    if waited_to_load(seen) and (used_id := lookback.last_use_of_model(db, exchange_id)):
        seen = dataclasses.replace(seen, last_use=_since(db, exchange_id, used_id))
    # A request that failed has no count, and the one before it is what the server holds.
    counted = next((each for each in reversed(seen.earlier) if each.prompt_tokens), None)
    if counted and counted.exchange_id and lost_tokens(counted.prompt_tokens, seen.reply.usage):
        has_hit = bool(seen.reply.usage.cached_tokens) or lookback.ever_cached(db, exchange_id)
        seen = dataclasses.replace(seen, last_turn=_since(db, exchange_id, counted.exchange_id, ever_cached=has_hit))
    return seen


def _since(db: Db, exchange_id: int, start_id: int, *, ever_cached: bool = True) -> Lookback | None:
    """Look back to an earlier exchange. Return None if it went to another server, or cannot be read."""
    listed = lookback.since(db, exchange_id, start_id)
    request = _request_of(db, start_id) if listed else None
    return Lookback(listed[0], request, tuple(listed[1:]), ever_cached) if request else None


def _request_of(db: Db, exchange_id: int) -> Request | None:
    try:
        return dict(_parsed.copy()).get(lookback.body_key(db, exchange_id)) or bodies.load_sent(db, exchange_id).parse()
    except (TapbenchError, ValueError):
        return None
