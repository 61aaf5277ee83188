"""The command line. Each public module here is one command, which it names `command`.

A command parses options, calls one function and prints. It imports what it needs inside its body, so --help is quick.
"""

import importlib
import pkgutil
from typing import Any

import click

from tapbench.cli import _completing, _failing  # noqa: F401  importing _completing registers its shells
from tapbench.output.commands import file_options
from tapbench.output.text import tolerate_any_text


class _LazyGroup(click.Group):
    def _modules(self) -> dict[str, str]:
        names = (module.name for module in pkgutil.iter_modules(__path__))
        return {name.removesuffix("_"): name for name in names if not name.startswith("_")}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = self._modules().get(cmd_name)
        return importlib.import_module(f"{__name__}.{module}").command if module else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _failing.report_errors(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        tolerate_any_text()
        ctx.call_on_close(file_options.clear)
        with _failing.report_errors(ctx):
            return super().invoke(ctx)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="tapbench-proxy", prog_name="tapbench")
def main() -> None:
    """Record an agent's traffic, find out why its tool calls fail, and compare models on it.

    \b
    Start here:
      tapbench demo                                    # see it work, offline
      tapbench doctor http://127.0.0.1:8080            # can it call tools?
      tapbench launch -- claude                        # record your agent
      tapbench findings                                # what broke, and the fix

    Each command's --help has an example.
    """
