"""Chooses the finding that a bug report is about, and the server that may confirm it."""

from collections.abc import Collection

from tapbench.diagnose.judge import Trait, codes_with
from tapbench.diagnose.known_codes import check_codes
from tapbench.diagnose.observation import SEVERITIES, Finding
from tapbench.errors import TapbenchError, UsageError
from tapbench.output.commands import pasteable
from tapbench.store import exchanges, findings
from tapbench.store.database import Db
from tapbench.store.exchanges import Exchange


def choose_finding(db: Db, exchange_id: int, code: str | None, mute: Collection[str]) -> Finding:
    """Return the exchange's finding with this code, or else its most severe one at the lowest layer."""
    check_codes([code] if code else [], "--finding")
    found = findings.of_exchange(db, exchange_id, () if code else mute)
    if not found:
        listing = pasteable("findings")
        raise TapbenchError(f"exchange {exchange_id} has no finding to report. `{listing}` names those that have one.")
    if not (wanted := [finding for finding in found if code in (None, finding.code)]):
        codes = ", ".join(dict.fromkeys(finding.code for finding in found))
        raise UsageError(f"exchange {exchange_id} has no finding {code}. It has {codes}.")
    return min(wanted, key=lambda finding: SEVERITIES.index(finding.severity))


def reason_not_to_send(db: Db, exchange: Exchange, finding: Finding, *, has_target: bool) -> str | None:
    """Say why the request is not sent again, in words for the report. Return None if it is sent."""
    if finding.code in codes_with(Trait.COMPARES_REQUESTS):
        return "the finding comes from how requests follow each other, so no single one shows it"
    if has_target:
        return None
    if exchanges.is_imported(db, exchange.id):
        return "it was imported, and an address from a file is not trusted (--to names a server)"
    if exchange.origin in ("ask", "bench"):
        return "it went to a contender, which may be an agent that runs tools (--to names a server)"
    return None
