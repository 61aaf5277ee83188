"""Chooses the captures and the contenders. A task is one capture, or with `follow` one whole conversation."""

import dataclasses
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TypedDict

from replay import baseline, captures, edits
from tapbench.config import Config, Target
from tapbench.errors import NotFound
from tapbench.output.text import counted
from tapbench.runs.lifecycle import ExistingRun, NewRun, RunRequest
from tapbench.store import replay as stored
from tapbench.store import runs
from tapbench.store.database import Db
from tapbench.store.runs import Contender, Run, Task
from tapbench.store.selection import Selection, selected_ids
from tapbench.wire.model import Json

KIND = "replay"
_IDS_SHOWN = 5


class ReplaySettings(TypedDict, total=False):
    selection: dict[str, Json]
    follow: bool
    include_refused: bool
    left_out: int


class FollowSpec(TypedDict):
    exchanges: Sequence[int]
    """The captures of the conversation. An import leaves out one that was deleted."""


@dataclasses.dataclass(frozen=True, slots=True)
class Work:
    """What each contender is given."""

    exchange_ids: Sequence[int]
    """Oldest first. With `follow`, the capture that opens each conversation."""
    repeats: int
    follow: bool
    source: Selection | int
    """What chose the captures: a selection, or the id of the stored run that has them."""
    include_refused: bool = False
    """Whether what the server did not accept from a web page is sent too."""
    left_out: Sequence[int] = ()
    """The captures that match, and are not sent for that reason."""


def choose(db: Db, selection: Selection, repeats: int, follow: bool, include_refused: bool = False) -> Work:
    """Select the captures. With `follow`, a conversation is chosen if any of its exchanges is selected."""
    origins = selection.origins or (() if selection.runs else ("proxy",))
    wanted = dataclasses.replace(selection, origins=origins, generation=True)
    pick = _openings if follow else selected_ids
    chosen, left_out = pick(db, wanted), list[int]()
    if not include_refused and _holds_refused(db, wanted, chosen, follow):
        left_out = captures.refused_from_pages(db, wanted)
        chosen = pick(db, captures.narrowed(wanted, f"id not in ({','.join(map(str, left_out))})"))
    if left_out and not chosen:
        raise NotFound(f"nothing to replay: {why_left_out(left_out)}")
    if not chosen:
        hint = "" if selection.origins or selection.runs else " Without --origin or --run, only proxied ones count."
        raise NotFound(f"nothing to replay: no captured generation request matches.{hint}")
    return Work(chosen, repeats, follow, selection, include_refused, left_out)


def of_run(db: Db, run_id: int) -> Work:
    run = runs.get(db, run_id, KIND)
    return Work(stored.sources(db, run_id), run.repeats, follows(run), run_id, includes_refused(run))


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


def why_left_out(ids: Sequence[int]) -> str:
    """Say which captures are not sent, since the server did not accept them from a web page."""
    latest = ("…, " if len(ids) > _IDS_SHOWN else "") + ", ".join(f"#{each}" for each in ids[-_IDS_SHOWN:])
    return (
        f"left out {counted(len(ids), 'request')} that a web page sent and the server refused or never answered "
        f"({latest}). To send such requests, add --include-refused."
    )


def request(db: Db, work: Work, contenders: Sequence[Contender]) -> RunRequest:
    """Return the request that gives this work to the contenders, in a new run or in the one that it came from."""
    if isinstance(work.source, int):
        return ExistingRun(work.source, contenders)
    filters = {name: value for name, value in dataclasses.asdict(work.source).items() if value}
    settings = ReplaySettings(selection=filters, follow=work.follow)
    if work.include_refused:
        settings["include_refused"] = True
    if work.left_out:
        settings["left_out"] = len(work.left_out)
    return NewRun(list(_tasks(db, work)), contenders, work.repeats, settings)


def follows(run: Run) -> bool:
    return runs.typed(run.settings, ReplaySettings).get("follow", False)


def includes_refused(run: Run) -> bool:
    return runs.typed(run.settings, ReplaySettings).get("include_refused", False)


def _tasks(db: Db, work: Work) -> Iterator[Task]:
    follow = work.follow
    for exchange_id, conversation in stored.conversations_of(db, work.exchange_ids).items():
        key = f"exchange-{exchange_id}"
        unit = key if conversation is None else f"conversation-{conversation}"
        # A conversation can grow later, and a contender that is added then must get the same task.
        whole = Selection(conversations=(conversation,), generation=True) if follow and conversation else None
        refused = captures.refused_from_pages(db, whole) if whole and not work.include_refused else []
        followed = [each for each in selected_ids(db, whole) if each not in refused] if whole else [exchange_id]
        spec = FollowSpec(exchanges=followed) if follow else None
        prompt = stored.last_user_text(db, exchange_id)
        yield Task(unit if follow else key, unit, prompt, source_exchange_id=exchange_id, spec=spec)


def _holds_refused(db: Db, wanted: Selection, chosen: Sequence[int], follow: bool) -> bool:
    """Check whether a page's refused request is among the chosen, without reading a year's other failures."""
    if wanted.limit or wanted.sample:
        among = f"id in ({','.join(map(str, chosen))})"
        among = f"conversation_id in (select conversation_id from exchanges where {among})" if follow else among
        wanted = captures.narrowed(wanted, among)
    return bool(captures.refused_from_pages(db, wanted))


def _openings(db: Db, wanted: Selection) -> list[int]:
    """Return the first capture of each selected conversation. A sample or a limit counts conversations here."""
    first = tuple(stored.first_requests(db, wanted, None if wanted.sample else wanted.limit))
    drawn = Selection(ids=first, sample=wanted.sample, seed=wanted.seed, limit=wanted.limit)
    return selected_ids(db, drawn) if first else []
