"""The recorder process of `serve`, which also prints a line for each exchange, and each fault the first time it shows.

The lines come from the database, on a thread of their own. So a paused terminal holds up neither the traffic nor the
recording, and each of two proxies on one database prints its own traffic, whichever of them stores it.
"""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Collection, Iterator, Sequence

from tapbench.child import FromParent, connect_to_parent
from tapbench.describe.faults import CauseWithFaults, causes_with_faults, past_in_one_line, progress, progress_note
from tapbench.describe.findings import finding_lines, named, tally
from tapbench.describe.line import blind_line, exchange_line
from tapbench.errors import TapbenchError
from tapbench.output.commands import pasteable
from tapbench.output.text import safe, tolerate_any_text
from tapbench.record.process import RecorderSettings, run_recorder
from tapbench.store import faults, findings, ratings
from tapbench.store.database import Db, opened
from tapbench.store.exchanges import Exchange, follow
from tapbench.store.selection import Selection

_FLUSH_TIMEOUT_S = 5


class _RepeatedFaults:
    def __init__(self, mute: Collection[str]) -> None:
        self._mute = mute
        self._seen: dict[tuple[str, str, str], tuple[int, int]] = {}
        """Each fault's first exchange, and how often it has shown."""

    def lines(self, db: Db, exchange: Exchange) -> Iterator[str]:
        found = findings.of_exchange(db, exchange.id, self._mute)
        states = faults.states_in_exchange(db, exchange.id) if found else {}
        new, tags = [], {}
        for finding in found:
            fault_id, state = states.get((finding.code, finding.cause), (0, "open"))
            if state == "dismissed":
                tags[f"dismissed {fault_id}"] = f"dismissed fault {fault_id}"
                continue
            fault = (exchange.upstream, finding.code, finding.cause)
            first, count = self._seen.get(fault, (exchange.id, 0))
            self._seen[fault] = (first, count + 1)
            if count:
                tags[f"from {first}"] = f"same fault as #{first}, {count + 1} times"
            else:
                new.append(finding)
        yield exchange_line(exchange) + "".join(f"  [{tag}]" for tag in tags.values())
        yield from (finding_lines(finding, exchange.id) for finding in new)
        for ended in (each for each in faults.ended_by(db, exchange.id) if each.code not in self._mute):
            self._seen.pop((ended.upstream, ended.code, ended.cause), None)
            yield safe(f"  Fault {ended.id}, {ended.code}, is gone: {progress(db, ended)}.")


def _closing_lines(causes: Sequence[CauseWithFaults]) -> Iterator[str]:
    if present := [cause for cause in causes if not cause.is_past]:
        yield f"Findings (`{pasteable('findings')}` has the evidence and the fixes):"
        yield from (f"  {named(cause)}: {tally(cause)}{progress_note(cause)}" for cause in present)
    if past := [cause for cause in causes if cause.is_past]:
        yield past_in_one_line(past)


def _print_exchanges(parent: FromParent[RecorderSettings], stop: threading.Event) -> None:
    settings = parent.settings
    repeats = _RepeatedFaults(settings.mute)
    # The recorder reports a failing database, and nobody reads a closed pipe.
    with contextlib.suppress(OSError, sqlite3.Error, TapbenchError), opened(settings.database) as db:
        after = None if parent.restarted else settings.end_order
        still_open = [each for each in faults.listed(db, settings.mute) if each.state == "open"]
        if earlier := [each.code for each in still_open if each.last_at < settings.started_at and not parent.restarted]:
            codes = ", ".join(dict.fromkeys(earlier))
            print(f"Still open from earlier: {codes}. Check a fix with `{pasteable('verify')}`.", flush=True)
        for exchange in follow(db, Selection(writer=settings.writer), stop, after):
            if ratings.awaits_blind_vote(db, exchange.trial_id):
                print(blind_line(exchange), flush=True)
                continue
            print("\n".join(repeats.lines(db, exchange)), flush=True)
        own = Selection(writer=settings.writer, since=settings.started_at)
        if closing := "\n".join(_closing_lines(causes_with_faults(db, own, settings.mute))):
            print(safe(closing), flush=True)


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
