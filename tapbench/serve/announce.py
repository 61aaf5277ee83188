"""The recorder process of `serve`, which also prints a line for each exchange.

The lines come from the database, on a thread of their own. So a paused terminal holds up neither the traffic nor the
recording, and each of two proxies on one database prints its own traffic, whichever of them stores it.
"""

import contextlib
import os
import sqlite3
import threading
from pathlib import Path

from tapbench.child import meet_parent
from tapbench.describe.line import exchange_line
from tapbench.errors import TapbenchError
from tapbench.output.text import tolerate_any_text
from tapbench.record.process import run_recorder
from tapbench.store.database import opened
from tapbench.store.exchanges import follow
from tapbench.store.selection import Selection

_LAST_LINES_S = 5


def _announce(database: Path, writer: str, after: int | None, stop: threading.Event) -> None:
    # The recorder reports a failing database, and nobody reads a closed pipe.
    with contextlib.suppress(OSError, sqlite3.Error, TapbenchError), opened(database) as db:
        for exchange in follow(db, Selection(writer=writer), stop, after):
            print(exchange_line(exchange), flush=True)


def main() -> int:
    settings, stop = meet_parent()
    tolerate_any_text()
    recorded = threading.Event()
    after = None if settings["restarted"] else settings["end_order"]
    arguments = (Path(settings["database"]), settings["writer"], after, recorded)
    announcer = threading.Thread(target=_announce, args=arguments, daemon=True)
    announcer.start()
    status = run_recorder(settings, stop)
    recorded.set()
    announcer.join(_LAST_LINES_S)
    return status


if __name__ == "__main__":
    os._exit(main())  # an ordinary exit would flush standard output, and wait for a paused terminal
