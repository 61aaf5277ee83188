"""Finished runs with scripted answers, and settings files, for tests of rating."""

import json
from pathlib import Path

from tapbench import ratings
from tapbench.config import Target
from tapbench.store import runs
from tapbench.store.database import writing
from tapbench.store.runs import Contender, Result, Task

ANSWERS = {"hermes": "Take the train.", "openclaw": "Take the bus.", "opencode": "Walk."}


def finished_run(db, count=1, names=("hermes", "openclaw"), *, tags=(), kind="ask", model=None, results=None):
    """Each contender gives its line in ANSWERS to `count` prompts, one contender after the other."""
    tasks = [Task(str(at), str(at), f"Question {at}?", tuple(tags)) for at in range(1, count + 1)]
    contenders = [Contender(Target(name, "http://127.0.0.1:9", model)) for name in names]
    with writing(db):
        run_id = runs.create(db, kind, tasks, contenders, 1, {})
        for contender in contenders:
            result = (results or {}).get(contender.name) or Result(answer=ANSWERS[contender.name], latency_ms=4321)
            for task in tasks:
                runs.end_trial(db, runs.begin_trial(db, run_id, task, contender, 1), result)
        runs.set_status(db, run_id, "done")
    return run_id


def side_of(pair, name):
    return "a" if pair.a == ANSWERS[name] else "b"


def vote_for(db, name, times=1, rater="ann"):
    for _ in range(times):
        pair = ratings.next_pair(db, rater)
        ratings.vote(db, pair.key, side_of(pair, name), rater)


def write_config(extra="", **targets):
    """./tapbench.toml, with every target as a contender."""
    lines = [f"contenders = {json.dumps(list(targets))}", extra]
    for name, settings in targets.items():
        lines += [
            f"[targets.{name}]",
            *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()),
        ]
    Path("tapbench.toml").write_text("\n".join(lines), encoding="utf-8")
