"""The two promises of docs/compatibility.md, held against what each release wrote."""

import gzip
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest

from tapbench import config
from tests.releases import observe, uses
from tests.releases.observe import DB, printed
from tests.support.product import Proxy, rows, tapbench

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob(f"*/{DB}"))
JUDGED_AGAIN = {"findings": ("evidence", "fix"), "cache_misses": ("cause", "inferred", "evidence", "fix")}
"""The columns that an import fills by today's rules."""


@pytest.fixture(params=[folder.name for folder in RELEASES])
def release(request):
    return request.param


@pytest.fixture
def expected(release):
    """A copy of the release's files is in the working folder."""
    shutil.copytree(Path(__file__).with_name(release), ".", dirs_exist_ok=True)
    return json.loads(gzip.decompress(Path("expected.json.gz").read_bytes()))


def test_this_version_has_left_its_files():
    assert observe.RELEASE in [folder.name for folder in RELEASES]


def test_the_database_opens_with_every_public_value_and_body(expected):
    assert observe.bodies() == expected["bodies"]
    for name, old in expected["tables"].items():
        assert observe.table(name, old["columns"]) == old["rows"], name
    assert (rows(DB, "pragma integrity_check"), rows(DB, "pragma foreign_key_check")) == ([("ok",)], [])


def test_the_journal_is_stored_and_a_conversation_goes_on(release, expected, upstream):
    earlier = json.loads(printed("show 2 --raw request"))
    more = [{"role": "assistant", "content": "It is -3 °C."}, {"role": "user", "content": "And tomorrow?"}]
    with Proxy(DB, upstream.url) as proxy:
        proxy.chat(earlier["messages"] + more, "chat", tools=earlier["tools"])
    journalled = "select outcome, content from exchanges where client = 'journalled' order by id"
    assert rows(DB, journalled) == [("complete", "Yes."), ("interrupted", None)]
    assert rows(DB, "select conversation_id from exchanges where client = 'chat' and origin = 'proxy'") == [(1,)] * 3
    uploads = rows(DB, "select request_bytes, request_not_kept is null from exchanges where client = 'uploader'")
    assert sorted(uploads) == ([] if release == "0.1.0" else [(6, 0), (6, 1)])


def test_the_export_is_imported_whole_and_is_known_to_its_own_database(expected, database):
    tapbench("import", "export.jsonl", "--db", database)
    tapbench("import", "export.jsonl", "--db", DB)
    assert observe.bodies(database) == observe.bodies() == expected["bodies"]
    for name, old in expected["tables"].items():
        assert observe.table(name, old["columns"]) == old["rows"], name
        kept = [at for at, column in enumerate(old["columns"]) if column not in JUDGED_AGAIN.get(name, ())]
        imported = observe.table(name, [old["columns"][at] for at in kept], database)
        assert imported == sorted(([row[at] for at in kept] for row in old["rows"]), key=repr), name


def test_an_interrupted_run_of_each_kind_is_resumed(expected, upstream):
    upstream.answer = observe.model
    uses.move_to(upstream.url, expected["url"])
    unfinished = rows(DB, "select id, kind from runs where status = 'interrupted'")
    assert {kind for _, kind in unfinished} >= {"replay", "ablate", "bench", "ask"}
    for number, kind in unfinished:
        tapbench(kind, "--resume", number, "--db", DB)
    assert rows(DB, "select distinct status from runs") == rows(DB, "select distinct status from trials") == [("done",)]


def values_in(table, path=()):
    for key, value in table.items():
        if isinstance(value, dict):
            yield from values_in(value, (*path, key))
        else:
            yield (*path, key), tuple(value) if isinstance(value, list | tuple) else value


def test_every_setting_is_read(expected):
    settings = config.load_config(Path("tapbench.toml"))
    written = tomllib.loads(Path("tapbench.toml").read_text(encoding="utf-8"))
    assert list(settings.targets)[:4] == ["small", "large", "keyed", "agent"]
    assert dict(values_in(written)).items() <= dict(values_in(msgspec.to_builtins(settings, enc_hook=str))).items()


def test_the_scenario_files_run(expected, upstream, database):
    upstream.answer = observe.model
    shutil.unpack_archive("scenarios.zip")
    files = ("captured.yaml", "smoke.yaml", "loop-gate.yaml", "fitness.yaml")
    tapbench("bench", *files, "--to", upstream.url, "--db", database)
    assert rows(database, "select status, count(*) from trials group by 1") == [("done", 32)]


def test_no_public_name_has_gone(expected):
    assert set(Path("surface.txt").read_text(encoding="utf-8").splitlines()) - observe.surface() == set()


@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("*/fixture.zip")), ids=lambda f: f.parent.name)
def test_the_fixtures_recording_plays(archive):
    shutil.unpack_archive(archive)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout


def test_each_use_gives_the_statuses_and_fields_that_the_release_gave(release, expected, upstream, starts_a_process):
    upstream.answer = observe.model
    uses.move_to(upstream.url, expected["url"])
    then = uses.read_answers(release)
    now = list(uses.play([use for use, _ in then], upstream.url))
    assert {use: lost for (use, old), (_, new) in zip(then, now, strict=True) if (lost := old - new)} == {}
