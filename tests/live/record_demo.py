"""Makes the demo's recording, on real servers: `python -m tests.live.record_demo`, after `make test-live`.

The story runs in front of a second proxy, so that the first proxy's probes are recorded along with the traffic.
Any arguments go to llama-server.
"""

import contextlib
import gzip
import os
import sys
import tempfile
from pathlib import Path

from tapbench.demo.scratch_stack import RECORDING
from tapbench.demo.story import play
from tests.support.llama import WITH_TOOLS, free_port, llama_server
from tests.support.product import Proxy, tapbench

SERVERS = {
    "broken": ("360M", "--chat-template", "chatml"),
    "fixed": ("360M", *WITH_TOOLS),
    "smaller": ("135M", *WITH_TOOLS),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        recorded = Path(folder) / "recording.db"
        port = free_port()

        @contextlib.contextmanager
        def start(name):
            with (
                llama_server(*SERVERS[name], "-t", os.cpu_count(), *sys.argv[1:]) as url,
                Proxy(recorded, f"{name}={url}", flags=["--no-probe", "--port", port]) as proxy,
            ):
                yield proxy.url

        play(Path(folder) / "story.db", start, print)
        RECORDING.write_bytes(gzip.compress(tapbench("export", "--db", recorded, text=False).stdout, mtime=0))
