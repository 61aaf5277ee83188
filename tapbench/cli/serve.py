from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.errors import UsageError

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("serve")
@click.option(
    "--upstream",
    "upstreams",
    multiple=True,
    default=["http://127.0.0.1:8080"],
    show_default=True,
    metavar="[NAME=]URL",
    help="The model server, or a target's name. Repeat it for more, which /u/NAME picks.",
)
@click.option("--playback", is_flag=True, help="Answer from the recording, with no upstream, and record nothing.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address on which the proxy listens.")
@click.option("--port", type=options.PORT, default=8484, show_default=True, metavar="PORT", help="The proxy's port.")
@options.ui_address
@click.option("--no-ui", is_flag=True, help="Do not start the UI.")
@click.option("--max-body", type=options.Size(), default="128MiB", show_default=True, help="Larger requests get a 413.")
@click.option(
    "--journal-limit",
    type=options.Size(),
    default="1GiB",
    show_default=True,
    help="With this much waiting to be stored, new traffic is relayed and counted, not recorded.",
)
@click.option("--record-all", is_flag=True, help="Also record successful GETs of /health, /metrics and /slots.")
@click.option("--no-probe", is_flag=True, help="Do not ask llama-server about its template and token counts.")
@options.database
@options.config
def command(
    upstreams: tuple[str, ...],
    playback: bool,
    host: str,
    port: int,
    ui_host: str,
    ui_port: int,
    no_ui: bool,
    max_body: int,
    journal_limit: int,
    record_all: bool,
    no_probe: bool,
    database: Path,
    config: "Config",
) -> None:
    """Relay and record an agent's traffic.

    \b
    Example:
      tapbench serve --upstream http://127.0.0.1:8080
    Then give the agent the base URL http://127.0.0.1:8484/t/NAME/v1
    """
    from tapbench.serve.playback import serve_playback
    from tapbench.serve.proxy import ProxySettings, serve, upstreams_from
    from tapbench.serve.ui import UiAddress

    ui = None if no_ui else UiAddress(ui_host, ui_port)
    if playback:
        _refuse_recording_flags(click.get_current_context())
        serve_playback(database, config, host, port, max_body, ui)
        return
    settings = ProxySettings(
        upstreams_from(upstreams, config), host, port, max_body, journal_limit, record_all, not no_probe
    )
    serve(database, config, settings, ui)


def _refuse_recording_flags(context: click.Context) -> None:
    for name, flag in (
        ("upstreams", "--upstream"),
        ("journal_limit", "--journal-limit"),
        ("record_all", "--record-all"),
    ):
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            raise UsageError(f"--playback answers from the recording and records nothing, so it takes no {flag}.")
