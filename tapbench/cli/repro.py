import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _running as running
from tapbench.cli import _values as values
from tapbench.cli._printing import print_json
from tapbench.errors import UsageError
from tapbench.output.text import safe

if TYPE_CHECKING:
    from tapbench.config import Config


@click.command("repro")
@click.argument("exchange_id", metavar="ID", type=values.ID)
@running.to_one
@running.model
@click.option("--finding", type=values.CODE, help="The finding to report. Default: the exchange's most severe.")
@click.option("--no-scrub", is_flag=True, help="Leave secrets and personal details in.")
@running.max_requests
@running.timeout(None)
@options.as_json
@options.database
@options.config
def command(
    exchange_id: int,
    to: tuple[str, ...],
    model_names: tuple[str, ...],
    finding: str | None,
    no_scrub: bool,
    max_requests: int,
    timeout: float | None,
    form: str,
    database: Path,
    config: "Config",
) -> None:
    """Write a bug report for a finding, in Markdown.

    It scrubs exchange ID, and sends less and less of it to its own server, or to --to, until it has the smallest
    request that still gives the finding.

    \b
    Example:
      tapbench repro 12 > bug.md
    """
    from replay import captures
    from replay.ablate import engine
    from replay.ablate.behaviour import Behaviour
    from replay.repro import facts, subject
    from replay.repro.markdown import as_markdown
    from tapbench.diagnose.known_codes import muted
    from tapbench.runs.lifecycle import claim
    from tapbench.runs.started.variants import only_variant
    from tapbench.store import exchanges
    from tapbench.store.database import opened
    from tapbench.transfer.scrub import NOTICE, collecting, summary

    if len(to) > 1:
        raise UsageError("a bug report is about one server, so give one --to.")
    given, scrubbed = running.one_target(config, to[0], model_names) if to else None, not no_scrub
    with opened(database) as db, collecting() as masked:
        exchange = exchanges.get(db, exchange_id)
        found = subject.choose_finding(db, exchange_id, finding, muted(config))
        why_whole = subject.reason_not_to_send(db, exchange, found, has_target=bool(given))
        if not why_whole:
            own = config.recorded_upstream(exchange.upstream, exchange.upstream_url)
            target = given or only_variant(own, model_names)
            try:
                new = engine.plan_run(
                    db, exchange_id, target, Behaviour(finding=found.code), max_requests, scrubbed=scrubbed
                )
            except captures.Unsendable as error:
                why_whole = f"it cannot be sent again ({error})"
        if why_whole:
            report = facts.from_recording(db, exchange, found, why_whole, scrubbed=scrubbed)
        else:
            run = claim(db, engine.ABLATE, new)
            with contextlib.suppress(running.Interrupted):  # the report has the best so far, and says so
                problems = running.execute(run, config, timeout, at_most=True)
                if target.start and problems:
                    click.echo(safe("\n".join(problems)), err=True)
            report = facts.from_run(db, exchange, found, run.id, scrubbed=scrubbed)
    if form == "json":
        print_json(report)
    else:
        click.echo(as_markdown(report))
    if report.why_whole:
        click.echo(safe(f"The report has the whole request, unconfirmed: {report.why_whole}."), err=True)
    if scrubbed:
        click.echo(f"{summary(masked)}\n{NOTICE}", err=True)
