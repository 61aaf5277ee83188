from pathlib import Path

import click

from tapbench.cli import _options as options


@click.command("demo")
@click.option("--no-ui", is_flag=True, help="Print the result and exit.")
@options.ui_address
@click.option("--db", "database", type=click.Path(path_type=Path), help="Keep the result in this new database.")
@options.config_unused
def command(no_ui: bool, ui_host: str, ui_port: int, database: Path | None) -> None:
    """See a silent failure found and fixed, with no model and no network.

    \b
    Example:
      tapbench demo --no-ui
    """
    from tapbench.config import Config
    from tapbench.demo.show import demo
    from tapbench.serve.ui import UiAddress, serve_ui

    with demo(database, click.echo) as played:
        if not no_ui:
            click.echo("\nOpen the address below to look around. Ctrl-C ends the demo.")
            serve_ui(played, Config(), UiAddress(ui_host, ui_port))
