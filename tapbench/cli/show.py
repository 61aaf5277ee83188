from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapbench.cli import _options as options
from tapbench.cli import _values as values
from tapbench.cli._printing import emit
from tapbench.errors import NotFound, TapbenchError, UsageError

if TYPE_CHECKING:
    from tapbench.config import Config
    from tapbench.store.database import Db

_IMPLIED = "implied"


@click.command("show")
@click.argument("exchange_id", metavar="[ID]", type=values.ID, required=False)
@click.option(
    "--session",
    is_flag=False,
    flag_value=_IMPLIED,
    metavar="[ID]",
    help="Print a session's transcript: this one, the exchange's own, or else the latest.",
)
@click.option("--full", is_flag=True, help="Do not fold long messages.")
@click.option("--raw", type=click.Choice(["request", "response"]), help="Write that body's exact bytes.")
@click.option("--curl", is_flag=True, help="Print a command that sends the request again.")
@click.option("--scrub", is_flag=True, help="With --curl, mask secrets and personal details. Best effort.")
@click.option("--budget", is_flag=True, help="Show where the context goes.")
@click.option("--prompt", is_flag=True, help="Show what the model saw, with the missing parts marked.")
@options.as_json
@options.database
@options.config
def command(
    exchange_id: int | None,
    session: str | None,
    full: bool,
    raw: str | None,
    curl: bool,
    scrub: bool,
    budget: bool,
    prompt: bool,
    form: str,
    database: Path,
    config: "Config",
) -> None:
    """Show one exchange, or a whole session.

    ID is the exchange's number in `tapbench log`.

    \b
    Examples:
      tapbench show 12
      tapbench show --session 3
      tapbench show 12 --budget
      tapbench show 12 --prompt
      tapbench show 12 --raw request > request.json
    """
    from tapbench.describe.curl import curl_for
    from tapbench.describe.exchange import exchange_report
    from tapbench.diagnose.known_codes import muted
    from tapbench.store import bodies
    from tapbench.store.database import opened, reading

    if scrub and not curl:
        raise UsageError("--scrub goes with --curl. For a scrubbed transcript, export it with --format html.")
    if session is not None:
        from tapbench.describe.session import session_page, session_transcript

        options.refuse({"--raw", "--curl", "--budget", "--prompt"}, "--session cannot be combined with {}.")
        with opened(database) as db, reading(db):
            session_id = _session_id(db, session, exchange_id)
            shown = session_transcript(db, session_id, muted(config), whole=full or form == "json")
        emit(form, shown, session_page(shown, full=full))
        return
    if exchange_id is None:
        raise UsageError("give an exchange's ID, or --session. `log` lists both.")
    if sum((bool(raw), curl, form == "json" or budget)) > 1:
        raise UsageError("--raw and --curl cannot be combined with each other, --budget or --json.")
    if prompt and (raw or curl or budget):
        raise UsageError("--prompt cannot be combined with --raw, --curl or --budget.")
    with opened(database) as db:
        if raw:
            _print_raw(db, exchange_id, raw)
        elif scrub:
            from tapbench.transfer.scrub import NOTICE, collecting, summary, whole_request

            with collecting() as masked:
                click.echo(curl_for(whole_request(bodies.load_sent(db, exchange_id))))
            click.echo(f"{NOTICE}\n{summary(masked)}", err=True)
        elif curl:
            click.echo(curl_for(bodies.load_sent(db, exchange_id)))
        elif budget:
            from tapbench.describe.budget import budget_page, budget_report
            from tapbench.doctor.recount import recount

            report = budget_report(db, exchange_id, recount(db, exchange_id, config))
            emit(form, report, budget_page(report))
        elif prompt:
            from tapbench.doctor.rendered import prompt_page, prompt_report

            rendered = prompt_report(db, exchange_id, config.targets)
            if rendered.prompt is None:
                raise TapbenchError(f"cannot show the prompt of exchange {exchange_id}. {rendered.note}")
            emit(form, rendered, prompt_page(rendered))
        else:
            emit(form, *exchange_report(db, exchange_id, muted(config), full=full))


def _print_raw(db: "Db", exchange_id: int, side: str) -> None:
    """Print a body's bytes. If they are not all that crossed the wire, fail after printing what there is."""
    import sys

    from tapbench.output.text import safe
    from tapbench.store import bodies

    stored = (bodies.load_sent if side == "request" else bodies.load_received)(db, exchange_id)
    body = stored.body
    # On a terminal, control characters in the body would take effect.
    click.echo(safe(body.decode(errors="replace")) if sys.stdout.isatty() else body, nl=sys.stdout.isatty())
    if stored.not_kept:
        raise TapbenchError(f"the {side} of exchange {exchange_id} is not recorded whole: {stored.not_kept}.")


def _session_id(db: "Db", given: str, exchange_id: int | None) -> int:
    """Return the session that was named, or else the exchange's own, or else the latest."""
    from tapbench.store import exchanges, sessions

    if given != _IMPLIED:
        if exchange_id is not None:
            raise UsageError("give an exchange's ID or a session's, and not both.")
        return int(values.ID(given))
    if exchange_id is None:
        found, why_not = sessions.latest_id(db), "no session has come through the proxy yet."
    else:
        found = exchanges.get(db, exchange_id).session_id
        why_not = f"exchange {exchange_id} is in no session, since it is not a call to a model."
    if found is None:
        raise NotFound(why_not)
    return found
