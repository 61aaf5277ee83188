"""Stores and loads exact bytes. A request is rebuilt by joining stored pieces, and checked against its hash."""

import contextlib
import dataclasses
import hashlib
import itertools
import zlib
from collections.abc import Sequence

import orjson

from tapbench.errors import NotFound, TapbenchError
from tapbench.output.commands import pasteable
from tapbench.store.database import Db, insert
from tapbench.store.packing import pack, unpack
from tapbench.wire.exchange import BodyNotKept, Received, Sent
from tapbench.wire.model import Json
from tapbench.wire.spans import repeated_spans

_SMALLEST_PIECE = 64  # below this, a piece's row costs more than it saves
_LOOKUP_BATCH = 500
SENT_COLUMNS = [field.name for field in dataclasses.fields(Sent) if field.name not in ("headers", "body", "not_kept")]


class DamagedBody(TapbenchError):
    """The stored bytes of a request or a reply cannot be read back."""

    def __init__(self, exchange_id: int, side: str, cause: str) -> None:
        super().__init__(f"the stored {side} of exchange {exchange_id} is damaged: {cause}.")
        self.exchange_id = exchange_id


def content_hash(data: bytes | memoryview) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def known_ids(db: Db, table: str, hashes: Sequence[bytes]) -> dict[bytes, int]:
    found: dict[bytes, int] = {}
    for start in range(0, len(hashes), _LOOKUP_BATCH):
        batch = hashes[start : start + _LOOKUP_BATCH]
        found.update(db.execute(f"select hash, id from {table} where hash in ({','.join('?' * len(batch))})", batch))
    return found


def save_request(db: Db, exchange_id: int, sent: Sent, message_ids: Sequence[int], *, split: bool) -> None:
    body = memoryview(sent.body)
    spans = [(a, b) for a, b in repeated_spans(sent.body) if b - a >= _SMALLEST_PIECE] if split else []
    hashes = [content_hash(body[a:b]) for a, b in spans]
    ids = known_ids(db, "pieces", hashes)
    for (start, end), digest in zip(spans, hashes, strict=True):
        if digest not in ids:
            ids[digest] = insert(db, "pieces", {"hash": digest, "data": pack(body[start:end])})
    edges = [0, *itertools.chain.from_iterable(spans), len(body)]
    between = [body[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    row = {
        "exchange_id": exchange_id,
        "message_ids": orjson.dumps(message_ids).decode(),
        "piece_ids": orjson.dumps([ids[digest] for digest in hashes]).decode(),
        "sha256": hashlib.sha256(body).digest(),
        "rest": _bundle(sent.headers, between),
    }
    insert(db, "requests", row)


def save_response(db: Db, exchange_id: int, received: Received) -> None:
    data = _bundle((received.headers, received.chunk_ms, received.error), received.chunks)
    insert(db, "responses", {"exchange_id": exchange_id, "data": data})


def load_sent(db: Db, exchange_id: int) -> Sent:
    columns = ", ".join(("piece_ids", "rest", "sha256", *_not_kept_columns("request"), *SENT_COLUMNS))
    sql = f"select {columns} from exchanges join requests on exchange_id = id where id = ?"
    row = db.execute(sql, (exchange_id,)).fetchone()
    if row is None:
        raise no_such_exchange(exchange_id)
    fields = dict(row)
    piece_ids, rest, digest = fields.pop("piece_ids"), fields.pop("rest"), fields.pop("sha256")
    not_kept = _not_kept(*map(fields.pop, _not_kept_columns("request")))
    with contextlib.suppress(zlib.error, KeyError, TypeError, ValueError):
        listed = orjson.loads(piece_ids)
        sql = "select id, data from pieces where id in (select value from json_each(?))"
        stored = dict(db.execute(sql, (piece_ids,)))
        headers, between = _unbundle(rest)
        pieces = [unpack(stored[piece_id]) for piece_id in listed]
        body = b"".join(itertools.chain.from_iterable(itertools.zip_longest(between, pieces, fillvalue=b"")))
        if hashlib.sha256(body).digest() == digest:
            return Sent(**fields, headers=headers, body=body, not_kept=not_kept)
    raise DamagedBody(exchange_id, "request", "it does not match its hash")


def load_received(db: Db, exchange_id: int) -> Received:
    columns = ", ".join((*_not_kept_columns("response"), "outcome", "status", "latency_ms", "data"))
    sql = f"select {columns} from exchanges left join responses on exchange_id = id where id = ?"
    row = db.execute(sql, (exchange_id,)).fetchone()
    if row is None:
        raise no_such_exchange(exchange_id)
    if row["data"] is None:
        return Received(row["outcome"])
    try:
        (headers, chunk_ms, error), chunks = _unbundle(row["data"])
    except (zlib.error, TypeError, ValueError):
        raise DamagedBody(exchange_id, "reply", "its checksum fails") from None
    return Received(
        row["outcome"], row["status"], headers, chunks, chunk_ms, row["latency_ms"], error, _not_kept(*row[:3])
    )


def not_kept_row(side: str, not_kept: BodyNotKept | None) -> dict[str, Json]:
    """Return the columns of `exchanges` that stand for a request's or a response's body, if it was not kept."""
    return dict(zip(_not_kept_columns(side), dataclasses.astuple(not_kept), strict=True)) if not_kept else {}


def _not_kept_columns(side: str) -> tuple[str, str, str]:
    return f"{side}_bytes", f"{side}_sha256", f"{side}_not_kept"


def _not_kept(size: int, sha256: str | None, reason: str | None) -> BodyNotKept | None:
    return None if reason is None else BodyNotKept(size, sha256, reason)


def no_such_exchange(exchange_id: int) -> NotFound:
    return NotFound(f"there is no exchange {exchange_id}. `{pasteable('log')}` lists them.")


def _bundle(about: Json, parts: Sequence[bytes | memoryview]) -> bytes:
    """Compress a line of JSON, with `about` and the parts' sizes, followed by the parts."""
    line = orjson.dumps((about, [len(part) for part in parts]), option=orjson.OPT_APPEND_NEWLINE)
    return pack(b"".join((line, *parts)))


def _unbundle(blob: bytes) -> tuple[Json, list[bytes]]:
    data = unpack(blob)
    about, sizes = orjson.loads(data[: (first := data.index(b"\n") + 1)])
    return about, [data[start:end] for start, end in itertools.pairwise(itertools.accumulate(sizes, initial=first))]
