"""Puts exchanges into a database through the recorder's own code, for tests that need no sockets."""

import json
import secrets

from tapbench.record import ingest
from tapbench.store.database import timestamp
from tapbench.wire.exchange import Received, Sent
from tests.support.upstream import chat_reply


def capture(db, request, reply=None, *, outcome="complete", latency_ms=100.0, **sent):
    """Store a request (an object or bytes) and its Scripted reply, and return the id. `sent` sets fields of Sent."""
    reply = reply or chat_reply("hello")
    fields = {
        "uid": secrets.token_hex(16),
        "started_at": timestamp(),
        "writer": "test",
        "client": "test",
        "upstream": "local",
        "upstream_url": "http://127.0.0.1:9",
        "origin": "proxy",
        "trial_id": None,
        "method": "POST",
        "path": "/v1/chat/completions",
        "query": "",
        "headers": [("content-type", "application/json")],
        "body": request if isinstance(request, bytes) else json.dumps(request).encode(),
    }
    chunks = list(reply.chunks)
    times = [latency_ms * (at + 1) / len(chunks) for at in range(len(chunks))]
    headers = [(name.lower(), value) for name, value in reply.headers.items()]
    received = Received(outcome, reply.status, headers, chunks, times, latency_ms)
    return ingest.store(db, ingest.parse_received(ingest.parse_sent(Sent(**fields | sent)), received))
