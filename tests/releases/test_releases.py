"""The two promises of docs/compatibility.md, held against what each release wrote."""

import contextlib
import gzip
import json
import shutil
import sqlite3
from importlib.metadata import version
from pathlib import Path

import pytest

from tapbench import config
from tests.releases import observe
from tests.releases.observe import DB, printed
from tests.support.product import Proxy, rows, tapbench

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob(f"*/{DB}"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def expected(request):
    """A copy of the release's files is in the working folder."""
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    return json.loads(gzip.decompress(Path("expected.json.gz").read_bytes()))


def test_this_version_has_left_its_files():
    assert version("tapbench-proxy") in [folder.name for folder in RELEASES]


def test_the_database_opens_with_every_public_value_and_body(expected):
    assert observe.bodies() == expected["bodies"]
    for name, old in expected["tables"].items():
        assert observe.table(name, old["columns"]) == old["rows"], name
    assert (rows(DB, "pragma integrity_check"), rows(DB, "pragma foreign_key_check")) == ([("ok",)], [])


def test_the_journal_is_stored_and_a_conversation_goes_on(expected, upstream):
    earlier = json.loads(printed("show 2 --raw request"))
    more = [{"role": "assistant", "content": "It is -3 °C."}, {"role": "user", "content": "And tomorrow?"}]
    with Proxy(DB, upstream.url) as proxy:
        proxy.chat(earlier["messages"] + more, "chat", tools=earlier["tools"])
    journalled = "select outcome, content from exchanges where client = 'journalled' order by id"
    assert rows(DB, journalled) == [("complete", "Yes."), ("interrupted", None)]
    assert rows(DB, "select conversation_id from exchanges where client = 'chat' and origin = 'proxy'") == [(1,)] * 3


def test_the_export_is_imported_whole_and_is_known_to_its_own_database(expected, database):
    tapbench("import", "export.jsonl", "--db", database)
    tapbench("import", "export.jsonl", "--db", DB)
    assert observe.bodies(database) == observe.bodies() == expected["bodies"]
    for name in ("runs", "trials", "votes", "scores"):
        count = [(len(expected["tables"][name]["rows"]),)]
        assert [rows(each, f"select count(*) from {name}") for each in (database, DB)] == [count, count], name


def test_an_interrupted_run_of_each_kind_is_resumed(expected, upstream):
    upstream.answer = observe.model
    with contextlib.closing(sqlite3.connect(DB)) as db, db:  # the server has a new port
        db.execute("update contenders set target = replace(target, ?, ?)", (expected["url"], upstream.url))
    unfinished = rows(DB, "select id, kind from runs where status = 'interrupted'")
    assert {kind for _, kind in unfinished} == {"replay", "ablate", "bench", "ask"}
    for number, kind in unfinished:
        tapbench(kind, "--resume", number, "--db", DB)
    assert rows(DB, "select distinct status from runs") == rows(DB, "select distinct status from trials") == [("done",)]


def test_the_settings_are_read(expected):
    settings = config.load_config(Path("tapbench.toml"))
    assert (list(settings.targets), settings.contenders) == (["small", "large", "keyed", "agent"], ("small", "large"))


def test_the_scenario_files_run(expected, upstream, database):
    upstream.answer = observe.model
    shutil.unpack_archive("scenarios.zip")
    files = ("captured.yaml", "smoke.yaml", "loop-gate.yaml", "fitness.yaml")
    tapbench("bench", *files, "--to", upstream.url, "--db", database)
    assert rows(database, "select status, count(*) from trials group by 1") == [("done", 32)]


def test_no_flag_route_code_or_json_field_has_gone(expected):
    assert set(Path("surface.txt").read_text(encoding="utf-8").splitlines()) - observe.surface() == set()
