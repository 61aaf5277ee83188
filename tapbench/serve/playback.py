"""`tapbench serve --playback`: the recording on the proxy's port, with no relay and no recorder."""

import contextlib
import queue
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tapbench.config import Config
from tapbench.output.warning import warn
from tapbench.proxy.listen import is_loopback, listen, run, serve_until, stop_signal, url_of
from tapbench.proxy.playback import Playback
from tapbench.proxy.playback_recording import Leniency
from tapbench.serve.ui import UiAddress, ui_child

_MAX_QUEUED_LINES = 10_000
_FLUSH_TIMEOUT_S = 2


def serve_playback(
    database: Path,
    config: Config,
    host: str,
    port: int,
    max_body: int | None,
    ui: UiAddress | None,
    ignore: Sequence[str],
) -> None:
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(stop_signal())
        print_line = stack.enter_context(_background_printer())
        listener = stack.enter_context(listen(host, port, "--port"))
        app = Playback(
            database, hosts=[host], max_body=max_body, log=print_line, leniency=Leniency([*map(re.compile, ignore)])
        )
        url = url_of(listener)
        browse = f"Browse    {stack.enter_context(ui_child(database, config, ui, url, stop))}\n" if ui else ""
        print(f"Base URL  {url}/v1  ->  the recording\n{browse}Database  {database}\n", flush=True)
        if not is_loopback(listener):
            warn(f"listening on {host}: anyone who can reach this port can get recorded replies.")
        run(serve_until(app, listener, stop))


@contextlib.contextmanager
def _background_printer() -> Iterator[Callable[[str], None]]:
    """Yield a function that prints from a thread, since a test suite may give playback a pipe that it never reads."""
    lines: queue.Queue[str | None] = queue.Queue(_MAX_QUEUED_LINES)

    def print_line(text: str | None) -> None:
        with contextlib.suppress(queue.Full):
            lines.put_nowait(text)

    def write() -> None:
        # Bypass sys.stdout, whose lock a blocked thread would hold while Python tries to exit.
        with contextlib.suppress(OSError), open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as out:
            for text in iter(lines.get, None):
                out.write(f"{text}\n".encode(sys.stdout.encoding, "backslashreplace"))

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    try:
        yield print_line
    finally:
        print_line(None)
        writer.join(_FLUSH_TIMEOUT_S)
