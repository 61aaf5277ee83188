"""The command line. Each public module here is one command, which it names `command`.

A command parses options, calls one function and prints. It imports what it needs inside its body, so --help is quick.
"""

import importlib
import pkgutil
from typing import Any

import click

from tapbench.errors import TapbenchError, UsageError
from tapbench.output.text import safe, tolerate_any_text


class _Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(safe(message))
        self.exit_code = exit_code  # type: ignore[misc]


class _Commands(click.Group):
    def _modules(self) -> dict[str, str]:
        names = (module.name for module in pkgutil.iter_modules(__path__))
        return {name.removesuffix("_"): name for name in names if not name.startswith("_")}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = self._modules().get(cmd_name)
        return importlib.import_module(f"{__name__}.{module}").command if module else None

    def invoke(self, ctx: click.Context) -> Any:
        import sqlite3

        tolerate_any_text()
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            name = f"tapbench {ctx.invoked_subcommand}" if ctx.invoked_subcommand else "tapbench"
            said = " ".join(error.format_message().split())
            raise _Failure(f"{said}{'' if said.endswith(('.', '?', ')')) else '.'} See `{name} --help`.", 2) from None
        except TapbenchError as error:
            raise _Failure(str(error), 2 if isinstance(error, UsageError) else 1) from None
        except sqlite3.DatabaseError as error:
            busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            advice = " Another program is writing to it, such as an import or a prune. Try again later." if busy else ""
            raise _Failure(f"the database failed: {error}.{advice}") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="tapbench-proxy", prog_name="tapbench")
def main() -> None:
    """Record an agent's traffic, find out why its tool calls fail, and compare models on it.

    \b
    Start here:
      tapbench demo                                    # see it work, with no model
      tapbench doctor http://127.0.0.1:8080            # can this server call tools?
      tapbench serve --upstream http://127.0.0.1:8080  # record your agent
      tapbench connect hermes                          # point the agent at it
      tapbench findings                                # what broke, and the fix

    Each command's --help has an example.
    """
