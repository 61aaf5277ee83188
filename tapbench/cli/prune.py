from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _removing as removing
from tapbench.errors import UsageError

if TYPE_CHECKING:
    from tapbench.transfer.removing import Plan


@click.command("prune")
@click.option("--older-than", required=True, metavar="TIME", help="An age (30d, 12w) or a date (2026-06-10).")
@removing.yes
@options.as_json
@options.database
@options.config_unused
def command(older_than: str, yes: bool, as_json: bool, database: Path) -> None:
    """Remove old traffic, and give the space back.

    It shows what would go, and asks. What is rated or used by a run stays.

    \b
    Example:
      tapbench prune --older-than 30d
    """
    from tapbench.child import warn
    from tapbench.store.selection import moment
    from tapbench.transfer.removing import prune

    def confirm(plan: "Plan") -> None:
        removing.show(plan, ask=not yes and removing.at_terminal(), as_json=as_json)
        if not (yes or removing.at_terminal()):
            raise UsageError("nothing was removed, since there is no terminal at which to ask. Add --yes to go ahead.")

    removing.tell(prune(database, moment(older_than), confirm, warn), as_json)
