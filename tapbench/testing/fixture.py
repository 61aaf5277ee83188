"""What `tapbench_proxy` gives a test, and how it records, plays back and fails. Only a test that uses it loads this."""

import contextlib
import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from tapbench.diagnose.observation import Finding
from tapbench.endpoint import Endpoint
from tapbench.errors import TapbenchError
from tapbench.proxy.listen import in_background, serve_until
from tapbench.proxy.playback import Playback
from tapbench.proxy.playback_recording import Leniency
from tapbench.store.database import opened
from tapbench.testing.tape import masked_as_on_tape, read_tape, write_tape
from tapbench.testing.traffic import Traffic, store_exchange
from tapbench.wire.calls import arguments_or_text

_RECORD = "TAPBENCH_RECORD"
_HOW_TO_RECORD = f"To record it, run the test with {_RECORD} set to the model server's URL."
_MISSES_SHOWN = 3


class MadeCall(NamedTuple):
    name: str
    arguments: Any
    """Parsed JSON, or the text if it is none."""


class TapbenchProxy:
    """Its members are public, and docs/testing.md describes them. Its name and its constructor are not."""

    def __init__(self, url: str, traffic: Traffic, ignored: list[re.Pattern[str]]) -> None:
        self.base_url = f"{url}/v1"
        self._traffic = traffic
        self._ignored = ignored

    @property
    def findings(self) -> list[Finding]:
        """What is wrong with the test's exchanges so far."""
        return self._traffic.findings()

    @property
    def calls(self) -> list[MadeCall]:
        """The model's tool calls so far."""
        return [MadeCall(call.full_name, arguments_or_text(call)) for call in self._traffic.calls()]

    def ignore(self, pattern: str) -> None:
        """Let text that matches a regular expression differ from the recording, in the requests that follow."""
        self._ignored.append(re.compile(pattern))


class _Outcome:
    """A plugin for the length of one test. It fails the test itself on a miss, even if the agent hid the error."""

    def __init__(self, file: Path) -> None:
        self.passed = False
        self._file = file
        self._misses: list[str] = []

    def note(self, line: str) -> None:
        """Keep playback's line about a request that it could not answer."""
        self._misses.append(line)

    def fail_on_misses(self) -> None:
        misses, self._misses = list(dict.fromkeys(self._misses)), []
        if misses:
            lines = (f"a request is not in {self._file}", *misses[:_MISSES_SHOWN], _HOW_TO_RECORD)
            raise pytest.fail.Exception("\n".join(lines), pytrace=False) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        try:
            yield
        except (Exception, pytest.fail.Exception):
            self.fail_on_misses()
            raise
        self.fail_on_misses()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed = report.when == "call" and report.passed


@contextlib.contextmanager
def proxy_for(test: pytest.Item) -> Iterator[TapbenchProxy]:
    """Serve one test: from the server that the environment names, or else from the test's file."""
    file, server = _file_of(test), os.environ.get(_RECORD, "").strip()
    outcome, ignored = _Outcome(file), list[re.Pattern[str]]()
    try:
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tapbench-test-")))
            test.config.pluginmanager.register(outcome)
            stack.callback(test.config.pluginmanager.unregister, outcome)
            upstream = server or stack.enter_context(_playing(file, scratch / "tape.db", ignored, outcome.note))
            traffic = Traffic(scratch / "traffic.db")
            with traffic.relayed_to(Endpoint.parse(upstream)) as url:
                yield TapbenchProxy(url, traffic, ignored)
            if server:
                _save(file, traffic, outcome.passed)
    except TapbenchError as error:
        raise pytest.fail.Exception(f"tapbench_proxy: {error}", pytrace=False) from None
    outcome.fail_on_misses()  # those of other fixtures, as they were set up or torn down


def _playing(
    file: Path, database: Path, ignored: list[re.Pattern[str]], log: Callable[[str], None]
) -> contextlib.AbstractContextManager[str]:
    if not file.exists():
        raise TapbenchError(f"there is no recording at {file}. {_HOW_TO_RECORD}")
    with opened(database, create=True) as db:
        for exchange in read_tape(file):
            store_exchange(db, exchange)
    app = Playback(database, log=log, log_matches=False, leniency=Leniency(ignored, masked_as_on_tape))
    return in_background(functools.partial(serve_until, app))


def _save(file: Path, traffic: Traffic, passed: bool) -> None:
    """Write the recording, unless a run that went wrong would take the place of one that may be good."""
    exchanges = traffic.exchanges()
    if down := next((each.received for each in exchanges if each.received.outcome == "unreachable"), None):
        raise TapbenchError(f"nothing was recorded: {down.error}")
    if passed or (exchanges and not file.exists()):
        write_tape(file, exchanges)


def _file_of(test: pytest.Item) -> Path:
    """Name a test's file. A hash tells apart names that had to be cut or changed, such as those with parameters."""
    name = ".".join(node.name for node in test.listchain() if node is test or isinstance(node, pytest.Class))
    plain = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-")[:100]
    mark = "" if plain == name else "-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return test.path.parent / "recordings" / test.path.stem / f"{plain}{mark}.json"
