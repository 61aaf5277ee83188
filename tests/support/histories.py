"""Chat messages for the tests of conversations and sessions, and what became of the requests that held them."""

from tapbench.record import redact
from tests.support.captures import capture
from tests.support.upstream import call, chat_reply, json_reply, tool

TOOLS = [tool("look", q="string")]
FAILED = json_reply({"error": {"message": "too long"}}, 400)


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def looked(query, result="found", id=None):
    made = call("look", {"q": str(query)}, id=id or f"call_{query:0>8}")
    return [
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": made["id"], "content": result},
    ]


def looks(query, id=None):
    return chat_reply(calls=looked(query, id=id)[0]["tool_calls"])


def send(db, messages, reply=None, tools=TOOLS, marks=None, **sent):
    """Store a chat request, with `marks` as its headers as the journal keeps them. A reply may be its text."""
    headers = redact.headers((name.encode(), value.encode()) for name, value in (marks or {}).items())
    reply = chat_reply(reply) if isinstance(reply, str) else reply
    return capture(db, {"messages": messages, "tools": tools}, reply, headers=headers, **sent)


def places(db):
    """Describe each exchange as SESSION.CONVERSATION, then a kind with its parent, then a step of a compaction."""
    rows = db.execute(
        """select session_id || '.' || c.id, nullif(kind, 'main'), 'of ' || parent_id, compaction
           from exchanges e join conversations c on c.id = conversation_id order by e.id"""
    )
    return [" ".join(filter(None, row)) for row in rows]


def titles(db):
    return [title for (title,) in db.execute("select title from sessions order by id")]


def codes(db):
    return [code for (code,) in db.execute("select code from findings order by exchange_id, code")]


TASK, SUBTASK = "Sort the seed list by month", "Find the seed list in the shed"
SUMMARY = "The list was found in the shed, and is not sorted yet."
RULES = system("You keep a garden. Use the `look` tool to find things.")
ASKED = [RULES, user(f"<system-reminder>\nIt is spring.\n</system-reminder>\n{TASK}")]


def whole_session(db, **sent):
    """Store a task with no marks: a title call, a turn, a sub-agent, a turn, a summary, and the turn after it."""
    send(db, [system("Write a title for this chat."), user(TASK)], "Seed sorting", tools=[], **sent)
    send(db, ASKED, looks(SUBTASK, id="call_0"), **sent)
    send(db, [system("You find files for another agent."), user(SUBTASK)], "It is on the top shelf.", **sent)
    worked = [*ASKED, *looked(SUBTASK, "It is on the top shelf.", id="call_0")]
    send(db, worked, looks("shelf", id="call_1"), **sent)
    send(db, [*worked, user("Summarise the work so far.")], SUMMARY, tools=[], **sent)
    send(db, [RULES, user(f"Earlier: {SUMMARY}")], "It is sorted.", **sent)


WHOLE_SESSION = ["1.1 side of 2", "1.2", "1.3 subagent of 2", "1.2", "1.2 summary", "1.2 resumed"]
