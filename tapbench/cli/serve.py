from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _values as values

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("serve")
@click.option(
    "--upstream",
    "upstreams",
    multiple=True,
    type=values.TARGET,
    help="The model server: a URL, NAME=URL, or a target's name. Can be repeated, and /u/NAME picks one. "
    "Default: http://127.0.0.1:8080, or port 9931 while nothing listens there.",
)
@options.proxy(port=8484, ui_port=8485)
@options.database
@options.config
def command(
    upstreams: tuple[str, ...],
    playback: bool,
    ignore: tuple[str, ...],
    host: str,
    port: int,
    ui_host: str,
    ui_port: int,
    no_ui: bool,
    max_body: int | None,
    record_all: bool,
    no_probe: bool,
    database: Path,
    config: "Config",
) -> None:
    """Relay and record an agent's traffic.

    Give the agent the base URL http://127.0.0.1:8484/t/NAME/v1, where NAME labels its traffic.

    \b
    Example:
      tapbench serve --upstream http://127.0.0.1:8080
    """
    from tapbench.serve.playback import serve_playback
    from tapbench.serve.proxy import ProxySettings, serve, upstreams_from
    from tapbench.serve.ui import UiAddress

    ui = None if no_ui else UiAddress(ui_host, ui_port)
    if playback:
        message = "--playback answers from the recording and records nothing, so it takes no {}."
        options.refuse({"--upstream", "--record-all"}, message)
        serve_playback(database, config, host, port, max_body, ui, ignore)
    else:
        options.refuse({"--ignore"}, "{} goes with --playback.")
        named = upstreams_from(upstreams, config)
        serve(database, config, ProxySettings(named, host, port, max_body, record_all, not no_probe, not upstreams), ui)
