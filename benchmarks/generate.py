"""Makes a database with a year of made-up traffic: python -m benchmarks.generate FILE EXCHANGES

A sample is recorded for real and then copied, each copy with its own ids, times and texts. Every body loads and passes
its hash. The keys by which a new request finds old ones (message hashes, thread marks, playback keys) are distinct
stand-ins, so new traffic does not continue a generated conversation.
"""

import argparse
import hashlib
import itertools
import tempfile
from pathlib import Path

import orjson

from benchmarks.generate_sample import MODEL, SAMPLE, STAMP, make_sample
from tapbench.store import bodies
from tapbench.store.database import Db, opened, writing
from tapbench.store.packing import pack, unpack
from tapbench.store.removal import SEARCH_INDEXES

_YEAR_S = 365 * 86_400
_MODELS = ("model-first", "model-later", "model-newer", "model-today")
_TABLES = (
    *("exchanges", "tool_calls", "sessions", "conversations", "thread_marks", "messages", "responses", "findings"),
    *("probes", "runs", "contenders", "tasks", "trials", "votes", "scores", "search_parts"),
)
# The columns that hold an id of each table. Ids move up by the sample's size with each copy.
_IDS = {
    "exchanges": "exchange_id previous_id latest_exchange_id first_exchange_id source_exchange_id end_order",
    "sessions": "session_id",
    "conversations": "conversation_id parent_id",
    "runs": "run_id",
    "trials": "trial_id trial_a trial_b",
}
_TIMES = "started_at ended_at rated_at"
_TEXTS = "content text calls call_id arguments title prompt answer evidence detail reason"
_KEYS = "request_key head stem tail last_call before_last_call mark"
_SPECIAL = {
    "uid": "substr(uid, 1, 24) || printf('%08x', :copy)",
    "exchanges.uid": "printf('%016x', (strftime('%s', started_at, :shift) * 1000000 + id) * 1000) "
    "|| lower(hex(substr(rehashed(cast(uid as blob), :stamp), 1, 8)))",
    "model": f"replace(model, '{MODEL}', :model)",
    "served_model": f"replace(served_model, '{MODEL}', :model)",
    "settings": "iif(kind = 'ablate', json_set(settings, '$.exchange_id', "
    "json_extract(settings, '$.exchange_id') + :exchanges), settings)",
    "messages.hash": "iif(:copy, rehashed(hash, :stamp), hash)",
    "responses.data": "repacked(data)",
    "search_parts.id": "id + :exchanges * 4096",
}
_OWN_MESSAGE = f"instr(text || ifnull(calls, '') || ifnull(call_id, ''), '{STAMP}')"


def _expression(table: str, column: str) -> str:
    if special := _SPECIAL.get(f"{table}.{column}") or _SPECIAL.get(column):
        return special
    if moved := table if column == "id" else next((to for to, names in _IDS.items() if column in names.split()), None):
        return f"{column} + :{moved}"
    if column in _TIMES.split():
        return f"strftime('%Y-%m-%dT%H:%M:%fZ', {column}, :shift)"
    if column in _TEXTS.split():
        return f"replace({column}, '{STAMP}', :stamp)"
    if column in _KEYS.split():
        return f"({column} | :noise) - ({column} & :noise)"
    return column


def _statement(db: Db, table: str) -> str:
    columns = [row["name"] for row in db.execute(f"pragma sample.table_info({table})")]
    values = ", ".join(_expression(table, column) for column in columns)
    where = f"where :copy = 0 or {_OWN_MESSAGE}" if table == "messages" else ""
    return f"insert into main.{table} ({', '.join(columns)}) select {values} from sample.{table} {where}"


class _Copier:
    """Adds the attached sample to the database again and again. What has no stamp is shared by all the copies."""

    def __init__(self, db: Db, sample: Db) -> None:
        self._db = db
        self._statements = [_statement(db, table) for table in _TABLES]
        counted = ("exchanges", "conversations", "messages", "pieces", "findings", "runs", "tasks", "trials")
        self._sizes = {
            table: sample.execute(f"select max(id) from {table}").fetchone()[0]
            for table in (*counted, "sessions", "votes", "scores")
        }
        self._own_messages = {row[0] for row in sample.execute(f"select id from messages where {_OWN_MESSAGE}")}
        self._pieces = {row[0]: unpack(row[1]) for row in sample.execute("select id, data from pieces")}
        self._own_pieces = {at for at, data in self._pieces.items() if STAMP.encode() in data}
        self._requests = [
            (at, orjson.loads(messages), orjson.loads(pieces), unpack(rest), b"\0".join(bodies._unbundle(rest)[1]))
            for at, messages, pieces, rest in sample.execute(
                "select exchange_id, message_ids, piece_ids, rest from requests"
            )
        ]

    def add(self, copy: int, model: str, ago_s: float) -> None:
        stamp = f"case{copy:05}"

        def stamped(data: bytes) -> bytes:
            return data.replace(STAMP.encode(), stamp.encode()).replace(MODEL.encode(), model.encode())

        self._db.create_function("repacked", 1, lambda blob: pack(stamped(unpack(blob))))
        offsets = {table: size * copy for table, size in self._sizes.items()}
        noise = int.from_bytes(bodies.content_hash(stamp.encode())[:6])
        values = offsets | {"copy": copy, "stamp": stamp, "model": model, "noise": noise, "shift": f"-{ago_s} seconds"}
        for statement in self._statements:
            self._db.execute(statement, values)
        self._db.execute(
            "insert into search_messages (rowid, text) select id, text from search_message_texts where id > :messages",
            values,
        )
        self._db.execute(
            "insert into search_replies (rowid, text) select id, text from search_part_texts where id > ? * 4096",
            (offsets["exchanges"],),
        )
        pieces = {at: stamped(data) for at, data in self._pieces.items()}
        new = sorted(self._own_pieces if copy else pieces)
        self._db.executemany(
            "insert into pieces (id, hash, data) values (?, ?, ?)",
            ((at + offsets["pieces"], bodies.content_hash(pieces[at]), pack(pieces[at])) for at in new),
        )
        message_id = {at: at + offsets["messages"] for at in self._own_messages}
        piece_id = {at: at + offsets["pieces"] for at in self._own_pieces}
        rows = []
        for exchange_id, messages, listed, rest, between in self._requests:
            parts = itertools.zip_longest(stamped(between).split(b"\0"), map(pieces.get, listed), fillvalue=b"")
            rows.append(
                (
                    exchange_id + offsets["exchanges"],
                    orjson.dumps(list(map(message_id.get, messages, messages))).decode(),
                    orjson.dumps(list(map(piece_id.get, listed, listed))).decode(),
                    hashlib.sha256(b"".join(itertools.chain.from_iterable(parts))).digest(),
                    pack(stamped(rest)),
                )
            )
        self._db.executemany(
            "insert into requests (exchange_id, message_ids, piece_ids, sha256, rest) values (?, ?, ?, ?, ?)", rows
        )


def multiply(path: Path, database: Path, exchanges: int) -> None:
    """Spread copies of the sample at `path` over a year. `exchanges` is rounded down to a whole number of copies."""
    copies = max(1, exchanges // SAMPLE)
    with opened(database, create=True) as db:
        for pragma in ("journal_mode = off", "synchronous = off", "cache_size = -400000"):
            db.execute(f"pragma {pragma}")
        db.execute("attach ? as sample", (str(path),))
        db.create_function("rehashed", 2, lambda digest, stamp: bodies.content_hash(digest + stamp.encode()))
        triggers = db.execute("select name, sql from sqlite_master where type = 'trigger' and name like 'search%'")
        with opened(path) as sample:
            copier, dropped = _Copier(db, sample), triggers.fetchall()
        for name, _ in dropped:
            db.execute(f"drop trigger {name}")
        for table in ("tool_lists", "snapshots"):
            db.execute(f"insert into main.{table} select * from sample.{table}")
        for copy in range(copies):
            with writing(db):
                copier.add(copy, _MODELS[copy * len(_MODELS) // copies], _YEAR_S * (copies - 1 - copy) // copies)
        db.execute("insert or ignore into search_uses select * from search_new_texts")
        db.execute("insert into search_tools (search_tools) values ('rebuild')")
        for _, sql in dropped:
            db.execute(sql)
        for index in SEARCH_INDEXES:  # bulk inserts leave a backlog of merges, which the next writer would work off
            db.execute(f"insert into {index} ({index}) values ('optimize')")
        db.execute("update counters set value = (select max(end_order) from exchanges) where name = 'end_order'")
        db.execute("detach sample")
        db.execute("pragma journal_mode = wal")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Make a database with a year of made-up traffic.")
    parser.add_argument("file", type=Path)
    parser.add_argument("exchanges", type=int)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.file.exists():
        parser.error(f"{given.file} exists already.")
    with tempfile.TemporaryDirectory() as folder:
        make_sample(Path(folder, "sample.db"), given.seed)
        multiply(Path(folder, "sample.db"), given.file, given.exchanges)
