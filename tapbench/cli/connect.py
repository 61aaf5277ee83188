from pathlib import Path

import click

from tapbench.cli import _options as options
from tapbench.cli import _values as values
from tapbench.cli._printing import emit


@click.command("connect")
@click.argument("agent", type=values.AgentName("openai"))
@options.proxy_port
@click.option(
    "--upstream",
    type=values.TARGET,
    help="One of serve's upstreams, as given there. A name goes into the URL, and a server is asked for its model.",
)
@click.option("--client", metavar="NAME", help="The label for this agent's traffic. Default: the agent's name.")
@click.option("--model", metavar="NAME", help="The model to ask for. Default: the upstream's only one, else local.")
@options.context(None)
@options.as_json
@options.database_unused
@click.option("--config", type=values.FILE, hidden=True)  # read only for an upstream that names a target
def command(
    agent: str,
    port: int,
    upstream: str | None,
    client: str | None,
    model: str | None,
    context: int | None,
    form: str,
    config: Path | None,
) -> None:
    """Print the settings that point an agent at `serve`.

    Choose openai for a program that is built on a vendor's SDK, such as pydantic-ai or LangChain. Without --context,
    the context is the upstream's, else 65536.

    \b
    Example:
      tapbench connect claude --upstream http://127.0.0.1:8080
    """
    from tapbench.launch.connect import recipe

    found = recipe(agent, client=client, port=port, model=model, context=context, upstream=upstream, config=config)
    emit(form, found, [f"Add this to {found.where}:", found.settings, *found.notes])
