"""Sets up the demo: a temporary database, and servers that answer from the bundled recording."""

import contextlib
import functools
import gzip
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tapbench.demo.story import Servers, play
from tapbench.errors import UsageError
from tapbench.output import commands
from tapbench.proxy.listen import in_background, serve_until
from tapbench.proxy.playback import Playback
from tapbench.store.selection import Selection
from tapbench.transfer.importing import import_file

RECORDING = Path(__file__).with_name("recording.jsonl.gz")
"""An export, with a client label for each of the servers."""
_NOTICE = """This is a recording of a real llama-server with SmolLM2; no model is running.
It plays at the recorded pace, through the real proxy, and is diagnosed and replayed by the real code."""


@contextlib.contextmanager
def demo(database: Path | None, say: Callable[[str], None]) -> Iterator[Path]:
    """Run the demo, and yield its database. Unless one is named, it is deleted afterwards."""
    if database and database.exists():
        raise UsageError(f"{database} exists, and the demo would mix its traffic with yours. Name a new file.")
    with tempfile.TemporaryDirectory(prefix="tapbench-demo-") as name:
        scratch = Path(name)
        commands.remember("--db", database or scratch / "tapbench.db")
        say(_NOTICE)
        (scratch / "recording.jsonl").write_bytes(gzip.decompress(RECORDING.read_bytes()))
        import_file(scratch / "recording.db", scratch / "recording.jsonl")
        with contextlib.ExitStack() as stack:
            apps = (Playback(scratch / "recording.db", Selection(clients=(c,)), paced=True) for c in Servers._fields)
            urls = [stack.enter_context(in_background(functools.partial(serve_until, app))) for app in apps]
            play(database or scratch / "tapbench.db", Servers(*urls), say)
        yield database or scratch / "tapbench.db"
