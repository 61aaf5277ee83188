"""The recorder process of `serve`, which also prints a line for each exchange, and each fault the first time it shows.

The lines come from the database, on a thread of their own. So a paused terminal holds up neither the traffic nor the
recording, and each of two proxies on one database prints its own traffic, whichever of them stores it.
"""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence

from tapbench.child import FromParent, connect_to_parent
from tapbench.describe.findings import finding_lines, named, tally
from tapbench.describe.line import blind_line, exchange_line
from tapbench.diagnose.observation import Finding
from tapbench.errors import TapbenchError
from tapbench.output.commands import pasteable
from tapbench.output.text import safe, tolerate_any_text
from tapbench.record.process import RecorderSettings, run_recorder
from tapbench.store import findings, ratings
from tapbench.store.database import opened
from tapbench.store.exchanges import Exchange, follow
from tapbench.store.selection import Selection

_FLUSH_TIMEOUT_S = 5


class _RepeatedFaults:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, str, str], tuple[int, int]] = {}
        """Each fault's first exchange, and how often it has shown."""

    def lines(self, exchange: Exchange, found: Sequence[Finding]) -> Iterator[str]:
        new, again = [], {}
        for finding in found:
            fault = (exchange.upstream, finding.code, finding.cause)
            first, count = self._seen.get(fault, (exchange.id, 0))
            self._seen[fault] = (first, count + 1)
            if count:
                again[first] = count + 1
            else:
                new.append(finding)
        yield exchange_line(exchange) + "".join(f"  [same fault as #{at}, {n} times]" for at, n in again.items())
        yield from map(finding_lines, new)


def _print_exchanges(parent: FromParent[RecorderSettings], stop: threading.Event) -> None:
    settings, repeats = parent.settings, _RepeatedFaults()
    # The recorder reports a failing database, and nobody reads a closed pipe.
    with contextlib.suppress(OSError, sqlite3.Error, TapbenchError), opened(settings.database) as db:
        after = None if parent.restarted else settings.end_order
        for exchange in follow(db, Selection(writer=settings.writer), stop, after):
            if ratings.awaits_blind_vote(db, exchange.trial_id):
                print(blind_line(exchange), flush=True)
                continue
            print("\n".join(repeats.lines(exchange, findings.of_exchange(db, exchange.id, settings.mute))), flush=True)
        causes = findings.by_cause(db, Selection(writer=settings.writer, since=settings.started_at), settings.mute)
        if totals := "\n".join(f"  {named(cause)}: {tally(cause)}" for cause in causes):
            print(safe(f"Findings (`{pasteable('findings')}` has the evidence and the fixes):\n{totals}"), flush=True)


def main() -> int:
    parent, stop = connect_to_parent(FromParent[RecorderSettings])
    tolerate_any_text()
    recorded = threading.Event()
    printer = threading.Thread(target=_print_exchanges, args=(parent, recorded), daemon=True)
    printer.start()
    status = run_recorder(parent, stop)
    recorded.set()
    printer.join(_FLUSH_TIMEOUT_S)
    return status


if __name__ == "__main__":
    os._exit(main())  # an ordinary exit would flush standard output, and wait for a paused terminal
