from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _values as values
from tapbench.cli._selection import Filtering, selection
from tapbench.errors import TapbenchError, UsageError

if TYPE_CHECKING:
    from tapbench.store.selection import Selection
    from tapbench.transfer.exporting import Form


@click.command("export", cls=Filtering)
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "html", "har", "sft", "dpo"]),
    help="jsonl (the default) is lossless, for `tapbench import`. html is a page to read, and har is for a "
    "browser's tools. sft and dpo are training sets for TRL.",
)
@click.option("--output", "-o", type=values.FILE, help="Write to this file, in place of standard output.")
@click.option("--scrub", is_flag=True, help="Mask secrets and personal details. Best effort.")
@click.option("--otlp", metavar="URL", help="Send conversations as traces to this OTLP/HTTP receiver instead.")
@click.option("--follow", "-f", is_flag=True, help="With --otlp, go on sending exchanges as they end.")
@selection
@options.database
@options.config_unused
def command(
    form: "Form | None",
    output: Path | None,
    scrub: bool,
    otlp: str | None,
    follow: bool,
    selection: "Selection",
    database: Path,
) -> None:
    """Write recordings to a file, or send them as traces.

    If a stored body is damaged, it writes everything else, names the exchange, and exits 1.

    \b
    Examples:
      tapbench export --client hermes --since 7d -o week.jsonl
      tapbench export --format html --session 3 --scrub -o session.html
      tapbench export --format sft --rating 4+ --scrub -o train.jsonl
      tapbench export --otlp http://127.0.0.1:4318 --follow
    """
    from tapbench.transfer.scrub import NOTICE, collecting, summary

    if otlp is not None and (form or output):
        raise UsageError("--otlp sends traces, so it takes neither --format nor -o.")
    if follow and otlp is None:
        raise UsageError("--follow goes with --otlp.")
    if scrub:
        click.echo(NOTICE, err=True)
    with collecting() as masked:
        if otlp is None:
            is_whole = _write_export(database, selection, form or "jsonl", output, scrub)
        else:
            is_whole = _send_traces(database, selection, otlp, follow, scrub)
    if scrub:
        click.echo(summary(masked), err=True)
    if not is_whole:
        raise click.exceptions.Exit(1)


def _write_export(database: Path, selection: "Selection", form: "Form", output: Path | None, scrub: bool) -> bool:
    """Write the file, and return whether every stored body could be read."""
    import contextlib
    import sys

    from tapbench.files import reason
    from tapbench.transfer.exporting import atomic_file, export, summary

    to_file = output and str(output) != "-" and atomic_file(output, database)
    try:
        with to_file or contextlib.nullcontext(sys.stdout.buffer) as out:
            exported = export(database, selection, out, form, scrubbed=scrub)
    except BrokenPipeError:
        raise  # click ends quietly on it
    except OSError as error:
        raise TapbenchError(f"cannot write the export: {reason(error)}.") from None
    click.echo(summary(exported), err=True)
    return not exported.damaged


def _send_traces(database: Path, selection: "Selection", url: str, follow: bool, scrub: bool) -> bool:
    """Send the traces, and return whether every stored body could be read."""
    import signal
    import threading

    from tapbench.output.progress import working
    from tapbench.output.text import counted
    from tapbench.output.warning import warn
    from tapbench.transfer.otlp import TraceSender

    tracing, stop = TraceSender(url, selection, scrubbed=scrub), threading.Event()
    if follow:
        for number in (signal.SIGINT, signal.SIGTERM):  # a thread, since a handler must not wait for the event's lock
            signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
        tracing.follow(database, stop, warn)
    else:
        with working(f"Sending to {tracing.url}"):
            tracing.send(database)
    click.echo(f"Sent {counted(tracing.sent, 'exchange')} to {tracing.url}.", err=True)
    return not tracing.damaged
