from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli._printing import print_json
from tapbench.cli._selection import Filtering, selection

if TYPE_CHECKING:
    from tapbench.config import Config
    from tapbench.store.selection import Selection


@click.command("log", cls=Filtering)
@selection
@click.option(
    "--follow", "-f", is_flag=True, help="Go on printing exchanges as they end. JSON is then an object a line."
)
@options.as_json
@options.database
@options.config
def command(selection: "Selection", follow: bool, form: str, database: Path, config: "Config") -> None:
    """List exchanges, by default the newest 20.

    Token-counting and discovery requests are listed only with --json, --id, --failed or --where.

    \b
    Example:
      tapbench log --client hermes --since 2h --follow
    """
    import contextlib
    import dataclasses

    from tapbench.describe.line import blind_line, exchange_line
    from tapbench.diagnose.known_codes import muted
    from tapbench.store import exchanges, findings, ratings
    from tapbench.store.database import opened
    from tapbench.store.selection import selected_ids

    mute = [code for code in muted(config) if code not in selection.findings]
    if not (selection.limit or selection.sample):
        selection = dataclasses.replace(selection, limit=20)
    if form != "json" and not (selection.ids or selection.failed or selection.where):
        selection = dataclasses.replace(selection, routine=False)
    with opened(database) as db, contextlib.suppress(KeyboardInterrupt):
        if follow:
            listed = exchanges.recent_then_new(db, selection)
        else:
            listed = (exchanges.get(db, exchange_id) for exchange_id in selected_ids(db, selection))
        rows = ((exchange, findings.of_exchange(db, exchange.id, mute)) for exchange in listed)
        if form == "json" and not follow:
            print_json([dataclasses.asdict(exchange) | {"findings": found} for exchange, found in rows])
            return
        exchange = None
        for exchange, found in rows:
            if form == "json":
                print_json(dataclasses.asdict(exchange) | {"findings": found}, indent=None)
            elif follow and ratings.awaits_blind_vote(db, exchange.trial_id):
                click.echo(blind_line(exchange))
            else:
                click.echo(exchange_line(exchange, found, with_session=True))
        if exchange is None:
            hidden = selected_ids(db, dataclasses.replace(selection, routine=True, sample=None, limit=1))
            only = "Only token-counting and discovery requests match. --json lists them."
            click.echo(only if hidden else "No exchange matches.", err=True)
