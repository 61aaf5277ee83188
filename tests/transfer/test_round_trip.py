import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from replay.ablate import report as ablation
from tapbench.config import Target
from tapbench.errors import TapbenchError, UsageError
from tapbench.store import bodies, runs
from tapbench.store.database import opened, update
from tapbench.store.runs import Contender, Result, Task
from tapbench.transfer import importing
from tapbench.transfer.importing import import_file
from tests.support.product import rows, tapbench
from tests.support.recordings import ask, converse, fill, vote
from tests.support.running import execute


@pytest.fixture
def other(tmp_path):
    return tmp_path / "other.db"


@pytest.fixture
def load(tmp_path, other):
    def load(lines, into=other):
        data = lines if isinstance(lines, bytes) else "".join(json.dumps(line) + "\n" for line in lines).encode()
        (tmp_path / "in.jsonl").write_bytes(data)
        return import_file(into, tmp_path / "in.jsonl")

    return load


def test_everything_comes_back_through_a_pipe_and_exports_the_same_again(db, database, other, tmp_path):
    fill(db)
    tapbench("export", "--db", database, "-o", "all.jsonl")
    data = (tmp_path / "all.jsonl").read_bytes()
    said = tapbench("import", "-", "--db", other, input=data, text=False).stdout.decode()
    assert said.strip() == (
        "Added 11 exchanges, 4 runs, 5 contenders, 4 tasks, 5 trials, 1 vote, 2 scores, 1 reveal, 1 gap."
    )
    assert tapbench("export", "--db", other, text=False).stdout == data
    assert (tmp_path / "all.jsonl").stat().st_mode & 0o777 == 0o600
    tables = "exchanges tool_calls messages findings snapshots contenders tasks trials votes scores reveals gaps"
    for table in tables.split():
        assert rows(other, f"select * from {table}") == rows(database, f"select * from {table}"), table
    marked = [tuple((dict(row) | {"imported": 1}).values()) for row in db.execute("select * from probes")]
    assert marked == rows(other, "select * from probes")
    with opened(other) as copy:
        for each in range(1, 12):
            assert bodies.load_sent(copy, each) == bodies.load_sent(db, each)
            assert bodies.load_received(copy, each) == bodies.load_received(db, each)


def test_a_merge_translates_the_ids_inside_runs_and_adds_nothing_the_second_time(db, other, exported, load):
    fill(db)
    with opened(other, create=True) as theirs:
        converse(theirs, "one", "two")
        ask(theirs, "three", a="x")
    load(exported())
    assert rows(other, "select task, unit, source_exchange_id, spec from tasks where id in (3, 4)") == [
        ("conversation-3", "conversation-3", 4, '{"exchanges":[4,5]}'),
        ("exchange-5", "conversation-3", 5, "null"),
    ]
    assert rows(other, "select settings from runs where kind = 'ablate'") == [('{"exchange_id":5}',)]
    assert rows(other, "select trial_a, trial_b, choice from votes") == [(2, 3, "a")]
    before = exported(source=other)
    assert load(exported()).added == {}
    assert exported(source=other) == before


def test_a_real_replay_and_ablation_point_at_the_same_exchanges_after_a_merge(
    db, database, other, upstream, exported, load
):
    converse(db, "one", "two")
    to = ["--to", f"q={upstream.url}", "--db", database]
    tapbench("replay", "--follow", *to)
    tapbench("ablate", 2, "--says", "hello", "--max-requests", 2, *to)
    with opened(other, create=True) as theirs:
        converse(theirs, "theirs")
    lines = exported()
    load(lines)
    assert exported(source=other, runs=(1, 2)) == lines
    with opened(other) as theirs:
        assert ablation.build(theirs, 2).source_exchange_id == 3
        assert runs.tasks_of(theirs, 1, "conversation-2")[0].spec == {"exchanges": [2, 3]}


def test_conversations_stay_as_they_were_grouped_though_two_machines_said_the_same(db, other, exported, load):
    converse(db, "one", "two", "three")
    with opened(other, create=True) as theirs:
        converse(theirs, "one")
    load(exported(ids=(2,)))
    load(exported(ids=(3,)))
    assert rows(other, "select conversation_id, previous_id from exchanges") == [(1, None), (2, None), (2, 2)]


def test_a_selection_brings_what_its_rows_need_and_no_more(db, exported, load):
    fill(db)
    assert load(exported(ids=(1,))).added == {"exchange": 1}
    assert load(exported(runs=(2,))).added == {
        "exchange": 2,
        "run": 1,
        "contender": 1,
        "task": 1,
        "trial": 1,
        "score": 1,
    }
    assert load(exported(rating="won")).added["vote"] == 1


def test_the_later_rating_wins_whichever_is_imported_first(db, other, exported, load):
    vote(db, ask(db, "?", a="x", b="y"), "a")
    earlier = exported()
    update(db, "votes", 1, {"choice": "b", "rated_at": "2026-06-11T09:00:00.000Z"})
    for lines in (earlier, exported(), earlier):
        load(lines)
    assert rows(other, "select choice from votes") == [("b",)]


def test_a_vote_keeps_its_winner_when_the_trials_arrive_in_the_other_order(db, other, exported, load):
    trials = ask(db, "?", a="x", b="y")
    load(exported(ids=(2,)))
    vote(db, trials, "a")
    load(exported())
    winner = "select contender from votes join trials on trials.id = iif(choice = 'a', trial_a, trial_b)"
    assert rows(other, winner) == [("a",)]


def test_a_rating_does_not_pass_to_a_trial_that_was_run_again(db, other, exported, load):
    trials = ask(db, "?", a="x", b="y")
    vote(db, trials, "a")
    earlier = exported()
    db.execute("delete from votes")
    runs.begin_trial(db, 1, Task("1", "1"), runs.contenders(db, 1)[0], 1)
    runs.end_trial(db, trials[0], Result(answer="z"))
    for lines in (earlier, exported(), earlier):
        load(lines)
    assert rows(other, "select answer, (select count(*) from votes) from trials") == [("z", 0), ("y", 0)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_marks_crlf_blank_lines_and_joined_exports_are_taken(db, exported, load, encoding):
    converse(db, "é", "two")
    lines = (json.dumps(row, ensure_ascii=False) for row in exported(ids=(1,)) + exported(ids=(2,)))
    assert load("\r\n\r\n".join(lines).encode(encoding)).added == {"exchange": 2}


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda lines: lines[:-1], "line 3: the file is cut short after this line"),
        (lambda lines: [*lines[:2], lines[2][:50]], "line 3: this is not JSON .*may be cut short"),
        (lambda lines: [*lines[:2], lines[3]], "line 3: the end says that there are 2 rows, and there are 1"),
        (lambda lines: lines[1:], "line 1: this is not the header"),
        (lambda lines: [], "is empty"),
        (lambda lines: [*lines[:2], b"[]\n"], "line 3: this is not a JSON object"),
        (lambda lines: [*lines[:2], b'"\xff"\n'], "line 3: this is not UTF-8"),
        (lambda lines: [*lines[:2], b'{"type": "merge"}\n'], 'line 3: "type" must be one of exchange, run'),
        (lambda lines: [*lines[:2], lines[2].replace(b'"client"', b'"x"')], 'line 3: the exchange\'s "client" is miss'),
        (lambda lines: [*lines[:2], lines[2].replace(b"re 2", b"re")], "line 3: the response's chunks add up to"),
        (lambda lines: [*lines[:2], lines[2].replace(b'"test"', b'"\\ud800"')], "line 3: .*surrogate"),
        (lambda lines: [lines[0].replace(b": 1", b": 2"), *lines[1:]], "a newer tapbench wrote this .version 2"),
    ],
)
def test_a_bad_file_is_refused_with_the_line_and_the_cause_and_nothing_is_taken(db, other, exported, load, spoil, said):
    converse(db, "one", "two")
    with pytest.raises(TapbenchError, match=said):
        load(b"".join(spoil([json.dumps(row).encode() + b"\n" for row in exported()])))
    assert rows(other, "select count(*) from exchanges") == [(0,)]


def test_no_wrong_value_in_any_field_gets_past_as_a_crash(db, exported, load):
    fill(db)
    lines, refused = exported(), 0
    for at in {row["type"]: at for at, row in enumerate(lines)}.values():
        for name in lines[at]:
            for wrong in (None, {"exchanges": [[]]}):
                try:
                    load([*lines[:at], lines[at] | {name: wrong}, *lines[at + 1 :]])
                except TapbenchError:
                    refused += 1
    assert refused > 130


def test_a_stalled_pipe_does_not_lock_the_database(db, database, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool, pipe.open("r+b", buffering=0) as sender:
        imported = pool.submit(import_file, database, pipe)
        sender.write(b'{"type": "header", "format": "tapbench", "version": 1}\n')
        for _ in range(8):  # more than a pipe holds, so the import is reading
            sender.write(b" " * 2**15 + b"\n")
        db.execute("pragma busy_timeout = 0")
        converse(db, "meanwhile")
        sender.write(b'{"type": "end", "rows": 0}\n')
    assert imported.result().added == {}


def test_other_writers_get_in_during_an_import_and_one_that_is_stopped_can_be_finished(
    db, other, exported, load, monkeypatch
):
    converse(db, "one", "two", "three")

    def write_and_stop(seconds):
        if seconds:
            with opened(other) as writer:
                writer.execute("pragma busy_timeout = 0")
                ask(writer, "?", a="x")
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(importing, "_HOLD_S", 0)
        patch.setattr(importing.time, "sleep", write_and_stop)
        load(exported())
    finished = load(exported())
    assert (finished.added, finished.known) == ({"exchange": 2}, {"exchange": 1})
    assert rows(other, "select id, previous_id from exchanges where trial_id is null") == [(1, None), (3, 1), (4, 3)]


@pytest.mark.parametrize("missing", ["exchange", "run", "contender", "task", "trial"])
def test_a_row_that_names_a_missing_one_is_found_before_anything_is_stored(
    db, other, exported, load, monkeypatch, missing
):
    fill(db)
    monkeypatch.setattr(importing, "_HOLD_S", 0)
    lines = [row for row in exported()[:-1] if row["type"] != missing]
    with pytest.raises(UsageError, match=r"on no earlier line\. Nothing was imported"):
        load([*lines, {"type": "end", "rows": len(lines) - 1}])
    assert rows(other, "select (select count(*) from exchanges) + (select count(*) from runs)") == [(0,)]


@pytest.mark.parametrize("written", ["2026-06-10 09:30:00", "2026-06-10T11:30:00+02:00", "2026-06-10 04:30:00.0-0500"])
def test_a_time_may_have_a_space_or_an_offset(db, other, exported, load, written):
    converse(db, "one")
    first, row, last = exported()
    load([first, row | {"started_at": written}, last])
    assert rows(other, "select started_at from exchanges") == [("2026-06-10T09:30:00.000Z",)]


def test_an_imported_run_is_never_executed(db, other, exported, load, tmp_path):
    command = (sys.executable, "-c", "open('ran', 'w')", "{prompt}")
    runs.create(db, "ask", [Task("1", "1", "hi")], [Contender(Target("agent", command=command))], 1, {})
    load(exported())
    for flags in (["--resume", 1], ["--add-to", 1, "--to", "http://127.0.0.1:9"]):
        assert "run 1 was imported" in tapbench("ask", *flags, "--db", other, status=2).stderr
    assert not (tmp_path / "ran").exists()


def test_a_file_cannot_slip_a_contender_into_a_run_of_this_machine(db, database, exported, load):
    ask(db, "?", a="x")
    lines = exported()
    load(lines, database)
    runs.refuse_imported(db, 1)
    added = lines[3] | {"name": "b", "target": {"url": "http://127.0.0.1:9", "api_key_env": "HOME"}}
    load([lines[0], added, {"type": "end", "rows": 1}], database)
    with pytest.raises(UsageError, match="was imported"):
        execute(database, 1, None)


def test_export_leaves_the_database_and_an_earlier_file_alone_when_it_fails(db, database, tmp_path):
    converse(db, "one")
    (tmp_path / "link").symlink_to(database)
    assert "is a database" in tapbench("export", "--db", database, "-o", "link", status=2).stderr
    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").write_text("old")
    assert "nowhere" in tapbench("export", "--where", "nowhere", "--db", database, "-o", "out/old", status=2).stderr
    assert {file.name: file.read_text() for file in (tmp_path / "out").iterdir()} == {"old": "old"}


def test_the_first_version_of_the_format_is_still_read(other, request):
    import_file(other, request.path.with_name("version-1.jsonl"))
    assert rows(other, "select content from exchanges where id in (1, 4)") == [("re 1",), ("zipped",)]
    assert rows(other, "select task from tasks") == [("1",), ("conversation-1",), ("exchange-2",), ("whole",)]
    assert rows(other, "select choice, note from votes") == [("a", "right")]
