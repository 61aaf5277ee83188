"""What `--try-fixes` found, as it is stored and as it is printed. The names of these fields are a stored format."""

import dataclasses
import json
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tapbench.output.commands import pasteable
from tapbench.output.text import counted
from tapbench.store import runs
from tapbench.store.database import Db
from tapbench.store.runs import Task
from tapbench.verify.stored import Case
from tapbench.wire.model import Json

REWRITTEN = "(rewritten)"
"""Stands for a field's new value that is too long to show."""
_UNIT = "cures"


@dataclass(frozen=True, slots=True)
class Edit:
    remedy: str
    words: str
    fields: dict[str, Json]
    """The top-level fields that it set in the fault's latest request. None takes a field away."""


@dataclass(frozen=True, slots=True)
class Worked:
    start: list[str] | None
    """The whole command line, with {port} left in. None for a target that tapbench does not start."""
    edits: list[Edit]
    env: dict[str, str]
    """The variables that were added or changed."""
    changes: list[str]
    """How `start` and `env` differ from the target's own, in words."""
    uncovered: list[str]
    """The codes of the findings that came in the fault's place, and that nothing cured."""


@dataclass(frozen=True, slots=True)
class SearchEnding:
    tries: int
    stopped: str | None = None
    """Why the search ended early."""
    needs_start: bool = False
    """Some remedies change the server's command line, and the target has none."""


@dataclass(frozen=True, slots=True)
class Searched:
    fault_id: int | None
    """None for the cures of all faults together."""
    search: SearchEnding
    worked: Worked | None


def save(db: Db, run_id: int, case: Case, searched: Searched) -> None:
    """Store it as a task, since an edit may quote the request and must go when that is forgotten."""
    key, source = f"{_UNIT}-{searched.fault_id or 'together'}", case.tasks[0].source_exchange_id
    if all(task.key != key for task in runs.tasks_of(db, run_id, _UNIT)):
        runs.add_tasks(db, run_id, [Task(key, _UNIT, source_exchange_id=source, spec=dataclasses.asdict(searched))])


def searches_of(db: Db, run_id: int) -> dict[int | None, Searched]:
    found = (runs.typed(task.spec, Searched) for task in runs.tasks_of(db, run_id, _UNIT) if task.spec)
    return {searched.fault_id: searched for searched in found}


def search_lines(fault_id: int, code: str, search: SearchEnding, worked: Worked | None) -> Iterator[str]:
    tries = counted(search.tries, "try", "tries")
    if worked:
        early = f"; {search.stopped}, so a smaller or a better one may exist" if search.stopped else ""
        yield f"This change cured it (found in {tries}{early}):"
        yield from worked_lines(worked, code)
    elif search.stopped:
        yield f"Nothing worked in {tries}, and then {search.stopped}."
    elif search.tries:
        yield f"Nothing worked: no remedy cured it, in {tries}."
    else:
        yield "Nothing was tried: tapbench cannot apply this fix here, so apply it yourself."
    if search.needs_start:
        example = pasteable("verify", fault_id, "--try-fixes", "--to", "NAME")
        yield f"To try changes to the server's command line, give a target a `start` and run: {example}"


def worked_lines(worked: Worked, code: str | None = None) -> Iterator[str]:
    if worked.changes:
        yield f"  On the server: {', '.join(worked.changes)}. In tapbench.toml:"
        yield f"    start = {json.dumps(worked.start, ensure_ascii=False)}"
        yield from (f"    env.{name} = {json.dumps(value)}" for name, value in worked.env.items())
        yield "  In a shell, with PORT set:"
        variables = (f"{name}={shlex.quote(value)}" for name, value in worked.env.items())
        yield "    " + " ".join([*variables, *map(_shell_word, worked.start or ())])
    for edit in worked.edits:
        yield f"  In the request: {edit.words}"
        for name, value in edit.fields.items():
            if value != REWRITTEN:
                yield (
                    f"    no {name}" if value is None else f"    {json.dumps({name: value}, ensure_ascii=False)[1:-1]}"
                )
    if worked.uncovered:
        yield f"  It uncovers {uncovered_in_words(worked.uncovered, code)}, which nothing cured."


def uncovered_in_words(uncovered: Iterable[str], cured_code: str | None) -> str:
    return ", ".join(f"{code} with another cause" if code == cured_code else code for code in sorted(uncovered))


def _shell_word(word: str) -> str:
    """Quote a word of `start`, but for its port and a leading ~/, which tapbench too fills in."""
    home, rest = ("~/", word[2:]) if word.startswith("~/") else ("", word)
    return home + '"$PORT"'.join(piece and shlex.quote(piece) for piece in rest.split("{port}")) or "''"
