import click

from tapbench.cli import _options as options


@click.command("connect")
@click.argument("framework", type=click.Choice(["hermes", "openclaw", "opencode", "openai"]))
@click.option("--port", type=options.PORT, default=8484, show_default=True, metavar="PORT", help="The proxy's port.")
@click.option("--client", metavar="NAME", help="The label for this agent's traffic. Default: the framework's name.")
@click.option("--model", default="local", show_default=True, metavar="NAME", help="The model to ask for.")
@click.option(
    "--context", type=options.COUNT, default=65536, show_default=True, metavar="N", help="The server's context."
)
@options.as_json
@click.option("--db", hidden=True, expose_value=False)
@options.config_unused
def command(framework: str, port: int, client: str | None, model: str, context: int, as_json: bool) -> None:
    """Print the settings that point a framework at the proxy.

    \b
    Example:
      tapbench connect hermes --context 131072
    """
    from tapbench.connect import recipe

    found = recipe(framework, client=client, port=port, model=model, context=context)
    options.emit("json" if as_json else "table", found, [f"Add this to {found.where}:", found.settings, *found.notes])
