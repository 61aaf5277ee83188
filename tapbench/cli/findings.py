from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _values as values
from tapbench.cli._printing import emit
from tapbench.cli._selection import Filtering, selection
from tapbench.errors import TapbenchError

if TYPE_CHECKING:
    from tapbench.config import Config
    from tapbench.diagnose.observation import Severity
    from tapbench.store.selection import Selection


@click.command("findings", cls=Filtering)
@selection
@click.option("--recheck", is_flag=True, help="First parse and judge the stored exchanges again.")
@click.option("--open", "only_open", is_flag=True, help="Only the findings of open faults.")
@click.option("--dismiss", type=values.FAULT, multiple=True, help="Dismiss a fault. Can be repeated.")
@options.fail_on
@options.output_format()
@options.database
@options.config
def command(
    selection: "Selection",
    recheck: bool,
    only_open: bool,
    dismiss: tuple[int, ...],
    fail_on: "Severity | None",
    form: str,
    database: Path,
    config: "Config",
) -> None:
    """List faults by cause: open ones first, and the worst first.

    \b
    Example:
      tapbench findings --client hermes --since 2h --fail-on error
    """
    import dataclasses

    from tapbench.describe.faults import causes_page, causes_with_faults
    from tapbench.describe.findings import at_least
    from tapbench.diagnose.known_codes import muted
    from tapbench.output.progress import progress, working
    from tapbench.output.text import counted
    from tapbench.record import recheck as rechecking
    from tapbench.store import faults
    from tapbench.store.database import opened, writing
    from tapbench.store.selection import selected_ids

    mute = [code for code in muted(config) if code not in selection.findings]
    problems: list[str] = []
    with opened(database) as db:
        if dismiss:
            with writing(db):
                dismissed = [faults.dismiss(db, fault_id) for fault_id in dismiss]
            click.echo("\n".join(f"Dismissed fault {fault.id}, {fault.code}." for fault in dismissed), err=True)
        if recheck:
            with progress("recheck", "exchanges") as show:
                done = rechecking.recheck(db, selection, show)
            click.echo(f"Rechecked {counted(done.exchanges, 'exchange')}.", err=True)
            problems += done.skipped
        with working("Gathering the findings"):
            causes = causes_with_faults(db, selection, mute, only_open=only_open)
        if not (causes or selected_ids(db, dataclasses.replace(selection, sample=None, limit=1))):
            click.echo("No exchange matches, so none was checked.", err=True)
    emit(form, causes, causes_page(causes, unfold=bool(selection.findings), only_open=only_open))
    if fail_on and (count := at_least(causes, fail_on)):
        problems.append(f"{counted(count, 'finding')} at or above --fail-on {fail_on}.")
    if problems:
        raise TapbenchError("\n".join(problems))
