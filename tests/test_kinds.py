import json
from pathlib import Path

import pytest

from tapbench import kinds
from tapbench.errors import TapbenchError
from tapbench.output.document import as_text
from tapbench.record import locks
from tapbench.runs import ratings
from tapbench.store import runs
from tests.support.captures import capture
from tests.support.product import tapbench
from tests.support.upstream import chat_reply


@pytest.mark.parametrize("command", ["replay", "bench smoke", "ablate 1 --says hello"])
def test_a_run_of_each_kind_is_reported_again_as_it_was(db, database, upstream, command):
    capture(db, {"messages": [{"role": "system", "content": "One.\n\nTwo."}, {"role": "user", "content": "Hi"}]})
    rated = not command.startswith("ablate")
    targets = ["--to", f"x={upstream.url}"] + ["--to", f"y={upstream.url}"] * rated
    printed = tapbench(*command.split(), *targets, "--db", database).stdout
    assert as_text(kinds.report(db, 1).blocks) + "\n" == printed
    if rated:
        pair = ratings.next_pair(db, "ann")
        assert (pair.prompt != "", "hello" in pair.a, "hello" in pair.b) == (True, True, True)
        assert kinds.kind_for(db, runs.get(db, 1)).stateful == command.startswith("bench")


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


def test_a_kind_from_a_newer_tapbench_is_named(db):
    with pytest.raises(TapbenchError, match="run 1 was made by `tapbench duel`"):
        kinds.report(db, runs.create(db, "duel", [], [], 1, {}))


@pytest.mark.parametrize("command", ["replay", "bench smoke"])
def test_a_muted_code_is_left_out_of_a_report(db, database, upstream, command):
    capture(db, {"messages": [{"role": "user", "content": "Hi"}]})
    upstream.answer = lambda seen: chat_reply("Bye.<|im_end|>")
    Path("tapbench.toml").write_text('mute = ["template-leak"]', encoding="utf-8")
    printed = tapbench(*command.split(), "--to", upstream.url, "--db", database).stdout
    assert "template-leak" not in printed + tapbench("report", "--run", 1, "--json", "--db", database).stdout
    assert "template-leak" in as_text(kinds.report(db, 1).blocks)
