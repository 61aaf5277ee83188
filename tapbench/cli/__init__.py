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

# The sections of --help. A command that is in none of them is listed last, under "More".
_JOBS = {
    "Find and fix a fault, in this order": ("launch", "findings", "verify", "profile"),
    "Set up": ("demo", "doctor", "serve", "connect", "status"),
    "Look closer": ("log", "show", "ui", "ablate", "repro"),
    "Compare models and agents": ("replay", "bench", "mcp", "ask", "rate", "telegram", "report"),
    "Share or remove recordings": ("export", "import", "prune", "forget"),
}


class _LazyGroup(click.Group):
    def _modules(self) -> dict[str, str]:
        names = (module.name for module in pkgutil.iter_modules(__path__))
        return {name.removesuffix("_"): name for name in names if not name.startswith("_")}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = self._modules().get(cmd_name)
        return importlib.import_module(f"{__name__}.{module}").command if module else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not (ctx.resilient_parsing or args[0] in self._modules() or args[0].startswith("-")):
            from tapbench.validation import suggestion

            ctx.fail(f"No such command {args[0]!r}.{suggestion(args[0], self._modules())}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands = {name: found for name in self.list_commands(ctx) if (found := self.get_command(ctx, name))}
        width = max(map(len, commands))
        others = tuple(name for name in commands if not any(name in names for names in _JOBS.values()))
        for job, names in (_JOBS | {"More": others}).items():
            if names:
                with formatter.section(job):
                    formatter.write_dl([(name.ljust(width), commands[name].get_short_help_str(100)) for name in names])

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
    """Find out why an agent fails or is slow on a local model, and check the fix.

    \b
    Start here:
      tapbench demo                 # see it work, with no model
      tapbench launch -- claude     # or codex, opencode, or any other program

    Each command's --help has an example.
    """
