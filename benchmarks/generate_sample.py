"""A stretch of made-up use, stored by the real recorder and the real commands, for generate.py to multiply.

Every text that would differ from day to day holds STAMP, which each copy replaces with a word of its own.
"""

import itertools
import json
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tapbench.record import ingest
from tapbench.servers.base import Snapshot
from tapbench.store import ratings, runs
from tapbench.store.database import Db, opened, timestamp, writing
from tapbench.store.snapshots import Probed
from tapbench.wire.exchange import Received, Sent
from tests.support.product import tapbench
from tests.support.upstream import Scripted, Seen, Upstream, call, chat_reply, json_reply, tool

SAMPLE = 5_000
LONGEST = 200
STAMP = "case00000"
COMMON_WORD = "the"
RATER = "generated"
MODEL = "model-aaaaa"
"""Each quarter of the year has its own name in place of this one, so that some models are long out of use."""

_SYLLABLES = [consonant + vowel for consonant in "bdfklmnprstv" for vowel in "aeiou"]
_WORDS = [COMMON_WORD, *map("".join, itertools.islice(itertools.product(_SYLLABLES, repeat=3), 0, None, 11))]
_ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
_TURNS = {1: 30, 2: 15, 4: 20, 8: 18, 16: 11, 40: 5}
_SPAN_S = 43 * 3600  # at this pace, a million exchanges take a year
_TAGS = ("coding", "writing", "research", "planning", "shell")
_JSON = [("content-type", "application/json")]


@dataclass(frozen=True, slots=True)
class Client:
    name: str
    share: int
    model: str
    system_words: int
    tools: int
    context: int


CLIENTS = (
    Client("coder", 40, f"{MODEL}-30b", 900, 12, 131_072),
    Client("bloated", 25, f"{MODEL}-8b", 2600, 20, 8192),  # prompt-bloat on every turn
    Client("researcher", 20, "steady-14b", 400, 6, 131_072),
    Client("chat", 14, "steady-4b", 30, 0, 32_768),
    Client("cron", 1, "steady-4b", 80, 2, 32_768),
)


def words(chance: random.Random, count: int) -> str:
    return " ".join(chance.choices(_WORDS, cum_weights=_ZIPF, k=count))


def _text(chance: random.Random, typical: int) -> str:
    count = 1 + int(chance.expovariate(1 / typical))
    return f"{words(chance, count)} {STAMP}x{chance.randrange(10**4)}"


def _answer(chance: random.Random, client: Client) -> tuple[dict[str, Any], bool]:
    """The assistant's message, and whether a framework can go on from it."""
    if not client.tools or chance.random() < 0.35:
        return {"role": "assistant", "content": _text(chance, 40)}, True
    name, arguments = f"tool_{chance.randrange(client.tools // 2)}", json.dumps({"query": _text(chance, 4)})
    fault = chance.choices(("none", "name", "json", "markup"), (970, 10, 10, 10))[0]
    if fault == "markup":
        written = f'<tool_call>{{"name": "{name}", "arguments": {arguments}}}</tool_call>'
        return {"role": "assistant", "content": written}, True
    made = call(
        f"missing_{chance.randrange(5)}" if fault == "name" else name,
        arguments[:-2] if fault == "json" else arguments,
        f"call_{STAMP}_{chance.randrange(10**9)}",
    )
    return {"role": "assistant", "content": None, "tool_calls": [made]}, fault != "json"


def _received(chance: random.Random, reply: Scripted) -> Received:
    chunks, latency_ms = list(reply.chunks), chance.lognormvariate(7.5, 0.8)
    times = [latency_ms * (at + 1) / len(chunks) for at in range(len(chunks))]
    headers = [(name.lower(), value) for name, value in reply.headers.items()]
    return Received("complete", reply.status, headers, chunks, times, latency_ms)


def _failure(chance: random.Random) -> Received:
    if chance.random() < 0.5:
        return Received("unreachable", latency_ms=1.0, error="connection refused")
    return _received(chance, json_reply({"error": {"message": "Loading model"}}, 503))


def _conversation(chance: random.Random, client: Client, turns: int) -> Iterator[tuple[bytes, Received]]:
    tools = [tool(f"tool_{at}", query="string", limit="integer") for at in range(client.tools)]
    messages = [
        {"role": "system", "content": words(random.Random(client.name), client.system_words)},
        {"role": "user", "content": _text(chance, 20)},
    ]
    for _ in range(turns):
        request = {"model": client.model, "messages": messages, "stream": True} | ({"tools": tools} if tools else {})
        body = json.dumps(request).encode()
        if client.name != "researcher" and chance.random() < 0.015:
            yield body, _failure(chance)
            continue
        message, usable = _answer(chance, client)
        calls, usage = message.get("tool_calls", ()), (len(body) // 4, len(json.dumps(message)) // 4)
        reply = chat_reply(message["content"], calls, stream=True, model=f"{client.model}.gguf", usage=usage)
        yield body, _received(chance, reply)
        if usable and calls:
            messages += [message, {"role": "tool", "tool_call_id": calls[0]["id"], "content": _text(chance, 50)}]
        elif usable:
            messages += [message, {"role": "user", "content": _text(chance, 20)}]


def traffic(seed: int, count: int) -> Iterator[tuple[Sent, Received, Probed]]:
    """Exchanges over the last two days. The first conversation is one of the longest."""
    chance, start = random.Random(seed), time.time() - _SPAN_S

    def turns() -> Iterator[tuple[Client, bytes, Received]]:
        client, length = CLIENTS[0], LONGEST
        while True:
            yield from ((client, *turn) for turn in _conversation(chance, client, length))
            [client] = chance.choices(CLIENTS, [each.share for each in CLIENTS])
            [length] = chance.choices(list(_TURNS), list(_TURNS.values()))

    for at, (client, body, received) in enumerate(itertools.islice(turns(), count)):
        uid = time.time_ns().to_bytes(8) + chance.randbytes(8)  # rising, as the journal's are
        began = (uid.hex(), timestamp(start + _SPAN_S * at / count), "generated", client.name)
        route = ("local", "http://127.0.0.1:9", "proxy", None, "POST", "/v1/chat/completions", "")
        probed = Probed(Snapshot(f"{client.model}.gguf", "template", client.context, 1, "b1", True, "llama-server"))
        yield Sent(*began, *route, _JSON, body), received, probed


def record(db: Db, sent: Sent, received: Received, probed: Probed) -> None:
    """In the recorder's two steps: as the request starts, and as it ends."""
    began = ingest.parse_sent(sent)
    ingest.store(db, began)
    ingest.store(db, ingest.parse_received(ingest.Parsed(sent, began.request, probed=probed), received))


def scripted_model(seen: Seen) -> Scripted:
    """It calls the first tool after a user's message, and otherwise talks."""
    if seen.method == "GET":
        return json_reply({"data": [{"id": "scripted"}]})
    request, chance = seen.json, random.Random(seen.body)
    stream, usage = bool(request.get("stream")), (len(seen.body) // 4, 20)
    if request.get("tools") and request["messages"][-1]["role"] == "user":
        name = request["tools"][0]["function"]["name"]
        return chat_reply(None, [call(name, {"query": STAMP})], stream=stream, usage=usage)
    return chat_reply(_text(chance, 40), stream=stream, usage=usage)


def _run_commands(database: Path, chance: random.Random) -> None:
    with Upstream(scripted_model) as server:
        to = [word for name in ("small", "medium", "large") for word in ("--to", f"{name}={server.url}")]
        with opened(database) as db:
            [(opening,)] = db.execute("select min(id) from exchanges where client = 'researcher'")
        commands = [
            ("replay", *to[:4], "--client", "coder", "--limit", 50),
            ("bench", "smoke", "loop-gate", *to[:4]),
            ("ablate", opening, *to[:2], "--calls", "tool_0", "--max-requests", 30),
            *(("ask", _text(chance, 20), "--tag", tag, *to) for tag in _TAGS),
        ]
        for command in commands:
            tapbench(*command, "--db", database)


def _rate(db: Db, chance: random.Random) -> None:
    """Every pair of every ask, the first pairs of the other runs, and a few exchanges."""
    for run in runs.latest(db, 100):
        rounds = [] if run.kind == "ablate" else ratings.rounds_of(db, run.id)[:2]
        for round in rounds:
            trials = [trial for trial, _ in ratings.trials_in(db, round)]
            for a, b in itertools.combinations(trials, 2):
                ratings.save_vote(db, a, b, chance.choice(("a", "a", "b", "tie")), RATER, True, None)
            ratings.save_score(db, "trial_id", trials[0], "overall", chance.randint(1, 5), RATER, True, None)
    for exchange_id in chance.sample(range(1, 1000), 5):
        ratings.save_score(db, "exchange_id", exchange_id, "overall", chance.randint(1, 5), RATER, False, None)


def make_sample(database: Path, seed: int) -> None:
    """SAMPLE exchanges in all: proxied traffic, then one run of each kind and five asks, then more traffic."""
    chance, exchanges = random.Random(seed), traffic(seed, SAMPLE)
    with opened(database, create=True) as db:
        with writing(db):
            for exchange in itertools.islice(exchanges, SAMPLE * 4 // 5):
                record(db, *exchange)
        _run_commands(database, chance)
        with writing(db):
            _rate(db, chance)
            [(stored,)] = db.execute("select count(*) from exchanges")
            for exchange in itertools.islice(exchanges, SAMPLE - stored):
                record(db, *exchange)
