"""All the commands side by side."""

import inspect
import re
import shlex
import subprocess
import sys
from collections import defaultdict

import click
import pytest

from reference.commands import commands
from tapbench.cli import main
from tests.support.product import tapbench

COMMANDS = commands()
OPTIONS = [
    (name, option)
    for name, command in COMMANDS.items()
    for option in command.params
    if isinstance(option, click.Option) and not option.hidden
]
# The commands in which a shared flag has other help than in the rest, since it does another thing with the same value.
OWN_HELP = {
    "--client": {"connect", "launch", "mcp"},
    "--db": {"demo"},
    "--finding": {"ablate", "repro"},
    "--follow": {"export", "log", "replay"},
    "--format": {"export"},
    "--model": {"connect", "launch"},
    "--port": {"mcp"},
    "--run": {"rate", "report"},
    "--scrub": {"show"},
    "--session": {"show"},
    "--tag": {"report"},
    "--to": {"ablate", "repro", "verify"},
    "--upstream": {"connect", "launch", "serve"},
}


def by_flag(describe, leaving=None):
    seen = defaultdict(set)
    for name, option in OPTIONS:
        if name not in (leaving or {}).get(option.opts[0], ()):
            seen[option.opts[0]].add(describe(option))
    return {flag: kinds for flag, kinds in seen.items() if len(kinds) > 1}


def test_a_flag_takes_the_same_kind_of_value_in_every_command():
    def value(option):
        return "a choice" if isinstance(option.type, click.Choice) else option.make_metavar(click.Context(main))

    assert by_flag(value) == {"--run": {"ID", "ID[,ID]"}, "--session": {"[ID]", "ID[,ID]"}}


def test_a_flag_has_the_same_help_in_every_command():
    assert (
        by_flag(
            lambda option: re.sub(r" (Default: only a limit|Can be repeated, to compare).*", "", option.help), OWN_HELP
        )
        == {}
    )


def test_no_two_flags_have_the_same_help_and_no_short_flag_stands_for_two():
    flags = defaultdict(set)
    for _, option in OPTIONS:
        for key in (option.help, *option.opts[1:]):
            flags[key].add(option.opts[0])
    assert [same for same in flags.values() if len(same) > 1] == []


def test_help_says_which_flags_can_be_repeated():
    wrong = {(name, o.opts[0]) for name, o in OPTIONS if o.multiple != ("Can be repeated" in o.help)}
    refuse_a_second = {(name, flag) for name in ("ablate", "repro", "verify") for flag in ("--to", "--model")}
    assert wrong == refuse_a_second | {("doctor", "--model")}


def test_every_command_takes_db_and_config_and_each_that_reports_takes_json():
    def without(flag):
        return {name for name, command in COMMANDS.items() if not any(flag in p.opts for p in command.params)}

    assert without("--db") == without("--config") == set()
    assert without("--json") == {"demo", "export", "launch", "mcp", "rate", "serve", "telegram", "ui"}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_parses(name):
    examples = re.split(r"Examples?:\n", inspect.cleandoc(COMMANDS[name].help))[1].splitlines()
    assert examples
    for example in examples:
        words = shlex.split(example.split(" > ")[0].split("tapbench ", 1)[1])
        assert words[0] == name
        COMMANDS[name].make_context(name, words[1:])


def test_the_first_help_says_where_to_start_and_lists_each_command_once_under_its_job():
    printed = tapbench("--help").stdout
    steps = [shlex.split(line, comments=True) for line in re.findall(r"^    tapbench (.*)", printed, re.MULTILINE)]
    assert [name for name, *_ in steps] == ["demo", "launch"]
    for name, *words in steps:
        COMMANDS[name].make_context(name, words)
    jobs = printed.split("Show this message and exit.")[1]
    listed = re.findall(r"^  ([a-z]+)  +[A-Z]", jobs, re.MULTILINE)
    assert jobs.startswith("\n\nFind and fix a fault, in this order:\n")
    assert listed[:4] == ["launch", "findings", "verify", "profile"]
    assert sorted(listed) == sorted(COMMANDS)
    assert "More:" not in jobs, "add the new command to a job in tapbench/cli/__init__.py"
    assert "..." not in jobs


def test_help_imports_no_library_but_click():
    script = (
        "import sys; before = set(sys.modules); from tapbench.cli import main; main(['-h'], standalone_mode=False);"
        "print(sorted({name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("['click', 'tapbench']\n")
