from pathlib import Path

import click

from tapbench.cli import _options as options
from tapbench.cli import _values as values
from tapbench.cli._printing import emit


@click.command("import")
@click.argument("file", type=values.FILE)
@options.as_json
@options.database
@options.config_unused
def command(file: Path, form: str, database: Path) -> None:
    """Add an export, or another tool's recording.

    FILE is an export, a HAR file, a VCR cassette, a request's body, or a folder of these; - is standard input. Keys are
    masked. What is here already is not added again.

    \b
    Example:
      tapbench import laptop.jsonl
    """
    from tapbench.transfer.importing import import_file, summary

    imported = import_file(database, None if str(file) == "-" else file)
    emit(form, imported, summary(imported))
