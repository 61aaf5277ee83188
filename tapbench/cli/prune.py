from pathlib import Path

import click

from tapbench.cli import _options as options
from tapbench.cli import _removing as removing


@click.command("prune")
@click.option(
    "--older-than", required=True, metavar="TIME", help="Only before this age (2h, 30d) or date (2026-06-10)."
)
@removing.yes
@options.as_json
@options.database
@options.config_unused
def command(older_than: str, yes: bool, form: str, database: Path) -> None:
    """Remove old traffic, and give the space back.

    It lists what it would remove, and asks first. What is rated or used by a run stays.

    \b
    Example:
      tapbench prune --older-than 30d
    """
    from tapbench.output.warning import warn
    from tapbench.retention.remove import prune
    from tapbench.store.selection import parse_time

    with removing.confirming(yes=yes, form=form) as confirm:
        removed = prune(database, parse_time(older_than), confirm, warn)
    removing.print_removed(removed, form)
