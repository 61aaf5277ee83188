from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _values as values
from tapbench.cli._printing import emit
from tapbench.errors import TapbenchError, UsageError

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("show")
@click.argument("exchange_id", metavar="ID", type=values.ID)
@click.option("--full", is_flag=True, help="Do not fold long messages.")
@click.option("--raw", type=click.Choice(["request", "response"]), help="Write that body's exact bytes.")
@click.option("--curl", is_flag=True, help="Print a command that sends the request again.")
@click.option("--budget", is_flag=True, help="Show where the context goes.")
@click.option("--prompt", is_flag=True, help="Show what the model saw, with the missing parts marked.")
@options.as_json
@options.database
@options.config
def command(
    exchange_id: int,
    full: bool,
    raw: str | None,
    curl: bool,
    budget: bool,
    prompt: bool,
    form: str,
    database: Path,
    config: "Config",
) -> None:
    """Show one exchange.

    ID is its number in `tapbench log`.

    \b
    Examples:
      tapbench show 12
      tapbench show 12 --budget
      tapbench show 12 --prompt
      tapbench show 12 --raw request > request.json
    """
    import sys

    from tapbench.describe.curl import curl_for
    from tapbench.describe.exchange import exchange_report
    from tapbench.diagnose.known_codes import muted
    from tapbench.output.text import safe
    from tapbench.store import bodies
    from tapbench.store.database import opened

    if sum((bool(raw), curl, form == "json" or budget)) > 1:
        raise UsageError("--raw and --curl cannot be combined with each other, --budget or --json.")
    if prompt and (raw or curl or budget):
        raise UsageError("--prompt cannot be combined with --raw, --curl or --budget.")
    with opened(database) as db:
        if raw:
            body = (bodies.load_sent if raw == "request" else bodies.load_received)(db, exchange_id).body
            # On a terminal, control characters in the body would take effect.
            click.echo(safe(body.decode(errors="replace")) if sys.stdout.isatty() else body, nl=sys.stdout.isatty())
        elif curl:
            click.echo(curl_for(bodies.load_sent(db, exchange_id)))
        elif budget:
            from tapbench.describe.budget import budget_page, budget_report
            from tapbench.doctor.recount import recount

            report = budget_report(db, exchange_id, recount(db, exchange_id, config))
            emit(form, report, budget_page(report))
        elif prompt:
            from tapbench.doctor.rendered import prompt_page, prompt_report

            rendered = prompt_report(db, exchange_id, config.targets)
            if rendered.prompt is None:
                raise TapbenchError(f"cannot show the prompt of exchange {exchange_id}. {rendered.note}")
            emit(form, rendered, prompt_page(rendered))
        else:
            emit(form, *exchange_report(db, exchange_id, muted(config), full=full))
