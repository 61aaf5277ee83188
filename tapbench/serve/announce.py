"""The recorder process of `serve`, which also prints a line for each exchange, and each fault the first time it shows.

The lines come from the database, on a thread of their own. So a paused terminal holds up neither the traffic nor the
recording, and each of two proxies on one database prints its own traffic, whichever of them stores it.
"""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tapbench.child import meet_parent
from tapbench.describe.findings import finding_lines, named, tally
from tapbench.describe.line import exchange_line
from tapbench.diagnose.observation import Finding
from tapbench.errors import TapbenchError
from tapbench.output.text import safe, tolerate_any_text
from tapbench.record.process import run_recorder
from tapbench.store import findings
from tapbench.store.database import opened
from tapbench.store.exchanges import Exchange, follow
from tapbench.store.selection import Selection

_LAST_LINES_S = 5


class _Repeats:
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


def _announce(settings: Mapping[str, Any], stop: threading.Event) -> None:
    own = Selection(writer=settings["writer"], since=settings["started_at"])
    mute, repeats = settings["mute"], _Repeats()
    # The recorder reports a failing database, and nobody reads a closed pipe.
    with contextlib.suppress(OSError, sqlite3.Error, TapbenchError), opened(Path(settings["database"])) as db:
        after = None if settings["restarted"] else settings["end_order"]
        for exchange in follow(db, Selection(writer=own.writer), stop, after):
            print("\n".join(repeats.lines(exchange, findings.of_exchange(db, exchange.id, mute))), flush=True)
        if totals := [f"  {named(cause)}: {tally(cause)}" for cause in findings.by_cause(db, own, mute)]:
            print(
                safe("\n".join(("Findings (`tapbench findings` has the evidence and the fixes):", *totals))), flush=True
            )


def main() -> int:
    settings, stop = meet_parent()
    tolerate_any_text()
    recorded = threading.Event()
    announcer = threading.Thread(target=_announce, args=(settings, recorded), daemon=True)
    announcer.start()
    status = run_recorder(settings, stop)
    recorded.set()
    announcer.join(_LAST_LINES_S)
    return status


if __name__ == "__main__":
    os._exit(main())  # an ordinary exit would flush standard output, and wait for a paused terminal
