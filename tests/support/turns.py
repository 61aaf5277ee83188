"""Two turns of a conversation in any API, with the counts that a server with a prompt cache gives."""

import json

from tapbench.store.database import timestamp
from tapbench.wire.dialects import DIALECTS
from tests.support.captures import capture
from tests.support.dialects import Answer, assistant, call, reply_chunks, request_body, result, system, user
from tests.support.judging import CLOCK, SEARCH
from tests.support.upstream import json_reply

START = 1_700_000_000
LOOKUP = call("search", {"query": "ferries"}, "call_a81f93kd02")
TIMETABLE = "Ferry at dawn. " * 500
FIRST = (system("It is 09:14. Plan trips."), user("Oslo?"), assistant("", LOOKUP), result(LOOKUP, TIMETABLE))
SECOND = (*FIRST, assistant("By ferry."), user("And Bergen?"))


def counted_reply(dialect, prompt, cached, **fields):
    _, [chunk] = reply_chunks(dialect, Answer("By ferry.", prompt_tokens=prompt, completion_tokens=3))
    body = json.loads(chunk) | fields
    if cached is not None and dialect == "ollama":
        body["prompt_eval_cached_count"] = cached
    elif cached is not None and dialect == "messages":
        body["usage"] |= {"input_tokens": prompt - cached, "cache_read_input_tokens": cached}
    elif cached is not None:
        body["usage"]["prompt_tokens_details" if dialect == "chat" else "input_tokens_details"] = {
            "cached_tokens": cached
        }
    return json_reply(body)


def timings(prompt_ms):
    return {"timings": {"prompt_n": 1, "prompt_ms": prompt_ms, "predicted_ms": 30}}


def turn(db, messages, prompt=3000, cached=0, *, dialect="chat", tools=(SEARCH, CLOCK), settings=None, **options):
    """Store a turn. `at` is its start in seconds, by default a minute after the one before; `reply` adds fields."""
    [(count,)] = db.execute("select count(*) from exchanges")
    body = json.loads(request_body(dialect, messages, tools)) | (settings or {})
    reply = counted_reply(dialect, prompt, cached, **options.pop("reply", {}))
    started_at = timestamp(START + options.pop("at", 60 * count))
    return capture(db, body, reply, path=DIALECTS[dialect].path, started_at=started_at, **options)


def title_call(db, text="Give this chat a title.", **options):
    return turn(db, [user(text)], 20, 3, tools=(), **options)
