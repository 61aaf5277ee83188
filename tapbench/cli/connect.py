import click

from tapbench.cli import _options as options
from tapbench.cli._printing import emit


@click.command("connect")
@click.argument("framework", type=click.Choice(["hermes", "openclaw", "opencode", "openai"]))
@options.proxy_port
@click.option("--client", metavar="NAME", help="The label for this agent's traffic. Default: the framework's name.")
@click.option("--model", default="local", show_default=True, metavar="NAME", help="The model to ask for.")
@options.context(65536)
@options.as_json
@options.database_unused
@options.config_unused
def command(framework: str, port: int, client: str | None, model: str, context: int, form: str) -> None:
    """Print the settings that point a framework at the proxy.

    Choose openai for a framework that is built on the OpenAI SDK, such as pydantic-ai or LangChain. The Anthropic SDKs
    take the same URL without /v1.

    \b
    Example:
      tapbench connect hermes --context 131072
    """
    from tapbench.agents.connect import recipe

    found = recipe(framework, client=client, port=port, model=model, context=context)
    emit(form, found, [f"Add this to {found.where}:", found.settings, *found.notes])
