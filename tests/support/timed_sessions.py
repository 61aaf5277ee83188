"""A stored session whose times are known: two calls, a title, a cache miss behind it, and a person's pause."""

from tapbench.diagnose.cache_miss import CacheMiss
from tapbench.store import cache_misses, sessions
from tapbench.store.database import timestamp
from tests.support.captures import capture
from tests.support.upstream import call, json_reply, tool

START = 1_780_000_000
TOOLS = [tool("read", path="string"), tool("list", path="string")]


def timed_reply(message, cached, read, writing_ms=1000):
    """A reply from a server that reads a token in 1 ms, and says so."""
    timings = {"cache_n": cached, "prompt_n": read, "prompt_ms": read, "predicted_n": 50, "predicted_ms": writing_ms}
    choice = {"message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    return json_reply({"model": "m", "choices": [choice], "timings": timings})


def timed_session(db, task="Fix the parser", first_tool="read", client="test"):
    """Returns the session's id, and the ids of its three turns."""
    messages, ids = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": task}], []

    def take_turn(at_s, latency_ms, message, cached, read, *then):
        request, reply = {"model": "m", "messages": messages, "tools": TOOLS}, timed_reply(message, cached, read)
        ids.append(
            capture(db, request, reply, latency_ms=latency_ms, started_at=timestamp(START + at_s), client=client)
        )
        messages.extend([message, *then])

    calls = [call(first_tool, {"path": "a"}, "c1"), call("list", {"path": "."}, "c2")]
    results = [
        {"role": "tool", "tool_call_id": "c2", "content": "b" * 40},
        {"role": "tool", "tool_call_id": "c1", "content": "a" * 8000},
    ]
    take_turn(0, 3000, {"role": "assistant", "tool_calls": calls}, 0, 2000, *results)
    take_turn(4, 3100, {"role": "assistant", "content": "Done."}, 2000, 2100, {"role": "user", "content": "Thanks"})
    take_turn(20, 7200, {"role": "assistant", "content": "Welcome."}, 0, 4200)
    [(session_id, main)] = db.execute(
        "select session_id, id from conversations where latest_exchange_id = ?", (ids[-1],)
    ).fetchall()
    title = {"model": "m", "messages": [{"role": "user", "content": "Name it"}]}
    side = capture(db, title, latency_ms=3000, started_at=timestamp(START + 19), client=client)
    [(conversation,)] = db.execute("select conversation_id from exchanges where id = ?", (side,)).fetchall()
    sessions.move(db, conversation, session_id, "side", main)
    cache_misses.save(db, ids[-1], CacheMiss("evicted", "A title took the slot.", "Add a slot.", 4100, 4100))
    return session_id, ids
