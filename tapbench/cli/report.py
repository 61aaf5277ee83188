from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _values as values
from tapbench.cli._printing import emit
from tapbench.errors import UsageError

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("report")
@click.option("--days", type=values.COUNT, help="Only what was asked in the last N days.")
@click.option("--tag", metavar="TAG", help="Only this kind of work.")
@click.option("--run", "run_id", type=values.ID, help="Print this run's own report again.")
@options.reveal
@options.output_format("csv")
@options.database
@options.config
def command(
    days: int | None, tag: str | None, run_id: int | None, reveal: bool, form: str, database: Path, config: "Config"
) -> None:
    """Say which contender is best for each kind of work.

    It names a winner only where the votes can tell.

    \b
    Examples:
      tapbench report --days 30 --tag coding
      tapbench report --run 3 --format markdown
    """
    from tapbench import kinds
    from tapbench.diagnose.known_codes import muted
    from tapbench.output.document import Block, as_csv
    from tapbench.ratings import default_rater, report
    from tapbench.ratings.history import history, note_blocks
    from tapbench.store.database import opened
    from tapbench.store.past_ratings import RatingFilter

    if run_id and (days or tag is not None or form == "csv"):
        raise UsageError("--run prints one run as a table, Markdown or JSON, and takes no --days or --tag.")
    if reveal and not run_id:
        raise UsageError("--reveal needs --run.")
    with opened(database) as db:

        def notes() -> list[Block]:
            if form == "json" or tag is not None:
                return []
            wanted = RatingFilter(run_id, report.start_of(days), words=())
            return list(note_blocks(history(db, default_rater(), wanted, reveal=reveal)))

        if run_id:
            found = kinds.report(db, run_id, reveal=reveal, mute=muted(config))
            emit(form, found.data, [*found.blocks, *notes()])
        elif form == "csv":
            click.echo(as_csv(report.sheet(report.build(db, days, tag))))
        else:
            standings = report.build(db, days, tag)
            emit(form, standings, [*report.blocks(standings), *notes()])
