from pathlib import Path

import click

from tapbench.cli import _options as options
from tapbench.cli import _values as values
from tapbench.errors import MissingExtra


@click.command("mcp")
@click.argument("battery", type=values.BATTERY)
@click.option("--port", type=values.PORT, help="Serve HTTP on this loopback port, in place of stdio.")
@click.option("--client", metavar="NAME", help="Serve only the trials of the agent with this label.")
@click.option("--of-trial", is_flag=True, hidden=True)  # for the agents that `bench --agent` sets up
@options.database
@options.config_unused
def command(battery: str, port: int | None, client: str | None, of_trial: bool, database: Path) -> None:
    """Serve a battery's simulated tools to an agent, over MCP.

    BATTERY is the name of a shipped one, or a scenario file. Give it the database that `tapbench bench` uses: that is
    how a run resets the tools for each trial.

    \b
    Example:
      tapbench mcp fitness --port 8486
    """
    from tapbench.bench.loading import load_battery
    from tapbench.bench.tool_state import battery_in_use

    loaded = battery_in_use(database, battery, client) if of_trial else load_battery(battery)
    try:
        from tapbench.serve import mcp
    except ImportError as error:
        raise MissingExtra(f"this needs the MCP SDK ({error})", "mcp") from None
    server = mcp.server_for(loaded, database, client)
    if port is None:
        mcp.serve_stdio(server)
    else:
        mcp.serve_http(server, port, lambda url: click.echo(f"Serving {loaded.name} at {url}", err=True))
