"""Chooses the captures and stores the run. A task is one capture, or with `follow` one whole conversation."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from tapbench.errors import NotFound
from tapbench.store import replay as stored
from tapbench.store import runs
from tapbench.store.database import Db
from tapbench.store.runs import Contender, Run, Task
from tapbench.store.selection import Selection, selected_ids
from tapbench.wire.model import Json

KIND = "replay"


@dataclasses.dataclass(frozen=True, slots=True)
class Work:
    """What each contender is given."""

    exchange_ids: Sequence[int]
    """Oldest first. With `follow`, the capture that opens each conversation."""
    repeats: int
    follow: bool
    filters: Mapping[str, Json]


def create_run(
    db: Db, selection: Selection, contenders: Sequence[Contender], *, repeats: int = 1, follow: bool = False
) -> int:
    """Store a run and return its id. Nothing is sent. `edits.contender` makes a contender."""
    return store(db, choose(db, selection, repeats, follow), contenders)


def choose(db: Db, selection: Selection, repeats: int, follow: bool) -> Work:
    """With `follow`, a conversation is chosen if any of its exchanges is selected."""
    origins = selection.origins or (() if selection.runs else ("proxy",))
    wanted = dataclasses.replace(selection, origins=origins, generation=True)
    chosen = _openings(db, wanted) if follow else selected_ids(db, wanted)
    if not chosen:
        hint = "" if selection.origins or selection.runs else " Without --origin or --run, only proxied ones count."
        raise NotFound(f"nothing to replay: no captured generation request matches.{hint}")
    filters = {name: value for name, value in dataclasses.asdict(selection).items() if value}
    return Work(chosen, repeats, follow, filters)


def of_run(db: Db, run_id: int) -> Work:
    run = runs.get(db, run_id, KIND)
    return Work(stored.sources(db, run_id), run.repeats, follows(run), run.settings["selection"])


def store(db: Db, work: Work, contenders: Sequence[Contender]) -> int:
    settings = {"selection": work.filters, "follow": work.follow}
    # Read before the write lock is taken, for which the recorder would have to wait.
    tasks = list(_tasks(db, work.exchange_ids, work.follow))
    return runs.create(db, KIND, tasks, contenders, work.repeats, settings)


def follows(run: Run) -> bool:
    return bool(run.settings.get("follow"))


def _tasks(db: Db, chosen: Sequence[int], follow: bool) -> Iterator[Task]:
    for exchange_id, conversation in stored.conversations_of(db, chosen).items():
        key = f"exchange-{exchange_id}"
        unit = key if conversation is None else f"conversation-{conversation}"
        # A conversation can grow later, and a contender that is added then must get the same task.
        spec = {"exchanges": _members(db, conversation) if conversation else [exchange_id]} if follow else None
        prompt = stored.last_user_text(db, exchange_id)
        yield Task(unit if follow else key, unit, prompt, source_exchange_id=exchange_id, spec=spec)


def _openings(db: Db, wanted: Selection) -> list[int]:
    """A sample or a limit counts conversations here."""
    first = tuple(stored.openings(db, wanted, None if wanted.sample else wanted.limit))
    drawn = Selection(ids=first, sample=wanted.sample, seed=wanted.seed, limit=wanted.limit)
    return selected_ids(db, drawn) if first else []


def _members(db: Db, conversation: int) -> list[int]:
    return selected_ids(db, Selection(conversations=(conversation,), generation=True))
