"""What a user's program can see of the database in the working folder, and of tapbench itself."""

import json
import tomllib
from pathlib import Path

from click.testing import CliRunner

import reference
from reference.commands import commands
from tapbench.cli import main
from tapbench.diagnose.judge import RULES
from tapbench.web.app import ROUTES
from tests.support.product import rows
from tests.support.upstream import call, chat_reply, json_reply

DB = Path("tapbench.db")
_REPORTING = ("log", "findings", "report", "bench", "show 1", "show 1 --budget", "connect openai")


def model(seen):
    """It calls the first tool after a user's message, and otherwise talks."""
    if seen.method == "GET":
        return json_reply({"data": [{"id": "scripted"}]})
    request = seen.json
    options = {"stream": bool(request.get("stream")), "usage": (len(seen.body) // 4, 20)}
    if request.get("tools") and request["messages"][-1]["role"] == "user":
        return chat_reply(None, [call(request["tools"][0]["function"]["name"], {"city": "Oslo"})], **options)
    return chat_reply(f"This is {request.get('model')}.", **options)


def printed(line, database=DB):
    done = CliRunner().invoke(main, [*line.split(), "--db", str(database)], catch_exceptions=False)
    assert done.exit_code == 0, f"{line}: {done.output}"
    return done.stdout_bytes


def table(name, columns, database=DB):
    return sorted((list(row) for row in rows(database, f"select {', '.join(columns)} from {name}")), key=repr)


def public_tables():
    source = Path(reference.__path__[0], "schema.toml").read_text(encoding="utf-8")
    listed = {name: " ".join(entry["columns"]).split() for name, entry in tomllib.loads(source)["tables"].items()}
    return {name: {"columns": columns, "rows": table(name, columns)} for name, columns in listed.items()}


def bodies(database=DB):
    """Both bodies of each exchange, by its uid."""
    return {
        uid: [printed(f"show {number} --raw {side}", database).hex() for side in ("request", "response")]
        for number, uid in rows(database, "select id, uid from exchanges")
    }


def surface():
    """A line for each flag, choice, route, finding code and field of --json."""
    found = {f"route {method} {pattern}" for method, pattern, _ in ROUTES} | {f"code {code}" for code in RULES}
    for name, command in commands().items():
        for parameter in command.params:
            flags = [flag for flag in parameter.opts if flag.startswith("-")] or ["ARGUMENT"]
            choices = ["", *(f"={choice}" for choice in getattr(parameter.type, "choices", ()))]
            found |= {f"flag {name} {flag}{choice}" for flag in flags for choice in choices}
    runs = {f"report --run {number}": kind for number, kind in rows(DB, "select id, kind from runs")}
    for line in (*_REPORTING, *runs):
        value = json.loads(printed(f"{line} --json"))
        found |= {f"json {runs.get(line, line)}: {path}" for path in _paths(value, "")}
    return found


def _paths(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _paths(item, f"{path}.{key}")
