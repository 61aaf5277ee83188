import pytest

from tapbench.ask.engine import ASK, new_run
from tapbench.bench.engine import BENCH
from tapbench.config import Target
from tapbench.errors import TapbenchError
from tapbench.record import locks
from tapbench.runs import state
from tapbench.runs.lifecycle import ExistingRun, claim
from tapbench.store import runs
from tapbench.store.runs import Contender, Result, Task
from tests.support.captures import capture
from tests.support.product import rows, tapbench

URL = "http://127.0.0.1:9"
AGENT = Contender(Target("agent", command=("true",), client="lab"))
KEYED = Contender(Target("keyed", URL, api_key_env="NO_SUCH_KEY"))
PLAIN = Contender(Target("plain", URL))


def everything(database):
    return [rows(database, f"select * from {table}") for table in ("runs", "contenders", "tasks", "trials")]


def finished_run(db, contender, kind="ask"):
    run_id = runs.create(db, kind, [task := Task("1", "1", "Hi")], [contender], 1, {})
    runs.end_trial(db, runs.begin_trial(db, run_id, task, contender, 1), Result(answer="Hello"))
    runs.set_status(db, run_id, "done")
    return run_id


@pytest.mark.parametrize("command", ["ask Hi", "replay", "bench smoke"])
def test_adding_to_a_locked_run_is_refused_and_stores_nothing(db, database, upstream, command):
    capture(db, {"messages": [{"role": "user", "content": "Hi"}]})
    tapbench(*command.split(), "--to", f"x={upstream.url}", "--db", database)
    before = everything(database)
    with locks.holding(database, locks.of_run(1)):
        refused = tapbench(command.split()[0], "--add-to", 1, "--to", f"y={upstream.url}", "--db", database, status=1)
    assert "run 1 is being run by another process" in refused.stderr
    assert everything(database) == before


@pytest.mark.parametrize(
    ("first", "wanted", "words"),
    [
        (PLAIN, ExistingRun(1, [AGENT]), "label lab. Once it has ended, try again"),
        (AGENT, ExistingRun(1), "label lab. Once it has ended, go on with --resume 1"),
        (PLAIN, new_run(["Hi"], [], [AGENT]), "label lab. Once it has ended, try again"),
        (PLAIN, new_run(["Hi"], [], [KEYED]), "NO_SUCH_KEY"),
        (KEYED, ExistingRun(1, [PLAIN]), "NO_SUCH_KEY"),
        (PLAIN, ExistingRun(1, [AGENT, Contender(Target("plain", URL, "other"))]), "with other settings"),
    ],
)
def test_a_refused_request_stores_nothing_and_keeps_no_lock(db, database, first, wanted, words):
    finished_run(db, first)
    with claim(db, ASK, new_run(["Hi"], [], [AGENT])).held_locks:
        before = everything(database)
        with pytest.raises(TapbenchError, match=words):
            claim(db, ASK, wanted)
        assert everything(database) == before
        assert [locks.is_held(database, locks.of_run(run_id)) for run_id in (1, 2, 3)] == [False, True, False]


def test_a_key_is_needed_only_by_a_contender_that_has_trials_left(db):
    run_id = finished_run(db, KEYED, "bench")
    claim(db, BENCH, ExistingRun(run_id, [PLAIN])).held_locks.close()
    db.execute("update trials set status = 'unreachable'")
    with pytest.raises(TapbenchError, match="NO_SUCH_KEY"):
        claim(db, BENCH, ExistingRun(run_id, [AGENT]))
    assert [contender.name for contender in runs.contenders(db, run_id)] == ["keyed", "plain"]


def test_a_new_run_is_locked_from_the_moment_that_it_is_stored(db):
    run = claim(db, ASK, new_run(["Hi"], [], [PLAIN]))
    with run.held_locks:
        assert state.current(db, run.id).status == "running"
    assert state.current(db, run.id).status == "interrupted"
