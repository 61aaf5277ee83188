from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli._printing import emit
from tapbench.cli._selection import Filtering, selection

if TYPE_CHECKING:
    from tapbench.store.selection import Selection


@click.command("profile", cls=Filtering)
@selection
@options.output_format()
@options.database
@options.config_unused
def command(selection: "Selection", form: str, database: Path) -> None:
    """Show where the time went, and what would save the most.

    Without a filter it shows the latest session.

    \b
    Example:
      tapbench profile --session 12
    """
    from tapbench.output.progress import working
    from tapbench.profile.figures import profile_of
    from tapbench.profile.reading import or_latest_session, read_activity
    from tapbench.profile.report import profile_page
    from tapbench.store.database import opened

    with opened(database) as db, working("Adding up the times"):
        profile = profile_of(read_activity(db, or_latest_session(db, selection)))
    emit(form, profile, profile_page(profile))
