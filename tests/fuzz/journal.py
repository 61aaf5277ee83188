"""Journal segments. Whatever one holds, the recorder gets through it, and stores what comes after it.

The first byte of an input says whether the rest is the file itself, frames that get their checksums here, or a change
to one value in a sample's frames.
"""

import contextlib
import json
import secrets

from tapbench.record import segments
from tapbench.record.journal import Journal, Source
from tapbench.record.recorder import Recorder
from tapbench.record.segments import HEAD, HEADER_SIZE, MAGIC, FrameKind
from tapbench.store.database import opened
from tests.fuzz.mutations import with_a_changed_value
from tests.support.upstream import chat_reply

_BETWEEN_FRAMES = b"\xfe\xfe"
_SOURCE = Source("test", "local", "http://127.0.0.1:9")
_GAP = (FrameKind.GAP, b'["2026-06-10T09:30:00.000Z", 2, "full"]')


def _sample(journal):
    body = b'{"model": "m", "messages": [{"role": "user", "content": "hi"}]}'
    entry = journal.begin(_SOURCE, "POST", "/v1/chat/completions", "a=1", [(b"user-agent", b"test")], body)
    entry.reply(200, [(b"content-type", b"text/event-stream")])
    for chunk in chat_reply("hello", stream=True).chunks:
        entry.chunk(chunk)
    entry.end("complete")
    journal.close()
    [path] = journal.folder.glob("*.seg")
    return path.read_bytes()


def _frames_of(segment):
    at = len(MAGIC)
    while at < len(segment):
        length, kind, *_ = HEAD.unpack_from(segment, at + segments.CHECKSUM.size)
        at += HEADER_SIZE + length
        yield kind, segment[at - length : at]


def _segment_of(frames):
    uid = secrets.token_bytes(16)
    return MAGIC + b"".join(segments.frame(kind, uid, 1.5 * at, payload) for at, (kind, payload) in enumerate(frames))


def _changed(frames, data):
    described = [at for at, (kind, _) in enumerate(frames) if kind != FrameKind.CHUNK]
    at = described[sum(data[:1]) % len(described)]
    line, newline, body = frames[at][1].partition(b"\n")
    changed = json.dumps(with_a_changed_value(json.loads(line), data[1:])).encode()
    return [*frames[:at], (frames[at][0], changed + newline + body), *frames[at + 1 :]]


@contextlib.contextmanager
def harness(folder):
    database = folder / "tap.db"
    journal = Journal(database, print)
    whole = _sample(journal)
    frames = [*_frames_of(whole), _GAP]

    def check(data):
        mode, rest = sum(data[:1]) % 3, data[1:]
        if mode == 1:
            rest = _segment_of([(part[0], part[1:]) for part in rest.split(_BETWEEN_FRAMES) if part])
        elif mode == 2:
            rest = _segment_of(_changed(frames, rest))
        after = secrets.token_bytes(16)
        (journal.folder / f"0-{after.hex()}.seg").write_bytes(rest)
        (journal.folder / "1-a.seg").write_bytes(MAGIC + segments.frame(_GAP[0], after, 0, _GAP[1]))
        while not recorder.step():
            pass
        assert db.execute("select 1 from gaps where uid = ?", (after.hex(),)).fetchone()
        assert db.execute("select typeof(sum(exchanges)) from gaps").fetchone()[0] == "integer"
        db.execute("delete from gaps")
        for path in (*journal.folder.glob("*.damaged"), *journal.folder.glob("*.seg")):
            assert path.suffix == ".damaged" or not rest or segments.is_newer(rest.partition(b"\n")[0] + b"\n")
            path.unlink()

    with contextlib.ExitStack() as stack:
        db, recorder = stack.enter_context(opened(database, create=True)), Recorder(database, stack, lambda _: None)
        unchecked = _BETWEEN_FRAMES.join(bytes([kind]) + payload for kind, payload in frames)
        yield check, [b"\0" + whole, b"\1" + unchecked, *(b"\2%cseed[1]" % at for at in range(4))]
