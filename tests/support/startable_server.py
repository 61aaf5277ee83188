"""A model server to start as a program: `startable_server.py PORT MODE`. It adds its processes to `pids`."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from upstream import Upstream, chat_reply

port, mode = sys.argv[1:3]
if mode == "refuses":
    sys.exit("error: unknown cache type\n\x1b[31msee --help")
worker = subprocess.Popen([sys.executable, "-c", "import threading; threading.Event().wait()"], start_new_session=True)
alive = [pid for pid in Path("pids").read_text().split() if Path(f"/proc/{pid}/exe").exists()]
with Path("pids").open("a") as pids:
    print(os.getpid(), worker.pid, file=pids)
ballast = b"x" * (200 * 2**20 if mode == "large" else 0)


def answer(seen):
    if seen.method == "POST" and mode == "dies":
        print("out of memory", flush=True)
        os._exit(3)
    if seen.method == "POST" and mode == "hangs":
        Path("asked").touch()
        threading.Event().wait()
    return chat_reply(f"{os.environ.get('GREETING')} {sys.argv[3:]}, beside {len(alive)}")


with Upstream(answer, port=int(port)):
    threading.Event().wait()
