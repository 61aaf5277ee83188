from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running
from tapbench.cli import _values as values
from tapbench.cli._printing import emit

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("doctor")
@click.argument("target", type=values.TARGET)
@options.context(None)
@running.model
@running.timeout(180)
@options.as_json
@options.database
@options.config
def command(
    target: str, context: int | None, model: str | None, timeout: float, form: str, database: Path, config: "Config"
) -> None:
    """Check a server's tool calling, layer by layer.

    TARGET is a URL, or a target's name in tapbench.toml. It exits 1 if a check fails.

    \b
    Example:
      tapbench doctor http://127.0.0.1:8080 --context 65536
    """
    from tapbench.doctor.examine import examine
    from tapbench.doctor.report import report_page

    [chosen] = running.targets(config, [target], model)
    report = examine(database, chosen, context=context, timeout_s=timeout)
    emit(form, report, report_page(report))
    if not report.ok:
        raise SystemExit(1)
