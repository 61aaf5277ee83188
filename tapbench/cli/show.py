from pathlib import Path

import click

from tapbench.cli import _options as options


@click.command("show")
@click.argument("exchange_id", metavar="ID", type=options.ID)
@click.option("--full", is_flag=True, help="Do not fold long messages.")
@click.option("--raw", type=click.Choice(["request", "response"]), help="Write that body's exact bytes.")
@click.option("--curl", is_flag=True, help="Print a command that sends the request again.")
@options.as_json
@options.database
@options.config_unused
def command(exchange_id: int, full: bool, raw: str | None, curl: bool, as_json: bool, database: Path) -> None:
    """Show one exchange.

    \b
    Example:
      tapbench show 12
      tapbench show 12 --raw request > request.json
    """
    import dataclasses
    import sys

    from tapbench.describe.curl import curl_for
    from tapbench.describe.page import exchange_page
    from tapbench.output.text import safe
    from tapbench.store import bodies, exchanges, prompts
    from tapbench.store.database import opened

    if sum((bool(raw), curl, as_json)) > 1:
        raise click.UsageError("give only one of --raw, --curl and --json.")
    with opened(database) as db:
        if raw:
            body = (bodies.load_sent if raw == "request" else bodies.load_received)(db, exchange_id).body
            # On a terminal, a body's control characters would be obeyed.
            click.echo(safe(body.decode(errors="replace")) if sys.stdout.isatty() else body, nl=sys.stdout.isatty())
        elif curl:
            click.echo(curl_for(bodies.load_sent(db, exchange_id)))
        else:
            exchange = exchanges.get(db, exchange_id)
            messages, tools = prompts.load_messages(db, exchange_id), prompts.load_tools(db, exchange.tool_list_id)
            data = dataclasses.asdict(exchange) | {"messages": messages, "tools": tools}
            options.emit("json" if as_json else "table", data, exchange_page(exchange, messages, tools, full=full))
