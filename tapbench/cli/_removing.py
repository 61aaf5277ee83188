"""What `prune` and `forget` share: showing what would be removed, asking, and printing what was removed."""

import sys
from typing import TYPE_CHECKING

import click

from tapbench.cli._printing import emit
from tapbench.errors import TapbenchError, UsageError

if TYPE_CHECKING:
    from tapbench.retention.remove import Plan, Removed

yes = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def confirm(plan: "Plan", *, yes: bool, form: str) -> None:
    from tapbench.output.document import as_text
    from tapbench.retention.remove import plan_blocks

    click.echo(as_text(plan_blocks(plan)), err=form == "json")
    if not (yes or at_terminal()):
        raise UsageError("nothing was removed, since there is no terminal at which to ask. Add --yes to go ahead.")
    if not yes and not click.confirm("Remove them for good?", err=True):
        raise TapbenchError("nothing was removed.")


def print_removed(removed: "Removed", form: str) -> None:
    from tapbench.retention.remove import removed_blocks

    emit(form, removed, removed_blocks(removed))
    if removed.problems:
        raise TapbenchError("\n".join(removed.problems))
