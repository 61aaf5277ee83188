from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running
from tapbench.cli._printing import emit

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("status")
@running.to
@options.as_json
@options.database
@options.config
def command(to: tuple[str, ...], form: str, database: Path, config: "Config") -> None:
    """Say what is stored, and which targets answer.

    The default for --to is every target in tapbench.toml or, with none, the default upstream of `serve`.

    \b
    Example:
      tapbench status --to http://127.0.0.1:8080
    """
    from tapbench.diagnose.known_codes import muted
    from tapbench.doctor.status import status, status_page

    found = status(database, config.path, config.targets_for(to or list(config.targets)), muted(config))
    emit(form, found, status_page(found))
