"""Sets up the demo: a temporary database, and servers that answer from the bundled recording."""

import contextlib
import functools
import gzip
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from starlette.types import Receive, Scope, Send

from tapbench.demo.story import ServerName, play
from tapbench.errors import UsageError
from tapbench.output import commands
from tapbench.proxy.listen import in_background, serve_until
from tapbench.proxy.playback import Playback
from tapbench.store.selection import Selection
from tapbench.transfer.importing import import_file

RECORDING = Path(__file__).with_name("recording.jsonl.gz")
"""An export, with an upstream for each of the servers."""
_NOTICE = """This is a recording of a real llama-server with SmolLM2; no model is running.
It plays at the recorded pace, through the real proxy, and is diagnosed and replayed by the real code."""


class _RecordedServer:
    """One address, which plays whichever server the story has started."""

    def __init__(self, recording: Path) -> None:
        self._recording = recording
        self._playback = Playback(recording)

    @contextlib.contextmanager
    def started_as(self, url: str, name: ServerName) -> Iterator[str]:
        self._playback = Playback(self._recording, Selection(upstreams=(name,)), paced=True)
        yield url

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._playback(scope, receive, send)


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
        server = _RecordedServer(scratch / "recording.db")
        with in_background(functools.partial(serve_until, server)) as url:
            play(database or scratch / "tapbench.db", functools.partial(server.started_as, url), say)
        yield database or scratch / "tapbench.db"
