import contextlib
import json

import pytest

from tapbench.record import losses, segments
from tapbench.record.journal import Journal, Source
from tapbench.record.reader import Began, Ended, JournalReader
from tapbench.record.segments import FrameKind
from tests.support.upstream import chat_reply

SOURCE = Source("test", "local", "http://127.0.0.1:9")


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def journal(database, warnings):
    with contextlib.closing(Journal(database, warnings.append, limit=10_000)) as opened:
        yield opened


def begin(journal, text="hi"):
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    return journal.begin(SOURCE, "POST", "/v1/chat/completions", "", [], body)


def answer(entry):
    entry.reply(200, [(b"content-type", b"text/event-stream")])
    for chunk in chat_reply("hello", stream=True).chunks:
        entry.chunk(chunk)
    entry.end("complete")


def outcomes(events):
    return [event.received.outcome for event in events if isinstance(event, Ended)]


def test_a_request_is_seen_while_it_runs_and_its_segment_is_kept_until_it_ends(journal):
    reader, entry = JournalReader(journal.folder), begin(journal)
    journal.tend()
    assert [type(event) for event in reader.read()] == [Began]
    reader.release()
    assert len(segments.sizes(journal.folder)) == 1
    answer(entry)
    assert outcomes(reader.read()) == ["complete"]
    assert len(segments.sizes(journal.folder)) == 1
    reader.release()
    assert segments.sizes(journal.folder) == {}


def test_a_held_request_is_written_before_whatever_follows_it(journal):
    def written():
        return [(type(event), event.sent.path) for event in reader.read()]

    reader, first = JournalReader(journal.folder), journal.begin(SOURCE, "GET", "/first", "", [], b"", hold=True)
    assert written() == []
    second = journal.begin(SOURCE, "GET", "/second", "", [], b"", hold=True)
    assert written() == [(Began, "/first")]
    second.end("complete")
    first.end("complete")
    assert written() == [(Began, "/second"), (Ended, "/second"), (Ended, "/first")]


def test_a_tail_torn_at_any_byte_costs_only_what_is_after_it(journal):
    answer(begin(journal, "first"))
    [(name, first_end)] = segments.sizes(journal.folder).items()
    answer(begin(journal, "second"))
    journal.close()
    whole, seen = (journal.folder / name).read_bytes(), set()
    for size in range(first_end, len(whole)):
        (journal.folder / name).write_bytes(whole[:size])
        seen.add(tuple(outcomes(JournalReader(journal.folder).read())))
    assert seen == {("complete",), ("complete", "interrupted")}


@pytest.mark.parametrize("at", [6, 100], ids=["in a frame's length", "in its payload"])
def test_a_damaged_segment_gives_what_is_before_the_damage_and_is_set_aside(journal, at):
    answer(begin(journal, "first"))
    [first_end] = segments.sizes(journal.folder).values()
    answer(begin(journal, "second"))
    journal.close()
    [path] = journal.folder.glob("*.seg")
    data = bytearray(path.read_bytes())
    data[first_end + at] ^= 1
    path.write_bytes(data)
    reader = JournalReader(journal.folder)
    *events, gap = reader.read()
    reader.release()
    assert (outcomes(events), "is damaged" in gap.reason) == (["complete"], True)
    assert [file.suffix for file in journal.folder.iterdir()] == [".damaged"]


def test_a_segment_that_cannot_be_read_for_a_while_costs_nothing_of_the_one_before(journal):
    answer(begin(journal))
    journal.close()
    (unreadable := journal.folder / "9.seg").mkdir()
    reader = JournalReader(journal.folder)
    with pytest.raises(OSError, match=r"9\.seg"):
        reader.read()
    unreadable.rmdir()
    assert outcomes(reader.read()) == ["complete"]


def test_at_the_limit_exchanges_are_counted_and_recording_resumes_with_room(journal, warnings):
    for text in ("x" * 10_000, "lost", "lost too"):
        answer(begin(journal, text))
    journal.tend()
    reader = JournalReader(journal.folder)
    assert outcomes(reader.read()) == ["complete"]
    reader.release()
    journal.tend()
    answer(begin(journal, "kept"))
    [note] = losses.notes_in(journal.folder).values()
    assert (note.exchanges, outcomes(reader.read())) == (2, ["complete"])
    assert warnings == [
        "the journal is at its limit of 9.8 KiB. Traffic still flows, but is not being recorded.",
        "the journal has room again; 2 exchanges went unrecorded.",
    ]


def test_a_deleted_journal_folder_is_made_again(journal):
    journal.folder.rmdir()
    answer(begin(journal))
    assert outcomes(JournalReader(journal.folder).read()) == ["complete"]


@pytest.mark.parametrize("version", [b"2", b"10"])
def test_a_segment_of_a_newer_release_is_left_for_that_release(journal, version):
    (newer := journal.folder / "0-a.seg").write_bytes(b"tapbench journal " + version + b"\n" + b"unknown" * 9)
    answer(begin(journal))
    journal.close()
    reader = JournalReader(journal.folder)
    assert [type(event) for event in reader.read() + reader.read()] == [Began, Ended]
    reader.release()
    assert (list(journal.folder.iterdir()), reader.newer) == ([newer], {"0-a.seg"})


def test_fields_and_frames_that_a_later_release_adds_are_passed_over(journal):
    described = json.loads(bytes.fromhex(FIRST_RELEASE)[len(segments.MAGIC) + segments.HEADER_SIZE :].split(b"\n")[0])
    frames = [
        (FrameKind.REQUEST, json.dumps(described | {"later": 1}).encode() + b"\nask"),
        (99, b"later"),
        (FrameKind.REPLY, b'[200, [], "later"]'),
        (FrameKind.END, b'["complete", null, "later"]'),
        (FrameKind.GAP, b'["2026-06-10T09:30:00.000Z", 2, "full", "later"]'),
    ]
    written = (segments.frame(kind, bytes(16), 0, payload) for kind, payload in frames)
    (journal.folder / "1-a.seg").write_bytes(segments.MAGIC + b"".join(written))
    _, ended, gap = JournalReader(journal.folder).read()
    assert (ended.sent.body, ended.received.status, ended.received.outcome) == (b"ask", 200, "complete")
    assert gap.exchanges == 2


@pytest.mark.parametrize("kind", FrameKind)
def test_a_whole_frame_that_makes_no_sense_is_damage_and_stops_no_later_segment(journal, kind):
    (journal.folder / "0-a.seg").write_bytes(segments.MAGIC + segments.frame(kind, bytes(16), 0, b"{}"))
    answer(begin(journal))
    gap, *events = JournalReader(journal.folder).read()
    assert ("is damaged from byte 19;" in gap.reason, outcomes(events)) == (True, ["complete"])


def test_a_segment_written_by_the_first_release_is_still_read(journal):
    (journal.folder / "1-a.seg").write_bytes(bytes.fromhex(FIRST_RELEASE))
    _, ended = JournalReader(journal.folder).read()
    assert (ended.sent.client, ended.sent.body, ended.received.status, ended.received.body) == (
        "test",
        b"ask",
        200,
        b"ok",
    )


FIRST_RELEASE = """
74617062656e6368206a6f75726e616c20310a819f5705da0000000118f4789d2162072930c87bf269ba383db81e85eb51b89e3f7b226174223a31
3739383139343736372e343932393537362c22777269746572223a223732383234383337222c22636c69656e74223a2274657374222c2275707374
7265616d223a2275222c22757073747265616d5f75726c223a22687474703a2f2f75222c226f726967696e223a2270726f7879222c22747269616c
5f6964223a6e756c6c2c226d6574686f64223a22504f5354222c2270617468223a222f222c227175657279223a22222c2268656164657273223a5b
5d2c227175696574223a66616c73652c2270726f6265223a66616c73657d0a61736b38909c18080000000218f4789d2162072930c87bf269ba383d
7b14ae47e17ab43f5b3230302c5b5d5d9d83814b020000000318f4789d2162072930c87bf269ba383d0ad7a3703d0ab73f6f6b3304637111000000
0418f4789d2162072930c87bf269ba383d295c8fc2f528bc3f5b22636f6d706c657465222c6e756c6c5d
"""
