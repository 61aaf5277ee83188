"""Runs, with their contenders, tasks and trials."""

import hashlib
import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias, TypeVar

import msgspec

from tapbench.config import Target
from tapbench.errors import NotFound, TapbenchError, UsageError
from tapbench.output.commands import pasteable
from tapbench.store.database import Db, insert, timestamp, update, writing
from tapbench.wire import jsontext
from tapbench.wire.model import Json

RunStatus: TypeAlias = Literal["running", "done", "stopped", "interrupted"]
TrialStatus: TypeAlias = Literal["running", "done", "error", "timeout", "skipped", "unreachable", "interrupted"]
# The repr of each of these tuples is also a valid SQL list.
UNFINISHED = ("running", "interrupted", "unreachable")
NO_ANSWER = ("error", "timeout", "unreachable")
_NOT_IN_FINGERPRINT = ("api_key_env", "usd_per_hour", "usd_per_million_input", "usd_per_million_output")
_Shape = TypeVar("_Shape")


@dataclass(frozen=True, slots=True)
class Run:
    id: int
    kind: str
    started_at: str
    ended_at: str | None
    status: RunStatus
    repeats: int
    settings: Mapping[str, Json]


@dataclass(frozen=True, slots=True)
class Contender:
    target: Target
    edits: Mapping[str, Json] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def fingerprint(self) -> str:
        settings = {key: value for key, value in self.target.settings().items() if key not in _NOT_IN_FINGERPRINT}
        return hashlib.sha256(json.dumps([settings, self.edits], sort_keys=True).encode()).hexdigest()[:12]


@dataclass(frozen=True, slots=True)
class ServerStart:
    """The latest start of a contender's server."""

    load_ms: float | None = None
    peak_memory_bytes: int | None = None
    server_failure: str | None = None


@dataclass(frozen=True, slots=True)
class Task:
    key: str
    unit: str
    """Tasks that share it are one conversation: they run in order, and count as one in an interval."""
    prompt: str | None = None
    tags: tuple[str, ...] = ()
    source_exchange_id: int | None = None
    spec: Json = None
    """What else is needed to perform the task. Each kind of run declares its shape, and reads it with `typed`."""


@dataclass(frozen=True, slots=True)
class Result:
    """How a trial ended. `done` means that the contender answered, well or badly."""

    status: TrialStatus = "done"
    answer: str | None = None
    error: str | None = None
    reason: str | None = None
    verdict: str | None = None
    passed: bool | None = None
    n_tools: int | None = None
    duplicate_calls: int | None = None
    parse_ok: bool | None = None
    hit_cap: bool | None = None
    latency_ms: float | None = None
    ttft_ms: float | None = None
    cold_start_ms: float | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost_usd: float | None = None
    warm_up: bool = False
    detail: Json = None


@dataclass(frozen=True, slots=True)
class Trial:
    id: int
    run_id: int
    task: Task
    contender: str
    repeat: int
    result: Result


_RESULT_COLUMNS = [column.name for column in fields(Result)]
_FLAGS = ("passed", "parse_ok", "hit_cap", "warm_up")
_TRIALS = """select t.*, k.unit, k.prompt, k.tags, null as spec
             from trials t join tasks k on k.run_id = t.run_id and k.task = t.task"""


def typed(stored: Json, shape: type[_Shape]) -> _Shape:
    """Check a run's settings, a task's spec or a result's detail against the type that its kind of run declares."""
    try:
        return msgspec.convert(stored, shape)
    except msgspec.ValidationError as error:
        raise TapbenchError(f"this run is damaged, or from a newer tapbench: {error} in {shape.__name__}.") from None


def create(
    db: Db, kind: str, tasks: Iterable[Task], contenders: Sequence[Contender], repeats: int, settings: Json
) -> int:
    row = {"uid": secrets.token_hex(16), "kind": kind, "started_at": timestamp(), "status": "running"}
    with writing(db):
        run_id = insert(db, "runs", row | {"repeats": repeats, "settings": jsontext.dumps(settings)})
        add_contenders(db, run_id, contenders)
        add_tasks(db, run_id, tasks)
    return run_id


def add_tasks(db: Db, run_id: int, tasks: Iterable[Task]) -> None:
    db.executemany(
        "insert into tasks (run_id, task, unit, prompt, tags, source_exchange_id, spec) values (?, ?, ?, ?, ?, ?, ?)",
        (
            (run_id, t.key, t.unit, t.prompt, jsontext.dumps(t.tags), t.source_exchange_id, jsontext.dumps(t.spec))
            for t in tasks
        ),
    )


def add_contenders(db: Db, run_id: int, added: Sequence[Contender]) -> None:
    """Add the contenders that the run lacks. Refuse one whose name is in use with other settings."""
    with writing(db):
        present = {contender.name: contender.fingerprint for contender in contenders(db, run_id)}
        for contender in added:
            if contender.name not in present:
                target, edits = jsontext.dumps(contender.target.settings()), jsontext.dumps(contender.edits)
                row = {"run_id": run_id, "name": contender.name, "target": target, "edits": edits}
                insert(db, "contenders", row | {"fingerprint": contender.fingerprint})
            elif present[contender.name] != contender.fingerprint:
                raise UsageError(
                    f"run {run_id} has a contender named {contender.name} with other settings. "
                    "Give this one another name, with --to NAME=URL or in tapbench.toml."
                )


def get(db: Db, run_id: int, kind: str | None = None) -> Run:
    sql = "select id, kind, started_at, ended_at, status, repeats, settings from runs where id = ?"
    row = db.execute(sql, (run_id,)).fetchone()
    if row is None:
        raise NotFound(f"there is no run {run_id}. `{pasteable('status')}` lists the latest.")
    if kind and row["kind"] != kind:
        raise UsageError(f"run {run_id} was made by `tapbench {row['kind']}`, not by `tapbench {kind}`.")
    return Run(**{**row, "settings": jsontext.loads(row["settings"])})


def refuse_imported(db: Db, run_id: int) -> None:
    """Raise if the run was imported. Its commands, URLs and key names came from a file, so it must not be run."""
    if db.execute("select 1 from runs where id = ? and imported", (run_id,)).fetchone():
        raise UsageError(
            f"run {run_id} was imported, so its commands and targets are not this machine's to run. Start a new run."
        )


def latest(db: Db, count: int) -> list[Run]:
    return [get(db, run_id) for (run_id,) in db.execute("select id from runs order by id desc limit ?", (count,))]


def set_status(db: Db, run_id: int, status: RunStatus) -> None:
    update(db, "runs", run_id, {"status": status, "ended_at": None if status == "running" else timestamp()})


def set_settings(db: Db, run_id: int, settings: Mapping[str, Json]) -> None:
    update(db, "runs", run_id, {"settings": jsontext.dumps(settings)})


def contenders(db: Db, run_id: int) -> list[Contender]:
    rows = db.execute("select name, target, edits from contenders where run_id = ? order by rowid", (run_id,))
    return [
        Contender(Target.from_settings(name, jsontext.loads(target)), jsontext.loads(edits))
        for name, target, edits in rows
    ]


def server_starts(db: Db, run_id: int) -> dict[str, ServerStart]:
    sql = "select name, load_ms, peak_memory_bytes, server_failure from contenders where run_id = ?"
    return {name: ServerStart(*figures) for name, *figures in db.execute(sql, (run_id,))}


def set_server_start(db: Db, run_id: int, contender: str, start: ServerStart) -> None:
    db.execute(
        "update contenders set load_ms = ?, peak_memory_bytes = ?, server_failure = ? where run_id = ? and name = ?",
        (start.load_ms, start.peak_memory_bytes, start.server_failure, run_id, contender),
    )


def reopen_failed_trials(db: Db, run_id: int) -> None:
    """Mark the trials that ended in an error or a timeout as unfinished, so that a resume sends them again."""
    db.execute(
        "update trials set status = 'interrupted' where run_id = ? and status in ('error', 'timeout')", (run_id,)
    )


def units(db: Db, run_id: int) -> list[str]:
    rows = db.execute("select unit from tasks where run_id = ? group by unit order by min(id)", (run_id,))
    return [unit for (unit,) in rows]


def tasks_of(db: Db, run_id: int, unit: str) -> list[Task]:
    rows = db.execute("select * from tasks where run_id = ? and unit = ? order by id", (run_id, unit))
    return list(map(_task, rows))


def is_finished(db: Db, run_id: int, task: str, contender: str, repeat: int) -> bool:
    sql = f"""select 1 from trials
              where run_id = ? and task = ? and contender = ? and repeat = ? and status not in {UNFINISHED}"""
    return db.execute(sql, (run_id, task, contender, repeat)).fetchone() is not None


def progress(db: Db, run_id: int, contender: str | None = None) -> tuple[int, int]:
    """Count the finished trials and all that the run will have, for one contender or for all."""
    [(finished, total)] = db.execute(
        f"""select (select count(*) from trials
                    where run_id = ?1 and contender = coalesce(?2, contender) and status not in {UNFINISHED}),
                   (select count(*) from tasks where run_id = ?1) * (select repeats from runs where id = ?1)
                   * (select count(*) from contenders where run_id = ?1 and name = coalesce(?2, name))""",
        (run_id, contender),
    )
    return finished, max(finished, total)  # an ablation repeats a task as often as it needs to


def begin_trial(db: Db, run_id: int, task: Task, contender: Contender, repeat: int) -> int:
    """Mark a trial as running, and return its id. A trial that was begun before keeps its id."""
    [(trial_id,)] = db.execute(
        """insert into trials (run_id, task, contender, repeat, source_exchange_id, client, status, started_at)
           values (?, ?, ?, ?, ?, ?, 'running', ?)
           on conflict (run_id, task, contender, repeat)
           do update set status = 'running', started_at = excluded.started_at, ended_at = null returning id""",
        (run_id, task.key, contender.name, repeat, task.source_exchange_id, contender.target.client, timestamp()),
    )
    return int(trial_id)


def end_trial(db: Db, trial_id: int, result: Result) -> None:
    columns: dict[str, Any] = {name: getattr(result, name) for name in _RESULT_COLUMNS}
    columns = {name: jsontext.clean(value) if isinstance(value, str) else value for name, value in columns.items()}
    detail = None if result.detail is None else jsontext.dumps(result.detail)
    update(db, "trials", trial_id, columns | {"detail": detail, "ended_at": timestamp()})


def trial_under_label(db: Db, client: str, at: str) -> tuple[int, int, bool] | None:
    """Find the agent's trial that was running at that time. Return its id, its run, and whether it has ended since."""
    row = db.execute(
        """select t.id, run_id, t.ended_at from trials t cross join runs r on r.id = run_id
           where client = ? and t.started_at <= ? and not r.imported order by t.started_at desc limit 1""",
        (client, at),
    ).fetchone()
    return (row[0], row[1], row[2] is not None) if row and (row[2] is None or row[2] >= at) else None


def trial(db: Db, trial_id: int) -> Trial:
    row = db.execute(f"{_TRIALS} where t.id = ?", (trial_id,)).fetchone()
    if row is None:
        raise NotFound(f"there is no trial {trial_id}.")
    return _trial(row)


def trials(db: Db, run_id: int) -> Iterator[Trial]:
    """Return a run's trials in the order of their tasks, without the tasks' `spec`."""
    return map(_trial, db.execute(f"{_TRIALS} where t.run_id = ? order by k.id, t.id", (run_id,)))


def _task(row: sqlite3.Row) -> Task:
    tags, spec = tuple(jsontext.loads(row["tags"])), jsontext.loads(row["spec"] or "null")
    return Task(row["task"], row["unit"], row["prompt"], tags, row["source_exchange_id"], spec)


def _trial(row: sqlite3.Row) -> Trial:
    result = {name: row[name] for name in _RESULT_COLUMNS}
    result |= {name: bool(row[name]) for name in _FLAGS if row[name] is not None}
    result["detail"] = jsontext.loads(row["detail"] or "null")
    return Trial(row["id"], row["run_id"], _task(row), row["contender"], row["repeat"], Result(**result))
