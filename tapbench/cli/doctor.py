from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running
from tapbench.cli import _values as values
from tapbench.cli._printing import emit
from tapbench.errors import TapbenchError
from tapbench.output.commands import pasteable

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("doctor")
@click.argument("target", type=values.TARGET, required=False)
@options.context(None)
@running.model
@running.timeout(180)
@options.as_json
@options.database
@options.config
def command(
    target: str | None,
    context: int | None,
    model_names: tuple[str, ...],
    timeout: float,
    form: str,
    database: Path,
    config: "Config",
) -> None:
    """Check a server's tool calling, layer by layer.

    TARGET is a URL, or a target's name in tapbench.toml. The default is that of `serve`. It also tries the
    server's other APIs, and says which agents would work. It exits 1 if a check fails on chat completions.

    \b
    Example:
      tapbench doctor http://127.0.0.1:8080 --context 65536
    """
    from tapbench.discovery import default_upstream
    from tapbench.doctor.examine import examine
    from tapbench.doctor.report import report_page
    from tapbench.output.progress import say
    from tapbench.runs.started.server import serving

    if target is None:
        default, absence = default_upstream()
        if absence:
            raise TapbenchError(f"{absence} Start the server, or give its URL: `{pasteable('doctor', 'URL')}`.")
        target = default.endpoint.root
    with serving(running.one_target(config, target, model_names), database, say) as chosen:
        report = examine(database, chosen, context=context, timeout_s=timeout)
    emit(form, report, report_page(report))
    if not report.ok:
        raise SystemExit(1)
