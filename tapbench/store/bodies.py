"""The exact bytes, in and out. A request is rebuilt by joining stored bytes, never by a serializer, and checked."""

import hashlib
import itertools
import zlib
from collections.abc import Sequence

import orjson

from tapbench.errors import NotFound, TapbenchError
from tapbench.store.capture import Received, Sent
from tapbench.store.database import Db, insert
from tapbench.wire.spans import repeated_spans

_SMALLEST_PIECE = 64  # below this, a piece's row costs more than it saves
_LOOKUP_BATCH = 500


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
    frame, places, taken = bytearray(), [], 0
    for (start, end), digest in zip(spans, hashes, strict=True):
        if digest not in ids:
            ids[digest] = insert(db, "pieces", {"hash": digest, "data": _packed(body[start:end])})
        frame += body[taken:start]
        places.append((len(frame), ids[digest]))
        taken = end
    frame += body[taken:]
    row = {
        "exchange_id": exchange_id,
        "message_ids": orjson.dumps(message_ids).decode(),
        "pieces": orjson.dumps(places).decode(),
        "headers": orjson.dumps(sent.headers).decode(),
        "sha256": hashlib.sha256(body).digest(),
        "frame": _packed(frame),
    }
    insert(db, "requests", row)


def save_response(db: Db, exchange_id: int, received: Received) -> None:
    chunks = [(len(chunk), ms) for chunk, ms in zip(received.chunks, received.chunk_ms, strict=True)]
    row = {
        "exchange_id": exchange_id,
        "headers": orjson.dumps(received.headers).decode(),
        "connection_error": received.error,
        "chunks": _packed(orjson.dumps(chunks)),
        "body": _packed(received.body),
    }
    insert(db, "responses", row)


def load_sent(db: Db, exchange_id: int) -> Sent:
    row = db.execute(
        """select uid, started_at, writer, client, upstream, upstream_url, origin, trial_id, method, path, query,
                  headers, pieces, frame, sha256
           from exchanges join requests on exchange_id = id where id = ?""",
        (exchange_id,),
    ).fetchone()
    if row is None:
        raise no_such_exchange(exchange_id)
    fields = dict(row)
    places, frame, digest = orjson.loads(fields.pop("pieces")), fields.pop("frame"), fields.pop("sha256")
    try:
        body = _joined(db, zlib.decompress(frame), places)
    except (zlib.error, KeyError):
        body = None
    if body is None or hashlib.sha256(body).digest() != digest:
        raise TapbenchError(f"the stored request of exchange {exchange_id} is damaged: it does not match its hash.")
    return Sent(**{**fields, "headers": orjson.loads(row["headers"]), "body": body})


def load_received(db: Db, exchange_id: int) -> Received:
    row = db.execute(
        """select outcome, status, latency_ms, connection_error, headers, chunks, body
           from exchanges left join responses on exchange_id = id where id = ?""",
        (exchange_id,),
    ).fetchone()
    if row is None:
        raise no_such_exchange(exchange_id)
    if row["body"] is None:
        return Received(row["outcome"])
    try:
        body, reads = zlib.decompress(row["body"]), orjson.loads(zlib.decompress(row["chunks"]))
    except zlib.error:
        raise TapbenchError(f"the stored reply of exchange {exchange_id} is damaged: its checksum fails.") from None
    edges = itertools.accumulate((size for size, _ in reads), initial=0)
    return Received(
        row["outcome"],
        row["status"],
        orjson.loads(row["headers"]),
        [body[start:end] for start, end in itertools.pairwise(edges)],
        [ms for _, ms in reads],
        row["latency_ms"],
        row["connection_error"],
    )


def no_such_exchange(exchange_id: int) -> NotFound:
    return NotFound(f"there is no exchange {exchange_id}. `tapbench log` lists them.")


def _joined(db: Db, frame: bytes, places: list[list[int]]) -> bytes:
    wanted = orjson.dumps([piece for _, piece in places]).decode()
    pieces = dict(db.execute("select id, data from pieces where id in (select value from json_each(?))", (wanted,)))
    parts: list[bytes] = []
    taken = 0
    for offset, piece in places:
        parts += (frame[taken:offset], zlib.decompress(pieces[piece]))
        taken = offset
    return b"".join((*parts, frame[taken:]))


def _packed(data: bytes | bytearray | memoryview) -> bytes:
    return zlib.compress(data, 1 if len(data) > 2**20 else 4)
