"""The pages of docs/ that are made from the code. `make docs` writes them, and a test fails when one is stale."""

from pathlib import Path

from reference import codes, commands, schema

DOCS = Path(__file__).parents[1] / "docs"
PAGES = {"commands.md": commands, "finding-codes.md": codes, "schema.md": schema}


def page(name: str) -> str:
    title, rest = PAGES[name].page().split("\n", 1)
    source = PAGES[name].__name__.replace(".", "/")
    return f"{title}\n\n<!-- Made by `make docs`. Do not edit it: see {source}.py. -->\n{rest.rstrip()}\n"
