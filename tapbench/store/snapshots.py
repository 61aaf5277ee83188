"""Stores what probes found about an exchange's server. Old traffic is judged by this, never by today's server."""

import zlib
from dataclasses import asdict, dataclass, fields
from typing import Any

import msgspec

from tapbench.diagnose.lookback import PromptComparison
from tapbench.diagnose.observation import ServerFacts
from tapbench.diagnose.proof import Proof
from tapbench.servers.base import Snapshot
from tapbench.store.database import Db, insert
from tapbench.store.packing import pack, unpack


@dataclass(frozen=True, slots=True)
class Probed:
    """A snapshot, and what that server made of one request. `ServerFacts` says what each figure means."""

    snapshot: Snapshot
    same_prompt_without_tools: bool | None = None
    tokens_with_tools: int | None = None
    tokens_without_tools: int | None = None
    system_tokens: int | None = None
    training_context: int | None = None
    proof: Proof | None = None
    prompt: str | None = None
    """The rendered prompt, if this very request was rendered."""
    imported: bool = False
    """It came from a file, so nothing shows that its server's address is one of the user's."""
    comparison: PromptComparison | None = None

    @property
    def facts(self) -> ServerFacts:
        figures = {name: getattr(self, name) for name in _FIGURES}
        state = {name: getattr(self.snapshot, name) for name in ("supports_tools", "gateway", "slots", "renderer")}
        return ServerFacts(
            self.snapshot.server,
            self.snapshot.context,
            proof=self.proof,
            comparison=self.comparison,
            **state,
            **figures,
        )


_SNAPSHOT = [field.name for field in fields(Snapshot)]
_NOT_FIGURES = ("snapshot", "proof", "prompt", "imported", "comparison")
_FIGURES = [field.name for field in fields(Probed) if field.name not in _NOT_FIGURES]
_FLAGS = ("supports_tools", "same_prompt_without_tools")


def save(db: Db, exchange_id: int, probed: Probed) -> None:
    snapshot = asdict(probed.snapshot)
    same = " and ".join(f"{name} is :{name}" for name in _SNAPSHOT)
    known = db.execute(f"select id from snapshots where {same}", snapshot).fetchone()
    row = {name: getattr(probed, name) for name in _FIGURES} | {
        "exchange_id": exchange_id,
        "snapshot_id": known["id"] if known else insert(db, "snapshots", snapshot),
        "imported": probed.imported,
        "proof": probed.proof and msgspec.json.encode(probed.proof).decode(),
        "comparison": probed.comparison and msgspec.json.encode(probed.comparison).decode(),
        "prompt": pack(probed.prompt.encode(errors="replace")) if probed.prompt else None,
    }
    insert(db, "probes", row)


def of_exchange(db: Db, exchange_id: int) -> Probed | None:
    sql = "select * from probes join snapshots on snapshots.id = snapshot_id where exchange_id = ?"
    row = db.execute(sql, (exchange_id,)).fetchone()
    if row is None:
        return None
    values: dict[str, Any] = dict(row) | {name: bool(row[name]) for name in _FLAGS if row[name] is not None}
    return Probed(
        Snapshot(**{name: values[name] for name in _SNAPSHOT}),
        **{name: values[name] for name in _FIGURES},
        proof=row["proof"] and msgspec.json.decode(row["proof"], type=Proof),
        comparison=row["comparison"] and msgspec.json.decode(row["comparison"], type=PromptComparison),
        prompt=prompt_in(row["prompt"]),
        imported=bool(row["imported"]),
    )


def prompt_in(blob: bytes | None) -> str | None:
    """Unpack a stored prompt. A damaged one counts as absent, since the server can be asked for it again."""
    try:
        return unpack(blob).decode() if blob else None
    except zlib.error:
        return None
