"""Puts an exchange before the rules. It reads the database and never the network."""

import dataclasses

from tapbench.diagnose.judge import judge
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.servers import fingerprint_in
from tapbench.output.text import one_line
from tapbench.store import exchanges, findings
from tapbench.store.database import Db
from tapbench.store.snapshots import Probed
from tapbench.wire import jsontext
from tapbench.wire.exchange import Received
from tapbench.wire.model import Reply, Request


def observation(
    upstream_url: str, request: Request | None, received: Received, reply: Reply | None, probed: Probed | None
) -> Observation:
    """An exchange by itself, without its conversation."""
    return Observation(
        request,
        reply or Reply(),
        received.status,
        received.outcome,
        headers={pair[0]: pair[1] for pair in received.headers},
        upstream=upstream_url,
        fingerprint=fingerprint_of(received),
        failure=received.error,
        facts=probed.facts if probed else None,
    )


def fingerprint_of(received: Received) -> str | None:
    return fingerprint_in(b"".join(received.chunks[:2])) or fingerprint_in(b"".join(received.chunks[-3:]))


def judge_and_save(db: Db, exchange_id: int, seen: Observation, request_bytes: int) -> None:
    """A rule that fails is noted in the exchange's `parse_error`, and the other rules still speak."""

    def note(code: str, error: Exception) -> None:
        why = f"tapbench failed on the rule {code}: {type(error).__name__}: {one_line(str(error), 200)}"
        exchanges.set_parse_error(db, exchange_id, jsontext.clean(why))

    earlier, prefix = findings.before(db, exchange_id, seen.request)
    found = judge(dataclasses.replace(seen, request_bytes=request_bytes, earlier=earlier, previous_prefix=prefix), note)
    findings.save(db, exchange_id, found)
