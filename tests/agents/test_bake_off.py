"""`--agent` on `bench` and `ask`, with a program that stands in for the agent."""

import json
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tapbench.agents.registry import agent_named
from tapbench.config import Target
from tapbench.errors import UsageError
from tapbench.runs.agents.matrix import agents_on
from tests.support import stand_in_agent
from tests.support.product import Process, Proxy, rows, tapbench, wait_until
from tests.support.stand_ins import greeting, listing
from tests.support.upstream import Upstream, call, chat_reply

KEY = "the-key-of-the-target"
BATTERY = """version: 1
tools:
  - name: count_seeds
    description: Count the seeds.
    parameters: {type: object, properties: {}}
    results: [{result: {seeds: 41}}]
tasks:
  - {name: count, conversation: seeds, user: Count the seeds, expect: {calls: [{tool: count_seeds}], answer: [41]}}
  - {name: recall, conversation: seeds, user: Say that again, expect: {max_calls: 0, answer: [41]}}
"""


class Desk:
    """A user's folder, with the stand-in on PATH."""

    def __init__(self, folder, database):
        self.folder, self.database, self.temporary = folder, database, folder / "temporary"
        self.temporary.mkdir()
        self._notes = stand_in_agent.install(folder)
        path = f"{folder}{os.pathsep}{os.defpath}"
        self.options = {"env": os.environ | {"PATH": path, "TMPDIR": str(self.temporary), "KEY": KEY}, "cwd": folder}

    def run(self, *arguments, status=0):
        return tapbench(*arguments, "--db", self.database, status=status, **self.options)

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")

    @property
    def notes(self):
        lines = self._notes.read_text(encoding="utf-8").splitlines() if self._notes.exists() else []
        return [json.loads(line) for line in lines]

    def leftovers(self):
        ids = [pid for note in self.notes for pid in note["pids"]]
        alive = [pid for pid in ids if psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE]
        return [*alive, *self.temporary.iterdir()]


@pytest.fixture
def desk(tmp_path, database):
    return Desk(tmp_path, database)


def counting(seen):
    """Call the tool once in a conversation, and then say what it returned."""
    results = [message["content"] for message in seen.json["messages"] if message["role"] == "tool"]
    return chat_reply(results[0]) if results else chat_reply(None, [call("mcp__app__count_seeds", {})])


def test_an_agent_gets_its_tools_keeps_its_session_and_leaves_neither_the_key_nor_anything_else(desk):
    desk.write("seeds.yaml", BATTERY)
    with Upstream(counting, probes=listing("small")) as server:
        desk.write("tapbench.toml", f'[targets.qwen]\nurl = "{server.url}"\napi_key_env = "KEY"')
        done = desk.run("bench", "seeds.yaml", "--agent", "pi", "--to", "qwen", "--json")

    trials = rows(desk.database, "select contender, passed, n_tools, json_extract(detail, '$.mcp_calls') from trials")
    assert trials == [("pi@qwen", 1, 1, 1), ("pi@qwen", 1, 0, 0)]
    assert [(cell["framework"], cell["model"]) for cell in json.loads(done.stdout)["matrix"]] == [("pi", "scripted")]
    assert set(rows(desk.database, "select client, upstream from exchanges")) == {("pi@qwen", "qwen")}
    assert {seen.header("authorization") for seen in server.seen} == {f"Bearer {KEY}"}
    stored = b"".join(
        path.read_bytes() for path in desk.database.parent.glob(f"{desk.database.name}*") if path.is_file()
    )
    assert KEY not in done.stdout + done.stderr + json.dumps(desk.notes) + stored.decode("latin-1")
    [(home, cwd)] = {(note["environment"]["HOME"], note["cwd"]) for note in desk.notes}
    assert [Path(folder).parent.parent for folder in (home, cwd)] == [desk.temporary] * 2
    assert desk.leftovers() == []


def test_a_run_is_resumed_added_to_and_imported_and_names_nobody_even_beside_serve(desk, tmp_path):
    with Upstream(greeting, probes=listing("small")) as server, Proxy(desk.database, server.url) as proxy:
        program = (tmp_path / "pi").read_bytes()
        first = desk.run("ask", "Hello", "--agent", "pi", "--to", f"qwen={server.url}")
        (tmp_path / "pi").write_bytes(program.replace(b"\nmain(", b"\nsys.exit('pi on llama broke')\nmain("))
        added = desk.run("ask", "--add-to", 1, "--agent", "pi", "--to", f"llama={server.url}")
        report = desk.run("report", "--run", 1).stdout
        assert "… exited with status 1" in report
        (tmp_path / "pi").write_bytes(program)
        resumed = desk.run("ask", "--resume", 1, "--retry-errors")
        printed = "".join([report, proxy.output, *(done.stdout + done.stderr for done in (first, added, resumed))])

    assert [name for name in ("pi@", "pi ", "qwen", "llama") if name in printed] == []
    assert "Identical answers are not offered for a vote." in resumed.stdout
    assert len({note["environment"]["HOME"] for note in desk.notes}) == 2
    desk.write("all.jsonl", desk.run("export").stdout)
    tapbench("import", tmp_path / "all.jsonl", "--db", copy := tmp_path / "copy.db")
    sql = """select name, json_extract(target, '$.agent'), answer, completion_tokens
             from contenders join trials on contender = name order by name"""
    assert rows(copy, sql) == [("pi@llama", "pi", "Hello to you", 3), ("pi@qwen", "pi", "Hello to you", 3)]


def test_an_agent_runs_on_each_variant_of_a_server_that_tapbench_starts(desk):
    start = [
        sys.executable,
        str(Path(stand_in_agent.__file__).with_name("startable_server.py")),
        "{port}",
        "ok",
        "{kv}",
    ]
    desk.write("pids", "")
    desk.write("tapbench.toml", f'[targets.own]\nstart = {json.dumps(start)}\nenv = {{ GREETING = "Hi" }}')

    desk.run("ask", "Hello", "--agent", "pi", "--to", "own", "--vary", "kv=a,b")

    answers = rows(desk.database, "select contender, answer from trials order by contender")
    assert answers == [("pi@own[kv=a]", "Hi ['a'], beside 0"), ("pi@own[kv=b]", "Hi ['b'], beside 0")]
    assert desk.leftovers() == []


def test_ctrl_c_leaves_no_process_and_no_file(desk):
    with Upstream(greeting, probes=listing("small")) as server:
        flags = ("--agent", "pi", "--to", server.url, "--db", desk.database)
        with Process("ask", "Hang", *flags, **desk.options) as ask:
            wait_until(lambda: desk.notes)
            assert ask.stop(signal.SIGINT) == 1
            assert "Go on with: tapbench ask --resume 1" in ask.output

    assert desk.leftovers() == []


def test_a_killed_run_leaves_no_process_and_no_file(desk):
    with Upstream(greeting, probes=listing("small")) as server:
        flags = ("--agent", "pi", "--to", server.url, "--db", desk.database)
        with Process("ask", "Hang", *flags, **desk.options) as ask:
            wait_until(lambda: desk.notes)
            assert desk.leftovers()
            ask.stop(signal.SIGKILL)

    wait_until(lambda: desk.leftovers() == [])


def test_what_an_agent_prints_without_its_model_is_no_answer_and_a_server_that_is_down_is_left_for_a_resume(desk):
    with Upstream(greeting) as gone:
        down = gone.url
    with Upstream(greeting, probes=listing("small")) as server:
        desk.run("ask", "Ask nobody", "--agent", "pi", "--to", f"a={server.url}", "--to", f"b={down}", status=1)

    assert rows(desk.database, "select status, error from trials order by contender") == [
        ("error", "pi ended without asking its model.\npi needs a login"),
        ("unreachable", f"no model server answers at {down}. Start it, or wait until it has loaded its model."),
    ]


def test_a_context_that_the_agent_refuses_is_named_and_the_agent_is_not_run(desk):
    (desk.folder / "pi").rename(desk.folder / "hermes")
    with Upstream(greeting, probes=listing("small", context=8192)) as server:
        done = desk.run("bench", "smoke", "--agent", "hermes", "--to", server.url, status=1)

    assert "Hermes Agent refuses a context under 64,000 tokens, and the server's is 8,192" in done.stderr
    assert desk.notes == []


def test_the_live_logs_hide_an_agent_whose_answer_waits_for_a_vote(desk):
    with Upstream(greeting) as server, Proxy(desk.database, server.url) as proxy:
        desk.write("tapbench.toml", f'[targets.own]\nurl = "{proxy.url}/t/secret/v1"\nclient = "secret"')
        with Process("log", "--follow", "--db", desk.database) as log:
            desk.run("ask", "Hello", "--to", "own", "--to", f"bare={server.url}")
            for live in (proxy, log):
                live.wait_for(r"#\d+  \S+  \(hidden for a blind vote\)")
            assert log.stop(signal.SIGINT) == 0
            assert "secret" not in proxy.output + log.output


SERVER = Target("qwen", "http://127.0.0.1:8080", model="small")


@pytest.mark.parametrize(
    ("targets", "name", "message"),
    [
        ([SERVER], "hermes", "Hermes Agent is not installed: there is no program named hermes on PATH"),
        ([SERVER], "aider", "aider cannot use the tools of an MCP server"),
        ([], "pi", "--agent runs on the --to targets, and there is none"),
        ([Target("own", command=("own",))], "pi", "target own is an agent itself"),
        ([Target("qwen", SERVER.url, dialect="chat")], "codex", "Codex needs the responses API"),
    ],
)
def test_a_pair_that_cannot_work_is_refused_with_its_cause(desk, monkeypatch, targets, name, message):
    (desk.folder / "codex").symlink_to("pi")
    monkeypatch.setenv("PATH", str(desk.folder))
    with pytest.raises(UsageError, match=message):
        agents_on(targets, [name], with_tools=True)


def test_a_server_with_several_models_needs_one_chosen(desk, monkeypatch):
    monkeypatch.setenv("PATH", str(desk.folder))
    with (
        Upstream(probes=listing("a", "b")) as server,
        pytest.raises(UsageError, match="names no model, and there are 2"),
    ):
        agents_on([Target("qwen", server.url)], ["pi"])


def test_aiders_own_lines_are_no_part_of_its_answer():
    printed = (
        "A warning\n\nAider v0.86.2\nModel: openai/qwen\nGit repo: none\n\nOne.\n\nTwo.\n\nTokens: 5k sent, 3 received."
    )
    assert agent_named("aider").answer_in(printed) == "One.\n\nTwo."
