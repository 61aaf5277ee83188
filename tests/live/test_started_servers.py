import json
import os
from pathlib import Path

import psutil
import pytest

from tests.support.llama import FOLDER
from tests.support.product import Proxy, rows, tapbench

pytestmark = pytest.mark.live


def test_one_command_compares_three_kv_cache_types_and_reports_one_that_does_not_exist(database, upstream):
    with Proxy(database, upstream.url) as proxy:
        for country in ("France", "Spain", "Italy"):
            proxy.chat(f"What is the capital of {country}?", max_tokens=8, temperature=0)
    start = ["llama-server", "-m", str(FOLDER / "SmolLM2-135M.gguf"), "--port", "{port}", "-c", "8192", "-ctk", "{kv}"]
    start += ["-t", "1"]
    path = json.dumps(f"{FOLDER / 'llama' / 'bin'}:{os.environ['PATH']}")
    Path("tapbench.toml").write_text(f"[targets.local]\nstart = {json.dumps(start)}\nenv.PATH = {path}")

    done = tapbench("replay", "--to", "local", "--vary", "kv=f16,q9,q8_0,q4_0", "--json", "--db", database, status=1)

    assert "gave up on local[kv=q9]: its server exited with status 1." in done.stderr
    assert "Unsupported cache type: q9" in done.stderr
    f16, _, q8, q4 = json.loads(done.stdout)["variants"]
    assert [each["quality"]["trials"] for each in (f16, q8, q4)] == [3, 3, 3]
    assert f16["peak_memory_bytes"] > q8["peak_memory_bytes"] > q4["peak_memory_bytes"]
    assert min(each["load_ms"] for each in (f16, q8, q4)) > 0
    assert rows(database, "select answer like '%Paris%' from trials where id = 1") == [(1,)]
    page = tapbench("report", "--run", 1, "--db", database).stdout
    assert "No other variant beats local[kv=" in page
    assert "An interval is 71 points wide, so a loss of quality may not show." in page
    ports = {url.rpartition(":")[2] for (url,) in rows(database, "select upstream_url from exchanges")}
    assert not [each for each in psutil.process_iter(["cmdline"]) if ports & set(each.info["cmdline"] or ())]
