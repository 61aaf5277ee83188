from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("show")
@click.argument("exchange_id", metavar="ID", type=options.ID)
@click.option("--full", is_flag=True, help="Do not fold long messages.")
@click.option("--raw", type=click.Choice(["request", "response"]), help="Write that body's exact bytes.")
@click.option("--curl", is_flag=True, help="Print a command that sends the request again.")
@click.option("--budget", is_flag=True, help="Show where the context goes.")
@options.as_json
@options.database
@options.config
def command(
    exchange_id: int,
    full: bool,
    raw: str | None,
    curl: bool,
    budget: bool,
    as_json: bool,
    database: Path,
    config: "Config",
) -> None:
    """Show one exchange.

    \b
    Example:
      tapbench show 12
      tapbench show 12 --budget
      tapbench show 12 --raw request > request.json
    """
    import dataclasses
    import sys

    from tapbench.describe.codes import muted
    from tapbench.describe.curl import curl_for
    from tapbench.describe.page import exchange_page
    from tapbench.output.text import safe
    from tapbench.store import bodies, exchanges, findings, prompts, snapshots
    from tapbench.store.database import opened

    if sum((bool(raw), curl, as_json or budget)) > 1:
        raise click.UsageError("--raw and --curl each stand alone: give neither with the other, --budget or --json.")
    form = "json" if as_json else "table"
    with opened(database) as db:
        if raw:
            body = (bodies.load_sent if raw == "request" else bodies.load_received)(db, exchange_id).body
            # On a terminal, a body's control characters would be obeyed.
            click.echo(safe(body.decode(errors="replace")) if sys.stdout.isatty() else body, nl=sys.stdout.isatty())
        elif curl:
            click.echo(curl_for(bodies.load_sent(db, exchange_id)))
        elif budget:
            from tapbench.describe.budget import budget_page, budget_report
            from tapbench.describe.recount import recount

            report = budget_report(db, exchange_id, recount(db, exchange_id, config))
            options.emit(form, report, budget_page(report))
        else:
            exchange = exchanges.get(db, exchange_id)
            messages, tools = prompts.load_messages(db, exchange_id), prompts.load_tools(db, exchange.tool_list_id)
            found, probed = findings.of_exchange(db, exchange_id, muted(config)), snapshots.of_exchange(db, exchange_id)
            server = probed.snapshot if probed else None
            more = {"findings": found, "server": server, "messages": messages, "tools": tools}
            page = exchange_page(exchange, messages, tools, full=full, findings=found, server=server)
            options.emit(form, dataclasses.asdict(exchange) | more, page)
