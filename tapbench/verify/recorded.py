"""A recorded request, judged by itself as an answer to it will be. Its conversation cannot be sent again."""

import dataclasses
from dataclasses import dataclass

from replay import captures
from replay.captures import Capture
from tapbench.assess import findings_of, with_agent
from tapbench.diagnose.observation import Finding, Observation
from tapbench.record import ingest, judging
from tapbench.store import conversations
from tapbench.store.database import Db


@dataclass(frozen=True, slots=True)
class JudgedCapture:
    capture: Capture
    seen: Observation
    findings: list[Finding]

    def from_same_sender(self, seen: Observation) -> Observation:
        """Give an observation this request's agent, and its role in that agent's session."""
        return _with_sender(
            dataclasses.replace(seen, kind=self.seen.kind, compaction=self.seen.compaction), self.capture
        )


def load_original(db: Db, exchange_id: int | None) -> JudgedCapture:
    """Load and judge an exchange. Raise Unsendable if it is gone or damaged."""
    capture = captures.load(db, exchange_id)
    parsed, sent = ingest.load(db, capture.id), capture.sent
    if parsed.received is None:
        raise captures.Unsendable("it is still running")
    seen = judging.observation(sent.upstream_url, capture.request, parsed.received, parsed.reply, parsed.probed)
    kind, compaction = conversations.role_of(db, capture.id)
    seen = dataclasses.replace(seen, path=sent.path, request_bytes=len(sent.body), kind=kind, compaction=compaction)
    seen = _with_sender(seen, capture)
    return JudgedCapture(capture, seen, findings_of(seen))


def _with_sender(seen: Observation, capture: Capture) -> Observation:
    return with_agent(seen, capture.sent.client, {pair[0]: pair[1] for pair in capture.sent.headers})
