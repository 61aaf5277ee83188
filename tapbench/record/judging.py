"""Builds the Observation that the rules read from an exchange."""

from tapbench.diagnose.observation import Observation
from tapbench.servers.recognising import fingerprint_in, recognise
from tapbench.store.snapshots import Probed
from tapbench.wire.exchange import Received
from tapbench.wire.model import Reply, Request


def observation(
    upstream_url: str, request: Request | None, received: Received, reply: Reply | None, probed: Probed | None
) -> Observation:
    """Describe an exchange by itself, without its conversation."""
    seen = Observation(
        request,
        reply or Reply(),
        received.status,
        received.outcome,
        headers={pair[0]: pair[1] for pair in received.headers},
        upstream=upstream_url,
        fingerprint=fingerprint_of(received),
        failure=received.error,
        facts=probed.facts if probed else None,
        latency_ms=received.latency_ms,
        ttft_ms=received.ttft_ms(reply),
    )
    return recognise(seen)


def fingerprint_of(received: Received) -> str | None:
    return fingerprint_in(b"".join(received.chunks[:2])) or fingerprint_in(b"".join(received.chunks[-3:]))
