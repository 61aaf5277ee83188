"""Chooses the captures and stores the run. A task is one capture, or with `follow` one whole conversation."""

import dataclasses
from collections.abc import Iterator, Sequence

from tapbench.errors import NotFound
from tapbench.store import replay as stored
from tapbench.store import runs
from tapbench.store.database import Db
from tapbench.store.runs import Contender, Run, Task
from tapbench.store.selection import Selection, selected_ids

KIND = "replay"


def choose(db: Db, selection: Selection, *, follow: bool = False) -> list[int]:
    """The captures, oldest first. With `follow`, the one that opens each conversation in which any is selected."""
    origins = selection.origins or (() if selection.runs else ("proxy",))
    wanted = dataclasses.replace(selection, origins=origins, generation=True)
    chosen = _openings(db, wanted) if follow else selected_ids(db, wanted)
    if not chosen:
        hint = "" if selection.origins or selection.runs else " Without --origin or --run, only proxied ones count."
        raise NotFound(f"nothing to replay: no captured generation request matches.{hint}")
    return chosen


def create_run(
    db: Db, selection: Selection, contenders: Sequence[Contender], *, repeats: int = 1, follow: bool = False
) -> int:
    """Store a run and return its id. Nothing is sent."""
    chosen = choose(db, selection, follow=follow)
    filters = {name: value for name, value in dataclasses.asdict(selection).items() if value}
    tasks = _tasks(db, chosen, follow)
    return runs.create(db, KIND, tasks, contenders, repeats, {"selection": filters, "follow": follow})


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
    matching = stored.conversations_of(db, selected_ids(db, dataclasses.replace(wanted, sample=None, limit=None)))
    conversations = {conversation for conversation in matching.values() if conversation is not None}
    first = tuple(_members(db, conversation)[0] for conversation in conversations)
    drawn = Selection(ids=first, sample=wanted.sample, seed=wanted.seed, limit=wanted.limit)
    return selected_ids(db, drawn) if first else []


def _members(db: Db, conversation: int) -> list[int]:
    return selected_ids(db, Selection(conversations=(conversation,), generation=True))
