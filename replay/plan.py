"""Chooses the captures and the contenders. A task is one capture, or with `follow` one whole conversation."""

import dataclasses
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TypedDict

from replay import baseline, edits
from tapbench.config import Config, Target
from tapbench.errors import NotFound
from tapbench.runs.lifecycle import ExistingRun, NewRun, RunRequest
from tapbench.store import replay as stored
from tapbench.store import runs
from tapbench.store.database import Db
from tapbench.store.runs import Contender, Run, Task
from tapbench.store.selection import Selection, selected_ids
from tapbench.wire.model import Json

KIND = "replay"


class ReplaySettings(TypedDict, total=False):
    selection: dict[str, Json]
    follow: bool


class FollowSpec(TypedDict):
    exchanges: Sequence[int | None]
    """The captures of the conversation. An import gives None for one that was deleted."""


@dataclasses.dataclass(frozen=True, slots=True)
class Work:
    """What each contender is given."""

    exchange_ids: Sequence[int]
    """Oldest first. With `follow`, the capture that opens each conversation."""
    repeats: int
    follow: bool
    source: Selection | int
    """What chose the captures: a selection, or the id of the stored run that has them."""


def choose(db: Db, selection: Selection, repeats: int, follow: bool) -> Work:
    """Select the captures. With `follow`, a conversation is chosen if any of its exchanges is selected."""
    origins = selection.origins or (() if selection.runs else ("proxy",))
    wanted = dataclasses.replace(selection, origins=origins, generation=True)
    chosen = _openings(db, wanted) if follow else selected_ids(db, wanted)
    if not chosen:
        hint = "" if selection.origins or selection.runs else " Without --origin or --run, only proxied ones count."
        raise NotFound(f"nothing to replay: no captured generation request matches.{hint}")
    return Work(chosen, repeats, follow, selection)


def of_run(db: Db, run_id: int) -> Work:
    run = runs.get(db, run_id, KIND)
    return Work(stored.sources(db, run_id), run.repeats, follows(run), run_id)


def contenders(
    db: Db, config: Config, work: Work, targets: Sequence[Target], changes: edits.Edits, with_baseline: bool
) -> list[Contender]:
    """Make a contender of each target with these edits, and put the baseline first if it is wanted."""
    edited = [edits.contender(target, changes) for target in targets]
    return baseline.joined(db, config, work.exchange_ids, edited) if with_baseline else edited


def warnings(db: Db, work: Work, changes: edits.Edits) -> list[str]:
    """Name the globs that match no tool in the captures, which are likely to be mistyped."""
    tools, globs = stored.tool_names(db, work.exchange_ids), (*changes.keep_tools, *changes.drop_tools)
    unmatched = [glob for glob in globs if not any(fnmatchcase(tool, glob) for tool in tools)]
    return [f"{glob!r} matches no tool in these captures." for glob in unmatched]


def request(db: Db, work: Work, contenders: Sequence[Contender]) -> RunRequest:
    """Return the request that gives this work to the contenders, in a new run or in the one that it came from."""
    if isinstance(work.source, int):
        return ExistingRun(work.source, contenders)
    filters = {name: value for name, value in dataclasses.asdict(work.source).items() if value}
    tasks = list(_tasks(db, work.exchange_ids, work.follow))
    return NewRun(tasks, contenders, work.repeats, ReplaySettings(selection=filters, follow=work.follow))


def follows(run: Run) -> bool:
    return runs.typed(run.settings, ReplaySettings).get("follow", False)


def _tasks(db: Db, chosen: Sequence[int], follow: bool) -> Iterator[Task]:
    for exchange_id, conversation in stored.conversations_of(db, chosen).items():
        key = f"exchange-{exchange_id}"
        unit = key if conversation is None else f"conversation-{conversation}"
        # A conversation can grow later, and a contender that is added then must get the same task.
        whole = Selection(conversations=(conversation,), generation=True) if follow and conversation else None
        spec = FollowSpec(exchanges=selected_ids(db, whole) if whole else [exchange_id]) if follow else None
        prompt = stored.last_user_text(db, exchange_id)
        yield Task(unit if follow else key, unit, prompt, source_exchange_id=exchange_id, spec=spec)


def _openings(db: Db, wanted: Selection) -> list[int]:
    """Return the first capture of each selected conversation. A sample or a limit counts conversations here."""
    first = tuple(stored.first_requests(db, wanted, None if wanted.sample else wanted.limit))
    drawn = Selection(ids=first, sample=wanted.sample, seed=wanted.seed, limit=wanted.limit)
    return selected_ids(db, drawn) if first else []
