"""What `prune` and `forget` share: showing what would be removed, asking, and printing what was removed."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from tapbench.cli._printing import emit
from tapbench.errors import TapbenchError, UsageError

if TYPE_CHECKING:
    from tapbench.retention.remove import Confirm, Plan, Removed

yes = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


@contextlib.contextmanager
def confirming(*, yes: bool, form: str) -> Iterator["Confirm"]:
    """Yield the function that asks the user. Before and after the question, long work says what it is doing."""
    from tapbench.output.progress import working

    with working("Looking for what to remove") as now_doing:

        def confirm(plan: "Plan") -> None:
            now_doing(None)
            _ask(plan, yes=yes, form=form)
            now_doing("Removing it, and rewriting the database's file")

        yield confirm


def _ask(plan: "Plan", *, yes: bool, form: str) -> None:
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
