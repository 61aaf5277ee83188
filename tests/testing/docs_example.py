"""Records and plays the fixture's example from the docs: `python -m tests.testing.docs_example FOLDER PYTEST...`."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.upstream import Upstream, call, chat_reply

PAGE = Path(__file__).parents[2] / "docs/testing.md"


def run_example(folder, pytest_command):
    """Return what pytest printed as it played the example on another day, with the server gone."""
    example = re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]

    def run(text, server):
        (folder / "test_example.py").write_text(text, encoding="utf-8")
        variables = os.environ | {"TAPBENCH_RECORD": server}
        done = subprocess.run(pytest_command, cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    with Upstream(lambda seen: chat_reply(calls=[call("weather", {"city": "Oslo"})])) as server:
        run(example, server.url)
    return run(example.replace("Monday", "Friday"), "")


if __name__ == "__main__":
    print(run_example(Path(sys.argv[1]), sys.argv[2:]).splitlines()[-1])
