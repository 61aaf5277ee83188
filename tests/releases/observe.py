"""What a user's program can see of the database in the working folder, and of tapbench itself."""

import inspect
import json
import tomllib
from pathlib import Path

from click.testing import CliRunner

import reference
import tapbench
from reference.commands import commands
from tapbench.cli import main
from tapbench.diagnose.judge import RULES
from tapbench.files import bundled
from tapbench.testing.fixture import MadeCall, TapbenchProxy
from tapbench.web.app import ROUTES
from tests.support.product import rows
from tests.support.upstream import call, chat_reply, json_reply

DB = Path("tapbench.db")
PROJECT = Path(__file__).parents[2]
RELEASE = tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
_FINDING_FIELDS = ("code", "layer", "severity", "evidence", "fix", "inferred")
_REPORTING = ("log", "findings", "report", "bench", "show 1", "show 1 --budget", "connect openai")


def model(seen):
    """It calls the first tool after a user's message, and otherwise talks."""
    if seen.path == "/v1/traces":
        return json_reply({})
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
    """List each flag, choice, route, finding code, SQL name and Python name, and the fields of the reports' --json."""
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
    return found | {*_sql_names(), *_python_names()}  # the commands above have migrated the database


def _sql_names():
    for name, listed in public_tables().items():
        yield from (f"sql {name}.{column}" for column in listed["columns"])
    metadata = json.loads(bundled("datasette-metadata.json").read_text(encoding="utf-8"))
    yield from (f"query {name}" for name in metadata["databases"]["tapbench"]["queries"])


def _python_names():
    members = {
        "tapbench": tapbench.__all__,
        "tapbench.check": inspect.signature(tapbench.check).parameters,
        "tapbench.Finding": [name for name in _FINDING_FIELDS if name in tapbench.Finding.__annotations__],
        "tapbench_proxy": dir(TapbenchProxy("", None, [])),
        "tapbench_proxy.calls[]": MadeCall._fields,
    }
    for owner, names in members.items():
        yield from (f"python {owner} {name}" for name in names if not name.startswith("_"))


def _paths(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _paths(item, f"{path}.{key}")
