"""Records one session of 2,000 turns into a database, for the time that `profile` and its page take."""

import json
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.generate_sample import record, words
from benchmarks.traffic import Invalid
from tapbench.servers.base import Snapshot
from tapbench.store.database import opened, timestamp, writing
from tapbench.store.snapshots import Probed
from tapbench.wire.exchange import Received, Sent
from tests.support.upstream import call, tool

TURNS = 2_000
_CLIENT = "marathon"
_TURNS_PER_CONTEXT = 160
_CONTEXT = 32_768
_HEADERS = [("content-type", "application/json"), ("x-claude-code-session-id", _CLIENT)]
_TOOLS = [tool(f"tool_{at}", query="string") for at in range(12)]
_SYSTEM = {"role": "system", "content": words(random.Random(0), 900)}


def _exchanges(chance: random.Random) -> Iterator[tuple[Sent, Received]]:
    """Yield an agent's turns, with pauses and lost caches. It goes on from a summary when its context is full."""
    now, before = time.time() - 86_400, 0
    messages: list[dict[str, Any]] = [_SYSTEM, {"role": "user", "content": words(chance, 12)}]
    for turn in range(1, TURNS + 1):
        body = json.dumps({"model": "m", "messages": messages, "tools": _TOOLS}).encode()
        prompt, written = len(body) // 4, chance.randint(20, 200)
        cached = before if before < prompt and chance.random() > 0.02 else 0
        timings = {"cache_n": cached, "prompt_n": prompt - cached, "prompt_ms": (prompt - cached) * 1.5}
        timings |= {"predicted_n": written, "predicted_ms": written * (20 + prompt / 2000)}
        message: dict[str, Any] = {"role": "assistant", "content": words(chance, 10)}
        after = {"role": "user", "content": words(chance, 12)}
        if turn % 20 and turn % _TURNS_PER_CONTEXT != _TURNS_PER_CONTEXT - 1:
            message["tool_calls"] = [call(f"tool_{chance.randrange(6)}", {"query": words(chance, 3)}, f"call_{turn}")]
            after = {"role": "tool", "tool_call_id": f"call_{turn}", "content": words(chance, 40)}
        thought = message | {"reasoning_content": words(chance, chance.randrange(60))}
        reply = {"model": "m", "choices": [{"message": thought, "finish_reason": "stop"}], "timings": timings}
        ms = timings["prompt_ms"] + timings["predicted_ms"] + 5
        began = ((time.time_ns().to_bytes(8) + chance.randbytes(8)).hex(), timestamp(now), "generated", _CLIENT)
        yield (
            Sent(
                *began, "local", "http://127.0.0.1:9", "proxy", None, "POST", "/v1/chat/completions", "", _HEADERS, body
            ),
            Received("complete", 200, _HEADERS[:1], [json.dumps(reply).encode()], [ms], ms),
        )
        now, before = now + ms / 1000 + chance.expovariate(1 if after["role"] == "tool" else 1 / 60), prompt
        messages += [message, after]
        if turn % _TURNS_PER_CONTEXT == 0:
            summary = f"This session is being continued from a previous conversation. {message['content']}"
            messages = [_SYSTEM, {"role": "user", "content": summary}]


def long_session(database: Path) -> int:
    """Return the id of the long session, and record it first if the database does not have it."""
    sql = """select session_id, count(*) from exchanges e join conversations c on c.id = conversation_id
             where e.client = ? group by 1"""
    probed = Probed(Snapshot("m.gguf", "template", _CONTEXT, 1, "b1", True, "llama-server"))
    with opened(database) as db:
        if not db.execute(sql, (_CLIENT,)).fetchall():
            with writing(db):
                for sent, received in _exchanges(random.Random(0)):
                    record(db, sent, received, probed)
        (session_id, turns), *_ = db.execute(sql, (_CLIENT,)).fetchall()
    if turns != TURNS:
        raise Invalid(f"the long session has {turns:,} turns, not {TURNS:,}")
    return int(session_id)
