from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _values as values
from tapbench.errors import UsageError

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("rate")
@click.option("--rubric", is_flag=True, help="Also score each answer on the rubric, for a mark out of 100.")
@click.option("--run", "run_id", type=values.ID, help="Only this run's pairs.")
@click.option("--rater", metavar="NAME", help="Who is rating. Default: your user name.")
@click.option("--winner", type=values.ID, metavar="TRIAL", help="For scripts: vote for this trial, against --loser.")
@click.option("--loser", type=values.ID, metavar="TRIAL", help="The trial that --winner beat.")
@click.option("--trial", type=values.ID, help="For scripts: give this trial a --score.")
@click.option("--exchange", type=values.ID, help="For scripts: give this exchange a --score.")
@click.option("--score", type=values.SCORE, help="The score for --trial or --exchange, from 1 to 5.")
@click.option("--note", metavar="TEXT", help="A note for a vote, a score, or --trial or --exchange alone.")
@options.database
@options.config
def command(
    rubric: bool,
    run_id: int | None,
    rater: str | None,
    winner: int | None,
    loser: int | None,
    trial: int | None,
    exchange: int | None,
    score: int | None,
    note: str | None,
    database: Path,
    config: "Config",
) -> None:
    """Vote on pairs of answers, without knowing who gave them.

    The pairs come from ask and bench, and with --run from a replay. Each vote is saved at once.

    \b
    Examples:
      tapbench rate
      tapbench rate --winner 12 --loser 11
    """
    from tapbench import ratings
    from tapbench.ratings.terminal import RatingSession
    from tapbench.store import runs
    from tapbench.store.database import opened
    from tapbench.wire import jsontext

    rater = jsontext.clean(rater or ratings.default_rater())
    given = sum(value is not None for value in (winner, loser, trial, exchange, score))
    scripted = given == 2 and not (rubric or run_id)
    with opened(database) as db:
        if scripted and winner and loser:
            ratings.vote_on_trials(db, winner, loser, rater, note)
            click.echo(f"Saved: trial {winner} is better than trial {loser}.")
        elif scripted and trial and score:
            ratings.score_trial(db, trial, score, rater, note)
            click.echo(f"Saved: trial {trial} scores {score} of 5.")
        elif scripted and exchange and score:
            ratings.score_exchange(db, exchange, score, rater, note)
            click.echo(f"Saved: exchange {exchange} scores {score} of 5.")
        elif given == 1 and note is not None and not (rubric or run_id) and (subject := trial or exchange):
            (ratings.note_on_trial if trial else ratings.note_on_exchange)(db, subject, rater, note)
            click.echo(f"{'Saved' if note else 'Removed'}: your note on {'trial' if trial else 'exchange'} {subject}.")
        elif given or note is not None:
            raise UsageError(
                "give --winner with --loser, or --score with --trial or --exchange. "
                "Only --note and --rater go with those."
            )
        else:
            run_id = runs.get(db, run_id).id if run_id else None
            RatingSession(db, rater, run_id, config.rubric if rubric else None).run()
