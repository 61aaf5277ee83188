from pathlib import Path

import click

from tapbench.cli import _options as options
from tapbench.cli import _values as values


@click.command("demo")
@options.no_ui
@options.ui_address
@click.option("--db", "database", type=values.FILE, help="Keep the result in this new database.")
@options.config_unused
def command(no_ui: bool, ui_host: str, ui_port: int, database: Path | None) -> None:
    """See a silent failure found and fixed.

    It plays a recording, so it needs no model and no network. Then it serves the result until Ctrl-C.

    \b
    Example:
      tapbench demo --no-ui
    """
    from tapbench.config import Config
    from tapbench.demo.scratch_stack import demo
    from tapbench.serve.ui import UiAddress, serve_ui

    with demo(database, click.echo) as played:
        if not no_ui:
            click.echo("\nOpen the address below to look around. Ctrl-C ends the demo.")
            serve_ui(played, Config(), UiAddress(ui_host, ui_port))
