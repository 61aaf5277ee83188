"""Options that several commands share, so that they mean the same everywhere, and the one way to print a result."""

import functools
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

if TYPE_CHECKING:
    from tapbench.output.document import Block

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]


class _FromOne(click.ParamType):  # type: ignore[type-arg]
    """click.IntRange would print its upper bound in --help, and these bounds only guard SQLite's integers."""

    name = "integer"

    def __init__(self, highest: int) -> None:
        self._highest = highest

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        number: int = click.INT.convert(value, param, ctx)
        if not 1 <= number <= self._highest:
            self.fail(f"{number} is too large." if number > 0 else f"it must be 1 or more, not {number}.", param, ctx)
        return number


ID = _FromOne(2**63 - 1)
COUNT = _FromOne(2**31)
PORT = click.IntRange(0, 65535)


def stacked(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda done, decorate: decorate(done), reversed(decorators), function)


def _database(_context: click.Context, _parameter: click.Parameter, path: Path | None) -> Path:
    from tapbench.config import default_database

    return path.expanduser() if path else default_database()


def _config(_context: click.Context, _parameter: click.Parameter, path: Path | None) -> Any:
    from tapbench.config import load_config

    return load_config(path)


database = click.option(
    "--db",
    "database",
    type=click.Path(path_type=Path, readable=False),
    envvar="TAPBENCH_DB",
    callback=_database,
    help="The database. Default: $TAPBENCH_DB, else tapbench.db in your data folder.",
)
_config_option = functools.partial(
    click.option,
    "--config",
    type=click.Path(path_type=Path, readable=False),
    help="The settings. Default: ./tapbench.toml, else the one in your config folder.",
)
config = _config_option(callback=_config)
config_unused = _config_option(expose_value=False, hidden=True)  # so that a script can pass --config to every command
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
ui_address = stacked(
    click.option("--ui-host", default="127.0.0.1", show_default=True, help="The address on which the UI listens."),
    click.option("--ui-port", type=PORT, default=8485, show_default=True, metavar="PORT", help="The UI's port."),
)


def output_format(*extra: str) -> Decorator:
    """--format and --json, which the command receives as one `form`."""

    def merge(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(as_json: bool, form: str, **rest: Any) -> Any:
            return function(form="json" if as_json else form, **rest)

        return call

    forms = click.Choice(["table", "markdown", *extra, "json"])
    return stacked(click.option("--format", "form", type=forms, default="table", help="How to print."), as_json, merge)


class Size(click.ParamType):  # type: ignore[type-arg]
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmg])i?)?b?", str(value).strip().lower())
        if not match or not (size := int(float(match[1]) * 1024 ** " kmg".index(match[2] or " "))):
            self.fail(f"{value!r} is not a size such as 500KiB, 128MiB or 1GiB.", param, ctx)
        return size


def print_json(data: Any, *, indent: int | None = 2) -> None:
    """ASCII only, so that no control character reaches the terminal. Dataclasses become objects."""
    import dataclasses
    import json

    def plain(value: Any) -> Any:
        return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else str(value)  # type: ignore[arg-type]

    click.echo(json.dumps(data, indent=indent, default=plain))


def emit(form: str, data: Any, blocks: "Iterable[Block]") -> None:
    """Print `data` as JSON, or `blocks` as a table or Markdown."""
    from tapbench.output.document import as_markdown, as_text

    if form == "json":
        print_json(data)
    else:
        click.echo(as_markdown(blocks) if form == "markdown" else as_text(blocks))
