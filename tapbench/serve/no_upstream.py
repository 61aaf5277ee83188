"""Tells the user of `serve` where a model server runs, when nothing listens on the default ports."""

import threading
import time
from collections.abc import Collection

from tapbench.discovery import default_upstream
from tapbench.output.warning import warn

_PAUSE_S = 1


class Lookout:
    """Looks on a thread of its own, so that no request waits for it, and says nothing twice in a row."""

    def __init__(self, own_addresses: Collection[str]) -> None:
        self._own_addresses = own_addresses
        self._wanted = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def look(self) -> None:
        self._wanted.set()

    def _run(self) -> None:
        said = None
        while self._wanted.wait():
            self._wanted.clear()
            absence = default_upstream(self._own_addresses)[1]
            if absence and absence != said:
                warn(f"{absence} Start the server, or give its URL with --upstream.")
            said = absence
            time.sleep(_PAUSE_S)
