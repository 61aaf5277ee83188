"""How long each page, canned query and listing command takes on a generated database. An error is no answer."""

import contextlib
import json
import resource
import statistics
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks import rig
from benchmarks.generate_sample import COMMON_WORD
from benchmarks.long_session import TURNS, long_session
from benchmarks.rig import TAPBENCH
from benchmarks.traffic import Invalid
from tapbench.files import bundled
from tapbench.store.database import opened

_KINDS = ("ask", "replay", "bench", "ablate")
_SUBJECTS = {
    "last": "select max(id) from exchanges where client = 'coder'",
    "long": "select id from conversations order by exchanges_count desc, id desc limit 1",
    "deep": "select latest_exchange_id from conversations order by exchanges_count desc, id desc limit 1",
    "session": "select session_id from conversations order by exchanges_count desc, id desc limit 1",
    "task": "select min(k.id) from tasks k join runs r on r.id = run_id where kind = 'replay'",
    **{kind: f"select min(id) from runs where kind = '{kind}'" for kind in _KINDS},
}
_PAGES = (
    *("/-/overview", "/-/runs", "/-/rate", "/-/report", "/-/report?days=365", "/-/conversation/{long}"),
    *("/-/exchange/{deep}", "/-/exchange/{deep}/request", "/-/run/{replay}/task/{task}"),
    *(f"/-/run/{{{kind}}}" for kind in _KINDS),
    *(f"/-/search?q={text}" for text in (COMMON_WORD, f"{COMMON_WORD}+query", "case00001x77", "nowhere")),
    *(f"/-/search?q={text}" for text in ("bakisi+bapoti+batela", "case00001+case00002")),  # in different texts
    *(f"/-/search?q={COMMON_WORD}&page=50", "/-/session/{session}", "/-/sessions", "/-/sessions?page=200"),
    *(f"/-/sessions?{each}" for each in ("title=nowhere", "agent=nobody", "model=model-first", "model=unused")),
    "/-/sessions?model=e",
    *(f"/-/sessions?{each}" for each in ("until=300d", "turns=9999", "faults=open", "faults=none", "score=4")),
    "/-/sessions?from=runs",
    *("/-/api/run/{replay}", "/-/api/run/{replay}/report", "/-/api/report", "/-/api/pair", "/-/ratings?q=note"),
    *("/.json", "/tapbench", "/tapbench/exchanges/{last}", "/tapbench/conversations/{long}"),
    *("/tapbench/exchanges?client=cron", "/tapbench/findings?code=prompt-bloat"),
    "/tapbench/request_messages?exchange_id={deep}",
)
_FILTERS = (
    *("", "--id 5", "--client coder", "--client nobody", "--client coder --client bloated", "--conversation {long}"),
    *("--session {session}", "--upstream nowhere"),
    *("--from-model steady-14b", "--from-model model-first-30b", "--from-model unused", "--run {replay}"),
    *("--origin proxy", "--origin ask", "--origin doctor", "--since 2h", "--since 300d"),
    *("--older-than 7d", "--older-than 300d"),
    *("--finding prompt-bloat", "--finding unknown-tool", "--finding tools-dropped"),
    *("--rating rated", "--rating unrated", "--rating won", "--rating 4+", "--failed", "--failed --client researcher"),
    *("--client coder --since 30d", "--client coder --older-than 300d", "--client coder --from-model steady-14b"),
    *("--sample 20", "--where latency_ms>9000", "--where latency_ms<0"),
)
_COMMANDS = (
    *(f"log {flags}".strip() for flags in _FILTERS),
    *(
        "show {deep}",
        "show --session {session}",
        "show {last} --budget",
        "profile",
        "status --to {url}",
        "report",
        "report --days 30",
    ),
    *("findings", "findings --since 7d", "findings --client bloated", "findings --limit 1000"),
    *(f"report --run {{{kind}}}" for kind in _KINDS),
    *("rate", "replay --to {url} --dry-run --limit 20", "replay --to {url} --dry-run --follow --limit 20"),
    *("prune --older-than 30d", "prune --older-than 330d"),
)


@dataclass(frozen=True, slots=True)
class Timing:
    wall_s: float
    cpu_s: float


Timings = Iterator[tuple[str, Timing]]


def _children_cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _timed(action: Callable[[], object], cpu_s: Callable[[], float] = _children_cpu_s) -> Timing:
    wall, cpu = time.perf_counter(), cpu_s()
    action()
    return Timing(time.perf_counter() - wall, cpu_s() - cpu)


def _median(timings: list[Timing]) -> Timing:
    return Timing(statistics.median(t.wall_s for t in timings), statistics.median(t.cpu_s for t in timings))


def _subjects(database: Path) -> dict[str, int]:
    with opened(database) as db:
        return {name: db.execute(sql).fetchone()[0] for name, sql in _SUBJECTS.items()}


@contextlib.contextmanager
def started(database: Path, *words: str) -> Iterator[subprocess.Popen[str]]:
    """A command with none of the user's settings. Its standard input has the key that ends `rate`."""
    with subprocess.Popen(
        [TAPBENCH, *words, "--db", database],
        cwd=database.parent,
        env={"HOME": str(database.parent)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def _run(database: Path, line: str) -> None:
    with started(database, *line.split()) as process:
        output, _ = process.communicate("q")
    if process.returncode and "This removes" not in output:  # with no terminal, prune shows its preview and refuses
        raise Invalid(f"tapbench {line} failed: {output[-2000:]}")


def _start_and_stop(database: Path, line: str, ready: str) -> tuple[Timing, Timing]:
    """The CPU time of the process is known only when it ends, so both timings carry all of it."""
    start, cpu = time.perf_counter(), _children_cpu_s()
    with started(database, *line.split()) as process:
        if not any(ready in printed for printed in process.stdout or ()):
            raise Invalid(f"tapbench {line} did not start")
        up = time.perf_counter()
        time.sleep(1)
        stopping = time.perf_counter()
        process.terminate()
        process.communicate()
    used = _children_cpu_s() - cpu
    return Timing(up - start, used), Timing(time.perf_counter() - stopping, used)


def commands(database: Path, url: str, repeats: int) -> Timings:
    subjects = _subjects(database)
    for line in _COMMANDS:
        filled = line.format(url=url, **subjects)
        yield line, _median([_timed(lambda: _run(database, filled)) for _ in range(repeats)])  # noqa: B023
    yield "log --follow: first line", _median([_start_and_stop(database, "log -f", "#")[0] for _ in range(repeats)])
    served = [_start_and_stop(database, f"serve --no-ui --port 0 --upstream {url}", "Base URL") for _ in range(repeats)]
    yield "serve --no-ui: start", _median([start for start, _ in served])
    yield "serve --no-ui: stop", _median([stop for _, stop in served])


def _fetch(url: str) -> None:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            if b'class="facets-timed-out"' in reply.read():
                raise Invalid(f"a facet of {url} timed out")
    except urllib.error.HTTPError as error:
        raise Invalid(f"{url} gave HTTP {error.code}") from None


def pages(database: Path, repeats: int) -> Timings:
    described = json.loads(bundled("datasette-metadata.json").read_text(encoding="utf-8"))["databases"]["tapbench"]
    tables = [name for name, table in described["tables"].items() if not table.get("hidden")]
    port, subjects = rig.free_port(), _subjects(database)
    with rig.running([TAPBENCH, "ui", "--ui-port", port, "--db", database], port, database.parent, {}) as ui:
        _fetch(f"{ui.url}/-/versions.json")
        for path in (*_PAGES, *(f"/tapbench/{name}" for name in (*tables, *described["queries"]))):
            url = ui.url + path.format(**subjects)
            yield path, _median([_timed(lambda: _fetch(url), ui.cpu_s) for _ in range(repeats)])  # noqa: B023


def long_profile(database: Path, repeats: int) -> Timings:
    session_id, port = long_session(database), rig.free_port()
    took = _median([_timed(lambda: _run(database, f"profile --session {session_id}")) for _ in range(repeats)])
    yield f"profile of a session of {TURNS:,} turns", took
    with rig.running([TAPBENCH, "ui", "--ui-port", port, "--db", database], port, database.parent, {}) as ui:
        _fetch(f"{ui.url}/-/versions.json")
        took = _median([_timed(lambda: _fetch(f"{ui.url}/-/session/{session_id}"), ui.cpu_s) for _ in range(repeats)])
        yield f"/-/session/ID of {TURNS:,} turns", took
