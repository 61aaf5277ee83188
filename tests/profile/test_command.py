import json

import pytest
from click.testing import CliRunner

from tapbench.cli import main
from tapbench.store.database import opened, writing
from tests.support.captures import capture
from tests.support.timed_sessions import timed_session


def profile(database, *flags, status=0):
    done = CliRunner().invoke(main, ["profile", "--db", str(database), *map(str, flags)])
    assert done.exit_code == status, done.output
    return done.output


@pytest.fixture
def stored(database):
    with opened(database, create=True) as db, writing(db):
        capture(db, {"messages": [{"role": "user", "content": "Earlier work"}]}, client="other")
        return timed_session(db)


def test_the_latest_session_is_split_by_its_recorded_times(database, stored):
    found = json.loads(profile(database, "--json"))
    assert (found["session_ids"], found["requests"], found["wall_ms"]) == ([stored[0]], 4, 27_200)
    assert {part["part"]: part["ms"] for part in found["parts"]} == {
        "waiting": 2000,
        "reading": 4200,
        "rereading": 4100,
        "thinking": 0,
        "answering": 3000,
        "side-calls": 1000,
        "tools": 1000,
        "person": 11_900,
    }
    assert [(s["kind"], s["ms"]) for s in found["savings"]] == [
        ("cache-miss", 4100),
        ("side-calls", 2000),
        ("large-results", 1000),
    ]
    assert [(t["name"], t["ms"], t["result_tokens"]) for t in found["tools"]] == [
        ("list", 500, 10),
        ("read", 500, 2000),
    ]


def test_the_report_leads_with_its_answer_and_has_a_bar_for_each_part(database, stored):
    lines = profile(database).splitlines()
    assert lines[:3] == [
        "4 requests in session 2 took 27.2 s, and the agent worked for 15.3 s of that.",
        "The largest part of the work, ~4.2 s, went to reading new prompt.",
        "The first change below would save ~4.1 s.",
    ]
    assert "reading the prompt again ~4.1 s 15% ████" in [" ".join(line.split()) for line in lines]
    assert "   Fix: Add a slot." in lines


def test_filters_choose_the_requests_and_skipped_turns_are_not_called_tools(database, stored):
    first, _, last = stored[1]
    assert json.loads(profile(database, "--client", "other", "--json"))["requests"] == 1
    assert json.loads(profile(database, "--limit", 2, "--json"))["requests"] == 2
    parts = json.loads(profile(database, "--id", f"{first},{last}", "--json"))["parts"]
    assert (parts[-1]["part"], parts[-1]["ms"]) == ("filtered-out", 17_000)


def test_a_selection_without_requests_says_so(database, stored):
    assert profile(database, "--client", "nobody").startswith("No request to a model has ended")
    assert "there is no session 99" in profile(database, "--session", 99, status=1)
    assert "bad --where" in profile(database, "--where", "nonsense > 1", status=2)


def test_an_old_recording_is_not_said_to_have_no_misses(database, stored):
    assert "with 1 miss," in profile(database)
    with opened(database) as db, writing(db):
        db.execute("update exchanges set gap_ms = null, wait_ms = null")
        db.execute("delete from cache_misses")
    said = profile(database)
    assert f"An earlier release stored 2 requests. `tapbench findings --recheck --db {database}` finds their" in said
    assert "Cache hit rate: 19% of 10,300 prompt tokens.\n" in said
