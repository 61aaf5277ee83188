"""A small database with one of everything that an export carries, and a search for a text in any of its files."""

import contextlib
import gzip
import json
import sqlite3
import zlib

from tapbench.config import Target
from tapbench.servers.base import Snapshot
from tapbench.store import runs, snapshots
from tapbench.store.database import insert
from tapbench.store.packing import unpack
from tapbench.store.runs import Contender, Result, Task
from tapbench.store.snapshots import Probed
from tests.support.captures import capture
from tests.support.upstream import Scripted, call, chat_reply, tool

TOOLS = [tool("weather", city="string")]
RATED_AT = "2026-06-10T09:00:00.000Z"


def user(text):
    return {"role": "user", "content": text}


def converse(db, *texts, system="Be brief.", **sent):
    """A conversation with an exchange for each text. Returns their ids."""
    messages, ids = [{"role": "system", "content": system}], []
    for turn, text in enumerate(texts, 1):
        messages.append(user(text))
        ids.append(capture(db, {"model": "m", "messages": messages, "tools": TOOLS}, chat_reply(f"re {turn}"), **sent))
        messages.append({"role": "assistant", "content": f"re {turn}"})
    return ids


def run_with(db, kind, task, answers, request=None, settings=None, detail=None):
    """A run of one task, with a trial for each contender's answer: a text, or None for a failure. Returns their ids."""
    contenders = [Contender(Target(name, "http://127.0.0.1:9")) for name in answers]
    run_id, ids = runs.create(db, kind, [task], contenders, 1, settings or {}), []
    for contender in contenders:
        ids.append(runs.begin_trial(db, run_id, task, contender, 1))
        answer = answers[contender.name]
        reply = chat_reply(answer) if answer else Scripted([b"down"], 500)
        body = request or {"model": contender.name, "messages": [user(task.prompt)]}
        capture(db, body, reply, origin=kind, trial_id=ids[-1], client=f"tapbench-{kind}")
        runs.end_trial(db, ids[-1], Result(answer=answer, detail=detail) if answer else Result("error", error="500"))
    runs.set_status(db, run_id, "done")
    return ids


def ask(db, prompt, **answers):
    return run_with(db, "ask", Task("1", "1", prompt, ("chat",)), answers)


def vote(db, trials, choice, rater="ann", note=None, rated_at=RATED_AT):
    row = {"trial_a": trials[0], "trial_b": trials[1], "choice": choice, "rater": rater}
    insert(db, "votes", row | {"blind": 1, "rated_at": rated_at, "note": note})


def score(db, value, note=None, **subject):
    row = {"dimension": "overall", "score": value, "rater": "ann", "blind": 0, "rated_at": RATED_AT, "note": note}
    insert(db, "scores", subject | row)


def streamed(*pieces):
    events = [{"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces]
    events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    chunks = [f"data: {json.dumps(event)}\n\n".encode() for event in events]
    return Scripted(chunks, headers={"Content-Type": "text/event-stream"})


def gzipped(reply):
    return Scripted([gzip.compress(b"".join(reply.chunks))], headers=reply.headers | {"Content-Encoding": "gzip"})


def fill(db):
    first, second = converse(db, "Hello\u2028there", "And Oslo?")
    snapshots.save(
        db, first, Probed(Snapshot("m.gguf", "abc", 4096, 1, "b1", True, "llama-server"), False, 90, 20, 5, 8192)
    )
    db.execute("update exchanges set server = 'llama-server' where id = ?", (first,))
    capture(db, {"messages": [user("call")], "tools": TOOLS}, chat_reply(calls=[call("nope")], stream=True))
    capture(db, {"messages": [user("zip")]}, gzipped(chat_reply("zipped")))
    capture(db, b"\xff\x00", Scripted([b"caf\xc3", b"\xa9"], 404), method="PUT", path="/x", query="a=1")
    capture(db, {"messages": [user("cut")]}, Scripted(streamed("a", "b").chunks[:2]), outcome="upstream-cut")
    asked = ask(db, "Capital of Peru?", qwen="Lima", llama="Cusco")
    vote(db, asked, "a", note="right")
    score(db, 5, trial_id=asked[0])
    score(db, 2, exchange_id=second)
    insert(db, "reveals", {"trial_id": asked[0], "rater": "ann", "revealed_at": RATED_AT})
    [(conversation,)] = db.execute("select conversation_id from exchanges where id = ?", (first,))
    key, both = f"conversation-{conversation}", {"exchanges": [first, second]}
    run_with(db, "replay", Task(key, key, "Hello", (), first, both), {"qwen": "Hi"}, detail={"turns": 1})
    run_with(db, "replay", Task(f"exchange-{second}", key, "And Oslo?", (), second), {"qwen": "Cold"})
    run_with(db, "ablate", Task("whole", "whole", "Oslo", (), second), {"qwen": "Hm"}, settings={"exchange_id": second})
    insert(db, "gaps", {"uid": "ab12", "noted_at": RATED_AT, "exchanges": 3, "reason": "the disk was full"})


def traces(database, text):
    """The files, and the packed or gzipped blobs in any table, that hold the text in any case of letters."""
    needle = text.lower().encode()
    files = [file for file in database.parent.glob(f"{database.name}*/*") if file.is_file()]
    files += [file for file in database.parent.glob(f"{database.name}*") if file.is_file()]
    found = [file.name for file in files if needle in file.read_bytes().lower()]
    with contextlib.closing(sqlite3.connect(database)) as db:
        for (table,) in db.execute("select name from sqlite_master where type = 'table'").fetchall():
            blobs = (cell for row in db.execute(f"select * from {table}") for cell in row if isinstance(cell, bytes))
            found += [table for blob in blobs if needle in _opened(blob).lower()]
    return found


def _opened(blob):
    with contextlib.suppress(zlib.error):
        blob = unpack(blob)
        if (at := blob.find(b"\x1f\x8b")) >= 0:
            blob += zlib.decompressobj(31).decompress(blob[at:])
    return blob
