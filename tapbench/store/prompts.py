"""Messages and tool lists in a form that SQL can read, each stored once."""

import sqlite3
from collections import deque
from collections.abc import Collection, Sequence

import orjson

from tapbench.store.bodies import content_hash, known_ids
from tapbench.store.database import Db, insert, json_list
from tapbench.wire import jsontext
from tapbench.wire.model import Message, Tool, ToolCall
from tapbench.wire.write import present

_lately_written: deque[tuple[tuple[Tool, ...], tuple[bytes, str]]] = deque(maxlen=4)


def message_hash(m: Message) -> bytes:
    return content_hash(orjson.dumps((m.role, m.text, m.reasoning, _calls(m), m.call_id, m.name, m.attachments)))


def _calls(message: Message) -> list[dict[str, object]]:
    """Write a message's calls. Here and in a tool, newer fields are left out if unset, so old hashes still hold."""
    return [
        {"id": c.id, "name": c.name, "arguments": c.arguments, "freeform": c.freeform} | present(namespace=c.namespace)
        for c in message.calls
    ]


def _definition(tool: Tool) -> dict[str, object]:
    fields = {"name": tool.name, "description": tool.description, "parameters": tool.parameters, "chars": tool.chars}
    kind = None if tool.kind == "function" else tool.kind
    return fields | present(
        namespace=tool.namespace, kind=kind, deferred=tool.deferred or None, added_later=tool.added_later or None
    )


def save_messages(db: Db, exchange_id: int, messages: Sequence[Message]) -> list[int]:
    hashes = [message_hash(message) for message in messages]
    ids = known_ids(db, "messages", hashes)
    for message, digest in zip(messages, hashes, strict=True):
        if digest not in ids:
            row = {
                "hash": digest,
                "first_exchange_id": exchange_id,
                "role": message.role,
                "call_id": message.call_id,
                "name": message.name,
                "attachments": orjson.dumps(message.attachments).decode() if message.attachments else None,
                "calls": orjson.dumps(_calls(message)).decode() if message.calls else None,
                "text": message.text,
                "reasoning": message.reasoning or None,
            }
            ids[digest] = insert(db, "messages", row)
    return [ids[digest] for digest in hashes]


def save_tools(db: Db, tools: tuple[Tool, ...]) -> int | None:
    if not tools:
        return None
    digest, definitions = _written(tools)
    known = known_ids(db, "tool_lists", [digest])
    return known.get(digest) or insert(db, "tool_lists", {"hash": digest, "definitions": definitions})


def _written(tools: tuple[Tool, ...]) -> tuple[bytes, str]:
    """Return a tool list's hash and its JSON. The parser gives the very same tuple for a list that comes again."""
    for each, written in _lately_written.copy():
        if each is tools:
            return written
    definitions = jsontext.dumps([_definition(tool) for tool in tools])
    written = content_hash(definitions.encode()), definitions
    _lately_written.append((tools, written))
    return written


def load_messages(db: Db, exchange_id: int, role: str | None = None) -> list[Message]:
    rows = db.execute(
        """select m.* from requests r, json_each(r.message_ids) j cross join messages m on m.id = j.value
           where r.exchange_id = ?1 and (?2 is null or m.role = ?2) order by j.key""",
        (exchange_id, role),
    )
    return [_message(row) for row in rows]


def messages_by_id(db: Db, ids: Collection[int]) -> dict[int, Message]:
    rows = db.execute("select * from messages where id in (select value from json_each(?))", (json_list(ids),))
    return {row["id"]: _message(row) for row in rows}


def _message(row: sqlite3.Row) -> Message:
    return Message(
        row["role"],
        row["text"],
        row["reasoning"] or "",
        tuple(ToolCall(**call) for call in orjson.loads(row["calls"] or "[]")),
        row["call_id"],
        row["name"],
        tuple(orjson.loads(row["attachments"] or "[]")),
    )


def load_tools(db: Db, tool_list_id: int | None) -> tuple[Tool, ...]:
    row = db.execute("select definitions from tool_lists where id = ?", (tool_list_id,)).fetchone()
    return tuple(Tool(**tool) for tool in jsontext.loads(row["definitions"])) if row else ()
