from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("doctor")
@click.argument("target")
@click.option(
    "--context", type=options.COUNT, metavar="N", help="Fail unless a request has this many tokens of context."
)
@running.model
@running.timeout(180)
@options.as_json
@options.database
@options.config
def command(
    target: str, context: int | None, model: str | None, timeout: float, as_json: bool, database: Path, config: "Config"
) -> None:
    """Check a server's tool calling, layer by layer.

    TARGET is a URL, or a target's name.

    \b
    Example:
      tapbench doctor http://127.0.0.1:8080 --context 65536
    """
    from tapbench.doctor.examine import examine
    from tapbench.doctor.report import report_page

    [chosen] = running.targets(config, [target], model)
    report = examine(database, chosen, context=context, timeout_s=timeout)
    options.emit("json" if as_json else "table", report, report_page(report))
    if not report.ok:
        raise SystemExit(1)
