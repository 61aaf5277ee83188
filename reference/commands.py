"""docs/commands.md, from the click commands in tapbench/cli/."""

import inspect
import re
import textwrap
from collections.abc import Iterable

import click

from reference.markdown import table
from tapbench.cli import main
from tapbench.cli._selection import Filter

_OPENING = """\
# Commands

`tapbench COMMAND --help` says the same at the terminal. [compatibility.md](compatibility.md) gives the exit statuses.
"""
_COMPLETION = """\
## Shell completion

Tab completes commands, options, choices, files, batteries, finding codes and the targets in `tapbench.toml`. With
`tapbench` on your PATH, add the line for your shell:

| shell | file | line |
| --- | --- | --- |
| bash 4.4 or later | `~/.bashrc` | `eval "$(_TAPBENCH_COMPLETE=bash_source tapbench)"` |
| zsh | `~/.zshrc`, after `compinit` | `eval "$(_TAPBENCH_COMPLETE=zsh_source tapbench)"` |
| fish | `~/.config/fish/config.fish` | `_TAPBENCH_COMPLETE=fish_source tapbench \\| source` |
"""
_EVERYWHERE = ("--db", "--config")


def commands() -> dict[str, click.Command]:
    context = click.Context(main)
    return {name: found for name in main.list_commands(context) if (found := main.get_command(context, name))}


def page() -> str:
    found = commands()
    log = found["log"].params
    common = [option for option in log if option.opts[0] in _EVERYWHERE]
    filtering = [f"`{name}`" for name, command in found.items() if _has_filters(command)]
    parts = [
        _OPENING,
        " · ".join(f"[{name}](#{name})" for name in found),
        "## Options of every command",
        _options(common),
        "## Filters",
        f"{', '.join(filtering[:-1])} and {filtering[-1]} choose exchanges with these. Different filters must all "
        "hold.\nOf a repeated filter's values, any one is enough.",
        _options(option for option in log if isinstance(option, Filter)),
        _COMPLETION,
        *(part for name, command in found.items() for part in _section(name, command, common)),
    ]
    return "\n\n".join(part.rstrip() for part in parts if part)


def _has_filters(command: click.Command) -> bool:
    return any(isinstance(option, Filter) for option in command.params)


def _section(name: str, command: click.Command, common: list[click.Parameter]) -> list[str]:
    about, examples = re.split(r"\n\n\x08\nExamples?:\n", inspect.cleandoc(command.help or ""))
    about += " It takes the [filters](#filters)." if _has_filters(command) else ""
    usage = " ".join(command.collect_usage_pieces(click.Context(command)))
    said = {_help(option) for option in common}
    own = [option for option in command.params if not isinstance(option, Filter) and _help(option) not in said]
    return [
        f"## {name}",
        f"`tapbench {name} {usage}`",
        textwrap.fill(" ".join(about.split()), 120, break_on_hyphens=False),
        f"```sh\n{textwrap.dedent(examples)}\n```",
        _options(own),
    ]


def _help(option: click.Parameter) -> tuple[str, str] | None:
    return option.get_help_record(click.Context(main)) if isinstance(option, click.Option) else None


def _options(options: Iterable[click.Parameter]) -> str:
    rows = [(f"`{record[0]}`", record[1].replace("  [", " [")) for option in options if (record := _help(option))]
    return table(("option", "meaning"), rows) if rows else ""
