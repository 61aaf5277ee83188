"""Finds recorded requests that may equal a new one, by index and without reading the others.

`exchanges.request_key` is coarse: equal requests share it, and the caller tells apart those that merely look alike.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence

from tapbench.store.bodies import known_ids
from tapbench.store.database import Db
from tapbench.store.prompts import message_hash
from tapbench.store.selection import Selection, condition, reporting_bad_where
from tapbench.wire import jsontext
from tapbench.wire.model import Message, Outcome, Request

_NEIGHBOURS = 8
_ANCHORS = 3
_RECENT = "id > (select max(id) from exchanges) - 10000"


def request_key(method: str, path: str, body: bytes, request: Request | None) -> int:
    """Hash a request without what a client may spell or order differently: ids, arguments, schemas, result order."""
    if request is None:
        parts = [method, bare_path(path), _words(body)]
    else:
        parts = [request.dialect, request.model or "", request.previous_response_id or ""]
        parts += [message.text for message in request.messages if message.role != "tool"]
        parts += sorted(message.text for message in request.messages if message.role == "tool")
    return int.from_bytes(hashlib.sha256("\0".join(parts).encode()).digest()[:6])


def bare_path(path: str) -> str:
    """Strip a leading /v1, since a client's base URL may or may not end in it."""
    return "/" + f"{path}/".removeprefix("/v1/").strip("/")


def with_key(
    db: Db, key: int, selection: Selection, outcomes: Sequence[Outcome], upstream: str | None = None, after: int = 0
) -> Iterator[int]:
    """Yield the selected exchanges that have this key and whose reply had begun, oldest first."""
    source = "exchanges indexed by exchanges_by_request where request_key = ?"
    return _answered(db, source, key, selection, outcomes, upstream, after)


def with_length(
    db: Db, messages: int, selection: Selection, outcomes: Sequence[Outcome], upstream: str | None, after: int
) -> Iterator[int]:
    """Yield as `with_key` does, for recent exchanges with this many messages. Ignored text changes a request's key."""
    source = f"exchanges where {_RECENT} and ifnull(messages_count, 0) = ?"
    return _answered(db, source, messages, selection, outcomes, upstream, after)


def _answered(
    db: Db, source: str, key: int, selection: Selection, outcomes: Sequence[Outcome], upstream: str | None, after: int
) -> Iterator[int]:
    where, values = condition(selection)
    sql = f"""select id from {source} and id > ? and status is not null and upstream = ifnull(?, upstream)
              and outcome in ({", ".join("?" * len(outcomes))}) and {where} order by id"""
    with reporting_bad_where(selection):
        return (row[0] for row in db.execute(sql, (key, after, upstream, *outcomes, *values)))


def neighbours(db: Db, key: int, path: str, client: str, messages: Sequence[Message], selection: Selection) -> set[int]:
    """Find a few selected exchanges that may resemble a request: by its key, its last known messages, and time."""
    where, values = condition(selection)

    def ids(clause: str, order: str, *given: object) -> set[int]:
        sql = f"select id from exchanges where {clause} and {where} order by {order} limit {_NEIGHBOURS}"
        return {row[0] for row in db.execute(sql, (*given, *values))}

    found = ids("request_key = ?", "id", key)
    hashes = [message_hash(message) for message in messages]
    known = known_ids(db, "messages", hashes)
    for message_id in [known[digest] for digest in hashes if digest in known][-_ANCHORS:]:
        found |= ids(
            """conversation_id = (select conversation_id from exchanges
                                  where id = (select first_exchange_id from messages where id = ?))""",
            f"abs(messages_count - {len(messages)}), id",
            message_id,
        )
    recent = f"{_RECENT} and path = ?"
    return found | ids(recent, "id desc", path) | ids(f"{recent} and client = ?", "id desc", path, client)


def _words(body: bytes) -> str:
    """Reduce a JSON body to its sorted words, so that key order, spacing, escapes and number formats do not count."""
    try:
        text = jsontext.dumps(jsontext.loads_clean(body))
    except ValueError:
        return hashlib.sha256(body).hexdigest()
    return " ".join(sorted({word[0] for word in re.finditer(r"[^\W\d]{2,}", text)}))
