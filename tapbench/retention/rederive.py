"""Rebuilds what was derived from a removed exchange: titles, hashes of histories, and findings."""

from tapbench.errors import TapbenchError
from tapbench.record import ingest
from tapbench.record.arrival import Arrival
from tapbench.record.conversations import usable
from tapbench.store import cache_misses, conversations, findings, removal
from tapbench.store.database import Db


def rederive(db: Db) -> None:
    for conversation_id, first, latest in removal.shortened_conversations(db):
        opening = _loaded(db, first)
        title = Arrival(db, first, opening.sent, opening.request).title if opening else None
        conversations.set_title(db, conversation_id, title)
        if latest and (parsed := opening if latest == first else _loaded(db, latest)):
            history = Arrival(db, latest, parsed.sent, parsed.request).history
            conversations.set_hashes(db, conversation_id, latest, history.hashes())
            if parsed.received:
                conversations.set_reply_usable(db, latest, usable(parsed.received, parsed.reply))
    removal.refresh_sessions(db)
    for exchange_id in removal.relinked(db):  # a finding may quote the exchange before
        findings.save(db, exchange_id, ())
        cache_misses.save(db, exchange_id, None)
        if parsed := _loaded(db, exchange_id):
            ingest.diagnose(db, exchange_id, parsed)


def _loaded(db: Db, exchange_id: int) -> ingest.Parsed | None:
    """Load and parse an exchange. Return None if it is damaged, which must not stop the removal of others."""
    try:
        return ingest.load(db, exchange_id)
    except TapbenchError:
        return None
