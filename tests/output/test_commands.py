import ast
import re
import subprocess
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import replay
import tapbench
from tapbench.cli import main
from tapbench.output import commands
from tapbench.output.commands import pasteable, with_pasteable_commands
from tests.support.product import Proxy

NAMES = main.list_commands(click.Context(main))
COMMAND = re.compile(rf"\btapbench (?:(?:{'|'.join(NAMES)})\b|\{{(?!\w+\}} (?:is|has)))[^`\n]*")
MENTIONS = {  # These name a command, and are not there to be run.
    "another `tapbench telegram` is using",
    "was made by `tapbench {",
    "with which `tapbench export --format jsonl` begins",
    "Restart tapbench serve with a larger --max-body",
    "tapbench {context.invoked_subcommand",
}


def printed_texts(path):
    """Every string of a module but its docstrings and help, or a template's text."""
    if path.suffix == ".html":
        return path.read_text().splitlines()
    nodes = list(ast.walk(ast.parse(path.read_text())))
    unprinted = [node.value for node in nodes if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)]
    unprinted += [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "help"]
    unprinted += [part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values]
    skipped = set(map(id, unprinted))
    return [ast.unparse(n) for n in nodes if isinstance(n, ast.Constant | ast.JoinedStr) and id(n) not in skipped]


def bypasses(path):
    for text in printed_texts(path):
        if path.name != "commands.py" and not any(mention in text for mention in MENTIONS):
            for command in COMMAND.findall(text):
                is_completed = with_pasteable_commands(f"`{command}`", 1) != f"`{command}`"
                if not (is_completed and "diagnose" in path.parts):
                    yield f"{path.name}: {command}"


@pytest.fixture
def elsewhere(monkeypatch):
    monkeypatch.setattr(commands, "file_options", {"--db": "/my data/it's.db", "--config": "/t.toml"})


def test_no_printed_command_bypasses_the_helper(elsewhere):
    folders = (Path(package.__file__).parent for package in (tapbench, replay))
    files = [path for folder in folders for path in folder.rglob("*") if path.suffix in (".py", ".html")]
    assert [found for path in files for found in bypasses(path)] == [], "write it with output.commands.pasteable"


def test_that_check_sees_a_bypass_and_passes_over_a_docstring():
    Path("a.py").write_text('"""tapbench log"""\nprint(f"Go on: tapbench {kind} --resume 1", "See `tapbench rate`.")')
    assert list(bypasses(Path("a.py"))) == ["a.py: tapbench {kind} --resume 1'", "a.py: tapbench rate"]


def test_a_shell_reads_the_files_back_and_they_stand_before_an_agents_own_arguments(elsewhere):
    line = pasteable("launch", "--to", "a[k=$v]", "--", "claude")
    read = subprocess.run(["sh", "-c", f"printf '%s\\n' {line}"], capture_output=True, text=True, check=True).stdout
    assert read.splitlines() == [
        *("tapbench", "launch", "--to", "a[k=$v]", "--db", "/my data/it's.db", "--config", "/t.toml", "--", "claude")
    ]


def test_the_settings_are_named_for_just_the_commands_that_read_them():
    commands_by_name = {name: main.get_command(click.Context(main), name) for name in NAMES}
    reading = {
        name for name, c in commands_by_name.items() if any(p.name == "config" and p.expose_value for p in c.params)
    }
    assert set(NAMES) - reading == commands.WITHOUT_SETTINGS


def test_a_findings_command_gets_the_exchanges_id_and_the_files(monkeypatch):
    monkeypatch.setattr(commands, "file_options", {"--db": "/a.db"})
    said = with_pasteable_commands("Send fewer; `tapbench show ID --budget` sizes each. `tapbench forget --all`", 7)
    assert said == "Send fewer; `tapbench show 7 --budget --db /a.db` sizes each. `tapbench forget --all`"


def test_an_error_names_another_database_and_leaves_the_default_one_out(db, database, monkeypatch):
    said = CliRunner().invoke(main, ["show", "9", "--db", "tap.db"]).output
    assert f"`tapbench log --db {database}` lists them." in said
    monkeypatch.delenv("TAPBENCH_DB")
    monkeypatch.setattr("tapbench.config.default_database", lambda: database)
    assert "`tapbench log` lists them." in CliRunner().invoke(main, ["show", "9"]).output


def test_a_page_names_the_files_of_the_serve_that_started_it(database, upstream):
    Path("mine.toml").write_text("")
    with Proxy(database, upstream.url, flags=("--config", "mine.toml"), ui=True) as proxy:
        page = proxy.client.get(f"{proxy.ui_url}/-/runs").text
    assert f"tapbench ask PROMPT --db {database} --config {Path('mine.toml').absolute()}</code>" in page
