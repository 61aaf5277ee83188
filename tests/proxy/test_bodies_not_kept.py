"""What the recorder, the commands, the pages and playback do with a body that is not recorded whole."""

import asyncio
import contextlib
import hashlib
import io
import itertools
import json
import re

import pytest
from click.testing import CliRunner

from replay import captures
from tapbench.cli.show import command as show_command
from tapbench.config import Target
from tapbench.errors import TapbenchError
from tapbench.record.journal import Journal, Source
from tapbench.record.recorder import Recorder
from tapbench.record.running_reply import received_so_far
from tapbench.runs.sender import Sender
from tapbench.store import bodies
from tapbench.store.selection import Selection
from tapbench.transfer.exporting import export
from tapbench.transport import Transport
from tapbench.wire import limits
from tapbench.wire.exchange import BodyNotKept
from tests.proxy.test_playback import playing
from tests.support.product import rows, tapbench
from tests.support.ui import Ui
from tests.support.upstream import Scripted, Upstream, call, chat_reply, tool

BLOB = bytes(range(256)) * 16
HASH = hashlib.sha256(BLOB).hexdigest()
ONLY_HASH = f"only its size (4,096 bytes) and SHA-256 ({HASH}) were kept, since it is over 1 KiB"
CHAT = "/v1/chat/completions"
ASK = b'{"messages": [{"role": "user", "content": "hi"}], "stream": true}'
TOKEN = b'data: {"choices":[{"delta":{"content":"ab"}}]}\n\n'
UPLOAD, DOWNLOAD, ENDLESS, HUGE_CHAT = 1, 2, 3, 4


@pytest.fixture
def journal(database, db, monkeypatch):
    for name in ["KEPT_BODY_BYTES", "KEPT_GENERATION_REQUEST_BYTES", "KEPT_GENERATION_REPLY_BYTES", "LARGE_BODY_BYTES"]:
        monkeypatch.setattr(limits, name, 1024)
    with contextlib.closing(Journal(database, pytest.fail)) as opened_journal:
        yield opened_journal


def relay(journal, method, path, body, chunks, *, end=True):
    in_pieces = len(body) > 1024
    source, to_come = Source("test", "up", "http://127.0.0.1:9"), 0 if in_pieces else None
    entry = journal.begin(source, method, path, "", [], b"" if in_pieces else body, to_come=to_come)
    for at in range(0, len(body) * in_pieces, 1000):
        entry.request_piece(body[at : at + 1000])
    entry.end_request()
    entry.reply(200, [])
    for chunk in chunks:
        entry.chunk(chunk)
    if end:
        entry.end("complete")
    return entry


def record(database):
    with contextlib.ExitStack() as stack:
        recorder = Recorder(database, stack, pytest.fail)
        while not recorder.step():
            pass


@pytest.fixture
def recorded(database, journal):
    relay(journal, "POST", "/api/blobs/x", BLOB, [b"stored"])
    relay(journal, "GET", "/file", b"", [BLOB[:1000], BLOB[1000:]])
    relay(journal, "POST", CHAT, ASK, [TOKEN] * 100)
    relay(journal, "POST", CHAT, BLOB, chat_reply("hello").chunks)
    record(database)
    return database


def show(database, *arguments):
    return CliRunner().invoke(show_command, [*map(str, arguments), "--db", str(database)])


def test_the_rows_give_the_true_sizes_and_the_reasons_and_blame_nobody(recorded):
    assert rows(recorded, "select request_bytes, request_sha256, response_bytes, response_sha256 from exchanges")[
        :3
    ] == [
        (4096, HASH, 6, None),
        (0, None, 4096, HASH),
        (len(ASK), None, 4800, None),
    ]
    assert rows(recorded, "select error, parse_error, content from exchanges") == [
        (None, None, None),
        (None, None, None),
        (None, "reply: only its start was kept, since it is over 1 KiB", "ab" * 21),
        (None, f"request: {ONLY_HASH}", "hello"),
    ]
    assert rows(recorded, "select code from findings") == []


def test_an_endless_loop_is_still_named_and_nothing_else_is(database, journal, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_GENERATION_REPLY_BYTES", 100_000)
    monkeypatch.setattr(limits, "LARGE_BODY_BYTES", 100_000)
    relay(journal, "POST", CHAT, ASK, [TOKEN * 100] * 30)
    record(database)
    assert rows(database, "select code, evidence like '%until tapbench stopped parsing it.%' from findings") == [
        ("repetition-loop", 1)
    ]


def test_arguments_past_a_limit_are_not_called_broken(database, journal, monkeypatch):
    request = json.dumps({"messages": [{"role": "user", "content": "hi"}], "tools": [tool("f")]}).encode()
    monkeypatch.setattr(limits, "KEPT_GENERATION_REPLY_BYTES", 100_000)
    relay(journal, "POST", CHAT, request, chat_reply(None, [call("f", "[" * 2000 + "]" * 2000)]).chunks)
    record(database)
    assert rows(database, "select tool_calls_count, (select count(*) from findings) from exchanges") == [(1, 0)]


def test_a_run_stops_reading_an_endless_reply_and_says_why(journal, monkeypatch):
    async def ask(url):
        async with Transport() as transport:
            return await Sender(journal, transport, 30).send(Target("up", url), Source("test", "up", url), "chat", ASK)

    monkeypatch.setattr(limits, "PARSED_BYTES", 2**20)
    with Upstream(lambda seen: Scripted(itertools.repeat(TOKEN * 1000))) as upstream:
        answer = asyncio.run(ask(upstream.url))
    assert answer.failure == "the reply was not read to its end: it is over 1 MiB, which is tapbench's limit"


def test_a_call_is_not_judged_against_a_request_that_was_past_a_limit(database, journal, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGES", 1)
    request = {"messages": [{"role": "user", "content": "hi"}] * 2, "tools": [tool("f")]}
    relay(journal, "POST", CHAT, json.dumps(request).encode(), chat_reply(None, [call("f")]).chunks)
    record(database)
    assert rows(database, "select parse_error from exchanges") == [
        ("request: it has over 1 messages, which is tapbench's limit",)
    ]
    assert rows(database, "select code from findings") == []


def test_show_says_what_was_kept_and_does_not_pass_a_part_off_as_the_bytes(recorded):
    assert f"request       {ONLY_HASH}" in show(recorded, UPLOAD).output
    assert json.loads(show(recorded, DOWNLOAD, "--json").output)["response_sha256"] == HASH
    assert show(recorded, UPLOAD, "--curl").output.endswith('-T - < "${BODY_FILE:?}"\n')
    upload, endless = show(recorded, UPLOAD, "--raw", "request"), show(recorded, ENDLESS, "--raw", "response")
    assert (upload.stdout_bytes, endless.stdout_bytes) == (b"", TOKEN * 21)
    assert (type(upload.exception), type(endless.exception)) == (TapbenchError, TapbenchError)
    assert str(upload.exception) == f"the request of exchange 1 is not recorded whole: {ONLY_HASH}."


def test_the_pages_say_what_was_kept(recorded):
    with Ui(recorded) as ui:
        upload, download, endless = (ui.client.get(f"/-/exchange/{each}").text for each in (UPLOAD, DOWNLOAD, ENDLESS))
        raw = ui.client.get(f"/-/exchange/{DOWNLOAD}/response")
    assert (ONLY_HASH in upload, ONLY_HASH in download, "The exact bytes of its start" in endless) == (True, True, True)
    assert (raw.status_code, raw.text) == (404, f"The response's bytes are not recorded: {ONLY_HASH}.")


@pytest.mark.parametrize("scrubbed", [False, True])
def test_an_export_and_its_import_keep_the_size_the_hash_and_the_reason(recorded, tmp_path, scrubbed):
    with (tmp_path / "all.jsonl").open("wb") as file:
        export(recorded, Selection(), file, "jsonl", scrubbed=scrubbed)
    tapbench("import", tmp_path / "all.jsonl", "--db", tmp_path / "other.db")
    columns = "request_bytes, request_sha256, request_not_kept, response_bytes, response_sha256, response_not_kept"
    sql = f"select {columns}, parse_error from exchanges order by id"
    assert rows(tmp_path / "other.db", sql) == rows(recorded, sql)


def test_a_har_file_gives_the_true_size_and_says_why_there_is_no_body(recorded):
    export(recorded, Selection(), out := io.BytesIO(), "har", scrubbed=False)
    upload = json.loads(out.getvalue())["log"]["entries"][0]
    assert (upload["request"]["bodySize"], upload["comment"]) == (
        4096,
        f"The request is not recorded whole: {ONLY_HASH}.",
    )


def test_replay_skips_a_request_that_was_not_kept_and_takes_no_cut_reply_as_the_reference(recorded, db):
    with pytest.raises(captures.Unsendable, match=re.escape(ONLY_HASH)):
        captures.load(db, HUGE_CHAT)
    assert captures.load(db, ENDLESS).reference is None


def test_playback_knows_an_upload_by_its_hash_and_plays_no_reply_that_was_not_kept(recorded):
    with playing(recorded) as client:
        same, other = (client.post("/api/blobs/x", content=body) for body in (BLOB, BLOB[::-1]))
        missing = [client.get("/file"), client.post(CHAT, content=ASK)]
    assert (same.content, other.status_code) == (b"stored", 404)
    assert {(each.status_code, each.json()["error"]["message"]) for each in missing} == {
        (404, "tapbench: the reply to this request was too large to be recorded whole.")
    }


def test_a_running_reply_is_read_only_up_to_the_limit(database, journal, monkeypatch):
    monkeypatch.setattr(limits, "PARSED_START_BYTES", 100)
    entry = relay(journal, "POST", CHAT, ASK, [TOKEN] * 20, end=False)
    received = received_so_far(database, journal.writer, entry.uid)
    entry.end("complete")
    reply = received.parse("chat")
    assert (len(received.chunks), reply.content) == (3, "abab")
    assert reply.unreadable == "it is over 100 bytes and still running"


def test_a_stream_of_too_many_pieces_is_kept_only_in_part(database, db, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_CHUNKS", 3)
    with contextlib.closing(Journal(database, pytest.fail)) as journal:
        relay(journal, "POST", CHAT, ASK, [b"\n"] * 10)
    record(database)
    received = bodies.load_received(db, 1)
    assert (received.body, received.not_kept) == (b"\n\n\n", BodyNotKept(10, None, "it came in over 3 pieces"))


def test_large_bodies_leave_the_last_quarter_of_the_journal_to_ordinary_ones(database, db, monkeypatch):
    monkeypatch.setattr(limits, "LARGE_BODY_BYTES", 1024)
    with contextlib.closing(Journal(database, pytest.fail, limit=40_000)) as journal:
        relay(journal, "POST", CHAT, BLOB * 20, [])
        for _ in range(5):
            relay(journal, "POST", CHAT, ASK, chat_reply("hello").chunks)
    record(database)
    assert rows(database, "select request_not_kept, content from exchanges") == [
        ("the journal was nearly full", None),
        *[(None, "hello")] * 5,
    ]


def test_an_upload_that_a_crash_cut_is_stored_as_a_part(database, db, journal):
    entry = journal.begin(Source("test", "up", ""), "PUT", "/blob", "", [], b"", to_come=900)
    entry.request_piece(b"start")
    entry._segment.close()
    record(database)
    sent = bodies.load_sent(db, 1)
    assert (sent.body, sent.not_kept) == (b"start", BodyNotKept(5, None, "the recording ends before it does"))
