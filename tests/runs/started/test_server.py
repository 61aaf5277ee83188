import json
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests import support
from tests.support.product import Process, Proxy, rows, tapbench, wait_until

SERVER = str(Path(support.__path__[0], "startable_server.py"))
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the server finds its forerunners through /proc")


def configure(modes='["fine"]', more="", top=""):
    Path("pids").touch()
    start = json.dumps([sys.executable, SERVER, "{port}", "{mode}", "$HOME; echo"])
    Path("tapbench.toml").write_text(f"{top}\n[targets.local]\nstart = {start}\nvary.mode = {modes}\n{more}")


def still_running():
    pids = map(int, Path("pids").read_text().split())
    return [pid for pid in pids if psutil.pid_exists(pid) and Path(f"/proc/{pid}/exe").exists()]


@pytest.fixture
def recorded(database, upstream):
    with Proxy(database, upstream.url) as proxy:
        for question in ("One?", "Two?"):
            proxy.chat([{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}])
    return database


def test_each_variant_is_started_alone_and_one_that_fails_stops_no_other(recorded):
    configure('["refuses", "dies", "fine", "large"]', 'env.GREETING = "secret-of-{mode}"')
    done = tapbench("replay", "--to", "local", "--json", "--db", recorded, status=1)
    assert "Starting local[mode=fine]: " in done.stderr and "fine '$HOME; echo'\n" in done.stderr
    assert (
        "gave up on local[mode=refuses]: its server exited with status 1.\n"
        "  The end of its output:\n    error: unknown cache type\n    \\x1b[31msee --help\n"
    ) in done.stderr
    assert (
        "[mode=dies]: its server exited with status 3 while it was in use.\n  The end of its output:\n    out of memory"
        in done.stderr
    )
    assert rows(recorded, "select distinct answer from trials where status = 'done'") == [
        ("secret-of-fine ['$HOME; echo'], beside 0",),
        ("secret-of-large ['$HOME; echo'], beside 0",),
    ]
    refuses, dies, fine, large = json.loads(done.stdout)["variants"]
    assert (refuses["failure"], dies["compared"]) == ("its server exited with status 1.", False)
    assert (fine["quality"]["value"], fine["load_ms"] > 0) == (1, True)
    assert large["peak_memory_bytes"] - fine["peak_memory_bytes"] == pytest.approx(200 * 2**20, rel=0.1)
    assert "secret-of" not in str(rows(recorded, "select * from contenders"))
    assert still_running() == []

    tapbench("export", "--run", 1, "-o", "run.jsonl", "--db", recorded)
    tapbench("import", "run.jsonl", "--db", "other.db")
    stored = "select name, target, load_ms, peak_memory_bytes, server_failure from contenders"
    assert rows("other.db", stored) == rows(recorded, stored)
    assert "was imported" in tapbench("replay", "--resume", 1, "--db", "other.db", status=2).stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_server_outlives_tapbench(ending):
    configure('["hangs"]')
    with Process("ask", "Hi", "--to", "local") as asking:
        wait_until(Path("asked").exists)
        assert len(still_running()) == 2
        asking.stop(ending)
    wait_until(lambda: not still_running())


def test_a_resume_takes_the_command_from_the_settings_and_never_from_the_database(recorded):
    configure('["refuses"]')
    tapbench("replay", "--to", "local", "--db", recorded, status=1)
    Path("tapbench.toml").write_text(Path("tapbench.toml").read_text().replace("$HOME", "other"))
    changed = tapbench("replay", "--resume", 1, "--db", recorded, status=1).stderr
    assert "target local has changed in tapbench.toml" in changed and "Starting" not in changed
    Path("tapbench.toml").unlink()
    absent = tapbench("replay", "--resume", 1, "--db", recorded, status=1).stderr
    assert "comes only from your settings" in absent and "Starting" not in absent


def test_a_server_is_not_started_unless_it_is_named(recorded):
    configure(top='contenders = ["local"]')
    assert "it must be named: --to local" in tapbench("ask", "Hi", status=2).stderr
    assert "local[mode=fine] (not started)" in tapbench("replay", "--to", "local", "--dry-run", "--db", recorded).stdout
    assert "has a start and no url" in tapbench("serve", "--upstream", "local", "--port", 0, status=2).stderr
    assert Path("pids").read_text() == ""


SENDS = "import os, httpx; httpx.post(os.environ['OPENAI_BASE_URL'] + '/chat/completions', json={'messages': []})"


@pytest.mark.parametrize(
    ("command", "arguments", "status"),
    [
        ("ask", ["Hi", "--to", "local"], 0),
        ("bench", ["smoke", "--to", "local"], 0),
        ("ablate", [1, "--to", "local", "--says", "beside"], 0),
        ("doctor", ["local[mode=fine]"], 1),  # this server makes no calls
        ("launch", ["--upstream", "local", "--model", "m", "--no-ui", "--", sys.executable, "-c", SENDS], 0),
    ],
)
def test_each_command_starts_the_server_and_stops_it(recorded, command, arguments, status):
    configure()
    assert "Starting local[mode=fine]: " in tapbench(command, "--db", recorded, *arguments, status=status).stderr
    assert rows(recorded, "select 1 from exchanges where content like '%beside 0'")
    assert still_running() == []


def test_a_program_that_is_not_there_is_named():
    Path("tapbench.toml").write_text('[targets.local]\nstart = ["no-such-server", "{port}"]')
    assert tapbench("doctor", "local", status=1).stderr.endswith(
        "cannot start local: its server could not be run (no-such-server: no such file or directory).\n"
    )


def test_an_agents_command_gets_its_env_and_a_folder_beside_the_settings(database):
    Path("settings/work").mkdir(parents=True)
    command = json.dumps([sys.executable, "-c", "import os; print(os.environ['LEVEL'], os.getcwd())"])
    Path("settings/t.toml").write_text(f'[targets.agent]\ncommand = {command}\nenv.LEVEL = 3\ncwd = "work"')
    tapbench("ask", "Hi", "--to", "agent", "--config", "settings/t.toml", "--db", database)
    assert rows(database, "select answer from trials") == [(f"3 {Path('settings/work').resolve()}",)]
