from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _values as values

if TYPE_CHECKING:
    from tapbench.config import Config
    from tapbench.diagnose.observation import Severity


class _ListingAgents(click.Command):
    """A command whose --help ends with the known agents. Their files are read only then."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Known agents"):
            formatter.write_text(", ".join(values.AgentName().choices))


@click.command("launch", cls=_ListingAgents, context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
@click.option(
    "--upstream",
    "upstreams",
    multiple=True,
    type=values.TARGET,
    help="The model server: a URL, NAME=URL, or a target's name. Can be repeated, and the agent gets the first. "
    "Default: the one on this machine.",
)
@click.option("--model", metavar="NAME", help="The model to ask for. Default: the server's only one.")
@options.context(None)
@click.option("--client", metavar="NAME", help="The label for this agent's traffic. Default: the agent's name.")
@options.fail_on
@options.proxy(port=0, ui_port=0)
@options.database
@options.config
def command(
    command: tuple[str, ...],
    upstreams: tuple[str, ...],
    model: str | None,
    context: int | None,
    client: str | None,
    fail_on: "Severity | None",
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
    """Run an agent behind the proxy, and say what went wrong.

    It connects a known agent for this one run, and edits none of its settings. Any other program gets OPENAI_BASE_URL,
    OPENAI_API_BASE, ANTHROPIC_BASE_URL and OLLAMA_HOST. The exit status is the command's, unless that is 0 and
    --fail-on fails. Port 0 is any free port.

    \b
    Example:
      tapbench launch -- claude
    """
    from tapbench.launch.background import ProxyOptions, background_proxy

    if playback:
        message = "--playback answers from the recording and records nothing, so it takes no {}."
        options.refuse({"--upstream", "--record-all", "--fail-on"}, message)
    else:
        options.refuse({"--ignore"}, "{} goes with --playback.")
    proxy_options = ProxyOptions(
        host, port, None if no_ui else (ui_host, ui_port), max_body, record_all, not no_probe, ignore
    )
    with background_proxy() as proxy:  # first, so that the two processes load their modules side by side
        from tapbench.launch.foreground import exit_like
        from tapbench.launch.run import Launch, run_launch

        launch = Launch(command, database, config, proxy_options, upstreams, playback, model, context, client, fail_on)
        ending = run_launch(launch, proxy)
    exit_like(ending)
