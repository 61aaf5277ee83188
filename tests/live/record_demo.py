"""Makes the demo's recording, on real servers: `python -m tests.live.record_demo`, after `make test-live`.

The story runs in front of a second proxy, so that the first proxy's probes are recorded along with the traffic.
"""

import contextlib
import gzip
import tempfile
from pathlib import Path

from tapbench.demo.scratch_stack import RECORDING
from tapbench.demo.story import Servers, play
from tests.support.llama import WITH_TOOLS, llama_server
from tests.support.product import Proxy, tapbench

SERVERS = {
    "broken": ("360M", "--chat-template", "chatml"),
    "fixed": ("360M", *WITH_TOOLS),
    "smaller": ("135M", *WITH_TOOLS),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        recorded = Path(folder) / "recording.db"
        with contextlib.ExitStack() as stack:
            upstreams = [f"{name}={stack.enter_context(llama_server(*flags))}" for name, flags in SERVERS.items()]
            proxy = stack.enter_context(Proxy(recorded, *upstreams, flags=["--no-probe"]))
            play(
                Path(folder) / "story.db",
                Servers(**{name: f"{proxy.url}/t/{name}/u/{name}" for name in SERVERS}),
                print,
            )
        RECORDING.write_bytes(gzip.compress(tapbench("export", "--db", recorded, text=False).stdout, mtime=0))
