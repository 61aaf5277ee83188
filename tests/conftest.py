import io
import json
import signal
import sys

import pytest
from hypothesis import HealthCheck, settings

from tapbench.store.database import opened
from tapbench.store.selection import Selection
from tapbench.transfer.exporting import export
from tests.support.upstream import Upstream

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A script's background job ignores Ctrl-C, and so would every command that a test starts and then interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--no-processes", action="store_true", help="skip each test that starts a process or a browser")


def pytest_collection_finish(session):
    """With --no-processes, a test is skipped as it starts its first process, so no list of such tests goes stale."""

    def skip_at_a_process(event, _arguments):
        if event in {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn"}:
            pytest.skip("it starts a process")

    if session.config.getoption("--no-processes"):
        sys.addaudithook(skip_at_a_process)


@pytest.fixture(scope="session")
def starts_a_process(pytestconfig):
    """For a process that is started in another task or thread, from where a skip would not reach the test."""
    if pytestconfig.getoption("--no-processes"):
        pytest.skip("it starts a process")


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    """No test meets the developer's own database or settings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TAPBENCH_DB", str(tmp_path / "default.db"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def database(tmp_path):
    return tmp_path / "tap.db"


@pytest.fixture
def db(database):
    with opened(database, create=True) as connection:
        yield connection


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def exported(database):
    """The rows of an export."""

    def rows(form="jsonl", source=database, scrubbed=False, **filters):
        out = io.BytesIO()
        export(source, Selection(**filters), out, form, scrubbed=scrubbed)
        return [json.loads(line) for line in out.getvalue().decode().splitlines()]

    return rows
