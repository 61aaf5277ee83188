"""The one way to print a result."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from tapbench.output.document import Block


def print_json(data: Any, *, indent: int | None = 2) -> None:
    """Print ASCII-only JSON, so that no control character reaches the terminal. Dataclasses become objects."""
    import dataclasses
    import json

    def encode(value: Any) -> Any:
        return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else str(value)  # type: ignore[arg-type]

    click.echo(json.dumps(data, indent=indent, default=encode))


def emit(form: str, data: Any, blocks: "Iterable[Block]") -> None:
    """Print `data` as JSON, or `blocks` as a table or Markdown."""
    from tapbench.output.document import as_markdown, as_text

    if form == "json":
        print_json(data)
    else:
        click.echo(as_markdown(blocks) if form == "markdown" else as_text(blocks))
