"""Traffic with a fault, and traffic without it."""

from tests.support.captures import capture
from tests.support.upstream import call, chat_reply, tool

LEFT_AS_TEXT = '<tool_call>\n{"name": "search", "arguments": {}}\n</tool_call>'


def asking(text="Find it", **fields):
    return {"model": "m", "messages": [{"role": "user", "content": text}], "tools": [tool("search")]} | fields


def unparsed(db, times=1, text="Find it", **sent):
    return [capture(db, asking(f"{text} {n}"), chat_reply(LEFT_AS_TEXT), **sent) for n in range(times)]


def parsed(db, times=1, model="scripted", **sent):
    replies = (chat_reply(calls=[call("search")], model=model) for _ in range(times))
    return [capture(db, asking(f"Look {n}"), reply, **sent) for n, reply in enumerate(replies)]


def states(db):
    return [tuple(row) for row in db.execute("select code, state from faults order by id")]
