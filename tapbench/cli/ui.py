from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("ui")
@options.ui_address
@options.database
@options.config
def command(ui_host: str, ui_port: int, database: Path, config: "Config") -> None:
    """Browse the database, without the proxy.

    Beyond loopback it needs a token: $TAPBENCH_UI_TOKEN, or else one that it makes and prints.

    \b
    Example:
      tapbench ui --db laptop.db --ui-port 8490
    """
    from tapbench.serve.ui import UiAddress, serve_ui

    serve_ui(database, config, UiAddress(ui_host, ui_port))
