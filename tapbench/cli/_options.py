"""Options that several commands share, so that they mean the same everywhere."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import click

from tapbench.cli import _values as values
from tapbench.errors import UsageError
from tapbench.output import commands

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]


def stacked(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda done, decorate: decorate(done), reversed(decorators), function)


def given() -> set[str]:
    """Return the long names of the flags that were typed on this command line."""
    context, typed = click.get_current_context(), click.core.ParameterSource.COMMANDLINE
    return {p.opts[0] for p in context.command.params if context.get_parameter_source(p.name or "") is typed}


def refuse(flags: set[str], message: str) -> None:
    """Raise a usage error if one of these flags was typed. The flag takes the place of {} in `message`."""
    if found := flags & given():
        raise UsageError(message.format(min(found)))


def _database(_context: click.Context, _parameter: click.Parameter, path: Path | None) -> Path:
    from tapbench.config import default_database

    commands.remember("--db", path if path != default_database() or "TAPBENCH_DB" in os.environ else None)
    return path or default_database()


def _config(_context: click.Context, _parameter: click.Parameter, path: Path | None) -> Any:
    from tapbench.config import load_config

    commands.remember("--config", path)
    return load_config(path)


database = click.option(
    "--db",
    "database",
    type=values.FILE,
    envvar="TAPBENCH_DB",
    callback=_database,
    help="The database. Default: $TAPBENCH_DB, else tapbench.db in your data folder.",
)
config = click.option(
    "--config",
    type=values.FILE,
    callback=_config,
    help="The settings. Default: ./tapbench.toml, else the one in your config folder.",
)
# Commands that need no database or settings accept these, so that a script can pass both to every command.
_unused = functools.partial(
    click.option,
    type=values.FILE,
    expose_value=False,
    hidden=True,
    callback=lambda _context, parameter, path: commands.remember(parameter.opts[0], path),
)
database_unused = _unused("--db")
config_unused = _unused("--config")


def _port(default: int) -> Decorator:
    return click.option("--port", type=values.PORT, default=default, show_default=True, help="The proxy's port.")


def _ui_address(port: int) -> Decorator:
    return stacked(
        click.option("--ui-host", default="127.0.0.1", show_default=True, metavar="HOST", help="The UI's address."),
        click.option("--ui-port", type=values.PORT, default=port, show_default=True, help="The UI's port."),
    )


proxy_port = _port(8484)
ui_address = _ui_address(8485)
fail_on = click.option(
    "--fail-on", type=click.Choice(["error", "warning", "note"]), help="Exit 1 if a finding is this severe, or worse."
)
no_ui = click.option("--no-ui", is_flag=True, help="Do not start the UI.")
reveal = click.option(
    "--reveal", is_flag=True, help="Show who gave an ask's answers. Your votes on them are then not blind."
)


def _patterns(_context: click.Context, _parameter: click.Parameter, patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as error:
            raise click.BadParameter(f"{pattern!r} is not a regular expression: {error}.") from None
    return patterns


def proxy(*, port: int, ui_port: int) -> Decorator:
    """Add the options that `serve` and `launch` share."""
    return stacked(
        click.option(
            "--playback", is_flag=True, help="Answer from the recording, with no upstream, and record nothing."
        ),
        click.option(
            "--ignore",
            multiple=True,
            metavar="REGEX",
            callback=_patterns,
            help="With --playback, text that may differ from the recording. Can be repeated.",
        ),
        click.option("--host", default="127.0.0.1", show_default=True, metavar="HOST", help="The proxy's address."),
        _port(port),
        _ui_address(ui_port),
        no_ui,
        click.option(
            "--max-body",
            type=values.SIZE,
            help="Larger requests get a 413. Default: 128MiB for a generation, and no limit for others.",
        ),
        click.option("--record-all", is_flag=True, help="Also record successful GETs of /health, /metrics and /slots."),
        click.option("--no-probe", is_flag=True, help="Do not ask the server about itself or to render prompts."),
    )


def context(default: int | None) -> Decorator:
    text = "The tokens of context that the server should give one request."
    return click.option("--context", type=values.COUNT, default=default, show_default=True, help=text)


_json = functools.partial(click.option, "--json", is_flag=True, help="Print JSON.")
as_json = _json("form", callback=lambda _context, _parameter, wanted: "json" if wanted else "table")


def output_format(*extra: str) -> Decorator:
    """Add --format and --json. The command receives one `form`, as it does with --json alone."""

    def merge(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(as_json: bool, form: str, **rest: Any) -> Any:
            if as_json and form != "json":
                refuse({"--format"}, "give {} or --json, not both.")
            return function(form="json" if as_json else form, **rest)

        return call

    forms = click.Choice(["table", "markdown", *extra, "json"])
    choose = click.option("--format", "form", type=forms, default="table", show_default=True, help="How to print.")
    return stacked(choose, _json("as_json"), merge)
