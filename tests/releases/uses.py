"""Uses tapbench as a script would, and notes what the script could rely on: statuses, JSON fields and their types.

`uses.txt` lists the uses. `answers/RELEASE.txt` holds each with the facts that the release itself gave on its own
files. That of 0.1.0 was written by this module in a checkout of 0.1.0, so it uses nothing that 0.1.0 lacks.
"""

import contextlib
import json
import os
import shlex
import signal
import sqlite3
from pathlib import Path

import httpx
from click.testing import CliRunner

from tapbench.cli import main
from tests.releases.observe import DB
from tests.support.product import Process, wait_until

_JSON_TYPES = {bool: "flag", int: "number", float: "number", str: "text", list: "list", dict: "object"}
_ADD = {
    "name": "add",
    "description": "Add.",
    "parameters": {"type": "dict", "properties": {"city": {"type": "string"}}},
}
_FILES = {
    "text.txt": "Be brief.\n",
    "BFCL_v4_simple_python.json": json.dumps(
        {"id": "simple_python_0", "question": [[{"role": "user", "content": "Add Oslo."}]], "function": [_ADD]}
    ),
    "possible_answer/BFCL_v4_simple_python.json": json.dumps(
        {"id": "simple_python_0", "ground_truth": [{"add": {"city": ["Oslo"]}}]}
    ),
}


def listed():
    lines = Path(__file__).with_name("uses.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def answers_file(release):
    return Path(__file__).with_name("answers") / f"{release}.txt"


def read_answers(release):
    lines = answers_file(release).read_text(encoding="utf-8").splitlines()
    return [(use, set(json.loads(facts))) for use, facts in zip(lines[::2], lines[1::2], strict=True)]


def write_answers(release, answers):
    """Leave out a field's bare name where its type implies it."""
    with answers_file(release).open("w", encoding="utf-8") as file:
        for use, facts in answers:
            typed = {fact.rpartition(":")[0] for fact in facts}
            print(use, f"    {json.dumps(sorted(facts - typed), ensure_ascii=False)}", sep="\n", file=file)


def move_to(url, old_url):
    """Point the files in the working folder at a server that is running."""
    settings = Path("tapbench.toml")
    settings.write_text(settings.read_text(encoding="utf-8").replace(old_url, url), encoding="utf-8")
    with contextlib.closing(sqlite3.connect(DB)) as db, db:
        db.execute("update contenders set target = replace(target, ?, ?)", (old_url, url))
        db.execute("update exchanges set upstream_url = ?", (url,))


def play(uses, url):
    """Yield each use with its facts. They run in order, on the files in the working folder."""
    for name, text in _FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    with contextlib.ExitStack() as stack:
        user = _User(url, stack)
        for use in uses:
            verb, *words = (user.fill(word) for word in shlex.split(use))
            yield use, set(getattr(user, verb)(*words))


class _User:
    """Each public method is a first word in uses.txt."""

    def __init__(self, url, stack):
        self._values = {"$URL": url, "$PORT": url.rpartition(":")[2]}
        self._variables = {"TAPBENCH_DB": str(DB), "KEYED_KEY": "key"}
        self._stack = stack
        self._client = stack.enter_context(httpx.Client(trust_env=False, timeout=120))
        self._process = None

    def fill(self, word):
        for name, value in self._values.items():
            word = word.replace(name, value)
        return word

    def tapbench(self, *words):
        done = CliRunner().invoke(main, words, env=self._variables, catch_exceptions=False)
        yield f"exit {done.exit_code}"
        if {"--json", "json"} & set(words) and done.stdout:
            yield from _fields(json.loads(done.stdout), "")

    def ids(self, *filters):
        done = CliRunner().invoke(main, ["log", "--json", *filters], env=self._variables, catch_exceptions=False)
        yield f"ids {[exchange['id'] for exchange in json.loads(done.stdout)]}"

    def start(self, ready, *words):
        self._process = self._stack.enter_context(Process(*words, env=os.environ | self._variables))
        self._process.wait_for(ready)
        yield "ready"

    def stop(self):
        yield f"exit {self._process.stop(signal.SIGINT)}"

    def proxy(self, method, path, body=None):
        root = self._process.wait_for(r"Base URL +(http://[^/]+)")[1]
        yield f"status {self._client.request(method, root + path, content=body).status_code}"

    def ui(self, method, path, body=None):
        root = self._process.wait_for(r"Browse +(http://[^/]+)")[1]
        reply = self._client.request(method, root + path, content=body)
        kind = reply.headers.get("content-type", "").partition(";")[0]
        yield from (f"status {reply.status_code}", f"type {kind}")
        if kind != "application/json":
            return
        value = reply.json()
        if not path.startswith("/-/"):
            yield from (f"column {name}" for name in value["columns"])
            return
        yield from _fields(value, "")
        if isinstance(value.get("pair"), dict):
            self._values["$PAIR"] = value["pair"]["key"]
        if reply.status_code == 202:
            self._values["$RUN"] = run = str(value["run_id"])
            wait_until(lambda: self._client.get(f"{root}/-/api/run/{run}").json()["status"] != "running")


def _fields(value, path):
    if path:
        yield path
    if value is not None:
        yield f"{path}:{_JSON_TYPES[type(value)]}"
    if isinstance(value, list):
        for item in value:
            yield from _fields(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, f"{path}.{key}")
