import base64
import gzip
import io
import json

import pytest

from tapbench.store.selection import Selection
from tapbench.transfer.exporting import export, summary
from tapbench.transfer.importing import import_file
from tests.support.captures import capture
from tests.support.product import tapbench
from tests.support.recordings import ask, converse, gzipped, score, user, vote
from tests.support.timed_sessions import timed_session
from tests.support.upstream import chat_reply

KEY = "sk-" + "a1B2c3D4" * 4


def written(database, form, scrubbed=False, **filters):
    out = io.BytesIO()
    said = summary(export(database, Selection(**filters), out, form, scrubbed=scrubbed))
    return out.getvalue().decode(), said


def test_a_page_holds_each_selected_session_whole_with_links_from_its_timeline(db, database):
    _, ids = timed_session(db, first_tool="missing")
    converse(db, "Another matter")
    page, said = written(database, "html", ids=(ids[0],))
    assert said == "Exported 1 session."
    wanted = ("<h1>Fix the parser", "Welcome.", "Side call 2", "unknown-tool", 'href="#exchange-3"', 'id="exchange-3"')
    assert [text for text in wanted if text not in page] == []
    assert "Another matter" not in page


def test_a_scrubbed_page_has_no_part_of_a_secret_that_its_title_cut(db, database):
    for length in range(50, 200, 10):
        converse(db, f"Please use {'x' * length} {KEY}")
    page, _ = written(database, "html", scrubbed=True)
    assert ("sk-a" in page, "<h1>Please use xx" in page) == (False, True)


def test_an_archive_has_plain_bodies_and_the_times(db, database):
    body = json.dumps({"messages": [user(KEY)]})
    headers = [("content-encoding", "gzip"), ("content-type", "application/json")]
    capture(db, gzip.compress(body.encode()), gzipped(chat_reply("hello")), headers=headers, query="a=1")
    capture(db, b"\xff", path="/upload")
    log = json.loads(written(database, "har")[0])["log"]
    first, second = log["entries"]
    assert (log["version"], first["time"], sum(first["timings"].values())) == ("1.2", 100, 100)
    assert first["request"]["url"] == "http://127.0.0.1:9/v1/chat/completions?a=1"
    assert first["request"]["postData"] == {"mimeType": "application/json", "text": body}
    assert json.loads(first["response"]["content"]["text"])["choices"][0]["message"]["content"] == "hello"
    assert base64.b64decode(second["request"]["postData"]["text"]) == b"\xff"
    assert KEY not in written(database, "har", scrubbed=True)[0]
    assert json.loads(written(database, "har", clients=("nobody",))[0])["log"]["entries"] == []


def test_a_key_that_an_earlier_release_stored_is_not_given_out(db, database):
    converse(db, "one")
    db.execute("update exchanges set query = 'api_key=hunter2'")
    assert ["api_key=REDACTED" in written(database, form)[0] for form in ("jsonl", "har")] == [True, True]


def test_an_archive_can_be_imported(db, database, tmp_path, exported):
    converse(db, "one", "two")
    (tmp_path / "all.har").write_text(written(database, "har")[0])
    import_file(tmp_path / "other.db", tmp_path / "all.har")
    [example] = exported("sft", tmp_path / "other.db")
    assert [message["content"] for message in example["messages"][1:]] == ["one", "re 1", "two", "re 2"]


@pytest.mark.parametrize("damage", ["requests set rest = x'00'", "responses set data = 'text'"])
def test_a_damaged_body_stops_no_export_and_is_named(db, database, tmp_path, damage):
    first, _ = converse(db, "one", "two")
    score(db, 5, exchange_id=first)
    vote(db, ask(db, "Peru?", a="Lima", b="Cusco"), "a")
    db.execute(f"update {damage} where exchange_id in (1, 3)")
    named = "A stored body is damaged in #1, #3."
    assert written(database, "har")[1] == f"Exported 2 exchanges. Left out: 2 (damaged). {named}"
    assert json.loads(written(database, "har")[0])["log"]["comment"].endswith("damaged: #1, #3.")
    assert written(database, "html")[1] == f"Exported 3 sessions. {named}"
    if "responses" in damage:  # a training set takes its prompts from the parsed messages
        assert written(database, "sft")[1].startswith("Exported 2 conversations. Left out: 1 (damaged).")
        assert written(database, "dpo")[1].startswith("Exported nothing. Left out: 1 (damaged).")
    text, said = written(database, "jsonl")
    assert said.endswith(f"Left out: 2 (damaged). {named}")
    (tmp_path / "rest.jsonl").write_text(text)
    added = import_file(tmp_path / "other.db", tmp_path / "rest.jsonl").added
    assert (added["exchange"], added["vote"]) == (2, 1)


def test_an_export_that_met_damage_writes_the_rest_and_exits_1(db, database, tmp_path):
    converse(db, "one", "two")
    db.execute("update responses set data = 'text' where exchange_id = 1")
    done = tapbench("export", "--format", "har", "--scrub", "-o", tmp_path / "rest.har", "--db", database, status=1)
    assert done.stderr.endswith("A stored body is damaged in #1.\nMasked nothing.\n")
    assert len(json.loads((tmp_path / "rest.har").read_text())["log"]["entries"]) == 1
