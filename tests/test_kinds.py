import json
from pathlib import Path
from unittest.mock import ANY

import pytest

from tapbench import kinds, ratings
from tapbench.errors import TapbenchError
from tapbench.output.document import as_text
from tapbench.record import locks
from tapbench.store import runs
from tests.support.captures import capture
from tests.support.product import rows, tapbench
from tests.support.upstream import Upstream, call, chat_reply


@pytest.mark.parametrize("command", ["replay", "bench smoke", "ablate 1 --says hello"])
def test_a_run_of_each_kind_is_reported_again_as_it_was(db, database, upstream, command):
    capture(db, {"messages": [{"role": "system", "content": "One.\n\nTwo."}, {"role": "user", "content": "Hi"}]})
    rated = not command.startswith("ablate")
    targets = ["--to", f"x={upstream.url}"] + ["--to", f"y={upstream.url}"] * rated
    printed = tapbench(*command.split(), *targets, "--db", database).stdout
    assert as_text(kinds.report(db, 1).blocks) + "\n" == printed
    if rated:
        db.execute("update trials set answer = answer || contender")  # identical answers make no pair
        pair = ratings.next_pair(db, "ann", run_id=1)
        assert (pair.prompt != "", "hello" in pair.a, "hello" in pair.b) == (True, True, True)


@pytest.mark.parametrize("command", ["ask Hi", "replay", "bench smoke", "ablate 1 --says hello"])
def test_every_kinds_json_opens_alike_and_a_killed_run_is_not_said_to_be_running(db, database, upstream, command):
    capture(db, {"messages": [{"role": "system", "content": "One."}, {"role": "user", "content": "Hi"}]})
    printed = json.loads(tapbench(*command.split(), "--to", upstream.url, "--json", "--db", database).stdout)
    opening = {"run_id": 1, "kind": command.split()[0], "status": "done", "started_at": runs.get(db, 1).started_at}
    assert dict(list(printed.items())[:4]) == opening
    runs.set_status(db, 1, "running")
    assert kinds.report(db, 1).data.status == "interrupted"
    with locks.holding(database, locks.of_run(1)):
        assert kinds.report(db, 1).data.status == "running"


def test_a_printed_report_that_tells_two_answers_apart_makes_the_vote_on_them_not_blind(db, database, upstream):
    for question in ("Same?", "Different?"):
        capture(db, {"messages": [{"role": "user", "content": question}]})
    with Upstream(lambda seen: chat_reply("Hm.", [call("look", {})] * (b"Different" in seen.body))) as other:
        tapbench("replay", "--to", upstream.url, "--to", other.url, "--db", database)
    tapbench("rate", "--run", 1, "--db", database, input="tt")
    sql = "select source_exchange_id, blind from votes join trials t on t.id = trial_a order by 1"
    assert rows(database, sql) == [(1, 1), (2, 0)]


def test_a_kind_from_a_newer_tapbench_is_named(db):
    with pytest.raises(TapbenchError, match="run 1 was made by `tapbench duel`"):
        kinds.report(db, runs.create(db, "duel", [], [], 1, {}))


@pytest.mark.parametrize("kind", kinds.KINDS, ids=lambda kind: kind.name)
def test_the_traffic_of_each_kind_can_be_selected_by_its_origin(db, database, kind):
    capture(db, {"messages": []}, origin=kind.name)
    capture(db, {"messages": []})
    listed = tapbench("log", "--origin", kind.name, "--db", database).stdout
    assert [line.split()[0] for line in listed.splitlines() if line.startswith("#")] == ["#1"]


def test_settings_of_the_wrong_shape_are_named(db):
    with pytest.raises(TapbenchError, match=r"damaged.*Expected `bool`, got `str` - at `\$.follow`"):
        kinds.report(db, runs.create(db, "replay", [], [], 1, {"follow": "yes"}))


@pytest.mark.parametrize("command", ["replay", "bench smoke"])
def test_a_muted_code_is_left_out_of_a_report(db, database, upstream, command):
    capture(db, {"messages": [{"role": "user", "content": "Hi"}]})
    upstream.answer = lambda seen: chat_reply("Bye.<|im_end|>")
    Path("tapbench.toml").write_text('mute = ["template-leak"]', encoding="utf-8")
    printed = tapbench(*command.split(), "--to", upstream.url, "--db", database).stdout
    assert "template-leak" not in printed + tapbench("report", "--run", 1, "--json", "--db", database).stdout
    assert "template-leak" in as_text(kinds.report(db, 1).blocks)


SCENARIO = """
tools: [{name: look, results: [{result: seen}]}]
tasks: [{name: one, user: Hi, expect: {calls: [look]}}]
"""
STORED_SCENARIO = {
    "version": 1,
    "name": "one",
    "tasks": [
        {
            "name": "one",
            "user": "Hi",
            "expect": {"calls": [{"tool": ["look"], "min": 1}]},
            "tags": [],
            "destructive": False,
        }
    ],
    "opening": [],
    "tools": [{"name": "look", "description": "", "parameters": {"type": "object", "properties": {}}}],
    "behaviours": {"look": {"results": [{"result": "seen"}], "simulate": None}},
    "tables": {},
    "files": {},
    "locked": [],
}
STORED_ABLATION = {
    "exchange_id": 1,
    "behaviour": {"calls": None, "arguments": [], "says": "One", "finding": None},
    "max_requests": 200,
    "scrubbed": False,
    "server": None,
    "parts": {"paragraph": 1},
    "outcome": {
        "ending": "minimal",
        "task": "whole",
        "confirmed": True,
        "requests": ANY,
        "kept": [{"kind": "paragraph", "number": 1, "name": None, "text": "One.", "undecided": False}],
    },
}


@pytest.mark.parametrize(
    ("command", "settings", "edits", "spec"),
    [
        ("ablate 1 --says One", STORED_ABLATION, {}, {"parts": [0]}),
        ("bench mine.yaml", {"batteries": ["mine"], "max_turns": 12}, {}, {"position": 0, "scenario": STORED_SCENARIO}),
        (
            "replay --id 1 --follow --set n=1 --keep-tools a --drop-tools b --system mine.yaml",
            {"selection": {"ids": [1]}, "follow": True},
            {"set": ["n=1"], "system": SCENARIO, "keep_tools": ["a"], "drop_tools": ["b"]},
            {"exchanges": [1]},
        ),
    ],
)
def test_what_a_run_stores_keeps_the_names_that_later_releases_must_read(
    db, database, upstream, command, settings, edits, spec
):
    """Several of these are a dataclass's fields, so a rename in the code would change the format."""
    capture(db, {"messages": [{"role": "system", "content": "One."}, {"role": "user", "content": "Hi"}]})
    upstream.answer = lambda seen: chat_reply(seen.json["messages"][0]["content"])
    Path("mine.yaml").write_text(SCENARIO, encoding="utf-8")
    tapbench(*command.split(), "--to", upstream.url, "--db", database)
    [stored] = rows(database, "select settings, target, edits, spec from runs, contenders, tasks k where k.id = 1")
    assert list(map(json.loads, stored)) == [settings, {"url": upstream.url}, edits, spec]
