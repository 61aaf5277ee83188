from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _removing as removing
from tapbench.cli._selection import Filtering, selection

if TYPE_CHECKING:
    from tapbench.store.selection import Selection


@click.command("forget", cls=Filtering)
@click.option(
    "--containing",
    metavar="TEXT",
    help="Only what contains this text. With -, it is read from standard input, and stays out of the shell's history.",
)
@selection
@removing.yes
@options.as_json
@options.database
@options.config_unused
def command(containing: str | None, selection: "Selection", yes: bool, form: str, database: Path) -> None:
    """Remove chosen exchanges for good.

    Data derived from them is removed too. It lists them, and asks first. It exits 1 if a copy cannot be removed yet.

    \b
    Example:
      tapbench forget --containing hunter2
    """
    import sys

    from tapbench.files import decode_text
    from tapbench.output.warning import warn
    from tapbench.retention.remove import forget

    if containing == "-" and removing.at_terminal():
        containing = click.prompt("The text", hide_input=True, err=True)
    elif containing == "-":
        containing = decode_text(sys.stdin.buffer.read(), "standard input").strip("\n")
    with removing.confirming(yes=yes, form=form) as confirm:
        removed = forget(database, selection, containing, confirm, warn)
    removing.print_removed(removed, form)
