"""Stores what probes found about an exchange's server. Old traffic is judged by this, never by today's server."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from tapbench.diagnose.observation import ServerFacts
from tapbench.store.database import Db, insert


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A llama-server as /props describes it. Older builds leave some of it out."""

    model_file: str | None = None
    template_hash: str | None = None
    context: int | None = None
    """Tokens in one slot."""
    slots: int | None = None
    build: str | None = None
    supports_tools: bool | None = None


@dataclass(frozen=True, slots=True)
class Probed:
    """A snapshot, and what that server made of one request. `ServerFacts` says what each figure means."""

    snapshot: Snapshot
    same_prompt_without_tools: bool | None = None
    tokens_with_tools: int | None = None
    tokens_without_tools: int | None = None
    system_tokens: int | None = None
    training_context: int | None = None

    @property
    def facts(self) -> ServerFacts:
        figures = {name: getattr(self, name) for name in _FIGURES}
        return ServerFacts(
            "llama-server", self.snapshot.context, supports_tools=self.snapshot.supports_tools, **figures
        )


_SNAPSHOT = [field.name for field in fields(Snapshot)]
_FIGURES = [field.name for field in fields(Probed) if field.name != "snapshot"]
_FLAGS = ("supports_tools", "same_prompt_without_tools")


def save(db: Db, exchange_id: int, probed: Probed) -> None:
    row = asdict(probed)
    snapshot = row.pop("snapshot")
    same = " and ".join(f"{name} is :{name}" for name in _SNAPSHOT)
    known = db.execute(f"select id from snapshots where {same}", snapshot).fetchone()
    snapshot_id = known["id"] if known else insert(db, "snapshots", snapshot)
    insert(db, "probes", row | {"exchange_id": exchange_id, "snapshot_id": snapshot_id})


def of_exchange(db: Db, exchange_id: int) -> Probed | None:
    sql = "select * from probes join snapshots on snapshots.id = snapshot_id where exchange_id = ?"
    row = db.execute(sql, (exchange_id,)).fetchone()
    if row is None:
        return None
    values: dict[str, Any] = dict(row) | {name: bool(row[name]) for name in _FLAGS if row[name] is not None}
    return Probed(Snapshot(*(values[name] for name in _SNAPSHOT)), *(values[name] for name in _FIGURES))
