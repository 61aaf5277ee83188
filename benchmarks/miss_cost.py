"""`make bench-misses`: the processor time that finding cache misses adds to the recorder's.

Each turn of an agent's conversation is stored in two databases by the recorder's own code, once whole and once with
the steps for misses taken out, in alternating order. No server is asked to render. Exits with 1 at 10% or more.
"""

import asyncio
import contextlib
import json
import random
import secrets
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import click

from benchmarks.generate_sample import words
from tapbench.output.document import Table, as_text
from tapbench.record import ingest
from tapbench.record.prompt_pairs import PromptPairs
from tapbench.servers import server_named
from tapbench.servers.base import Running, Snapshot
from tapbench.store.database import Db, opened, timestamp
from tapbench.store.snapshots import Probed
from tapbench.wire.exchange import Received, Sent
from tests.support.upstream import call, tool

_AIM = 0.10
_TURNS = 40
_REPLY_CHUNKS = 60
_TRAFFIC = {  # how often a turn misses, and whether a clock in the system prompt is why
    "no miss": (0, False),
    "every 10th turn misses": (10, False),
    "every turn misses: a clock": (1, True),
    "every turn misses: the request only grew": (1, False),
}
_PROBED = Probed(Snapshot("model.gguf", "template", 131_072, 1, "b1", True, "llama-server"))
_RUNNING = Running(server_named("llama-server"), mock.Mock(), "model", _PROBED.snapshot, ready=False)


def _reply(text: str, made: dict[str, Any], prompt: int, cached: int) -> Received:
    timings = {"cache_n": cached, "prompt_n": prompt - cached, "prompt_ms": 900, "predicted_n": 80, "predicted_ms": 90}
    deltas = [*({"content": f"{word} "} for word in text.split()), {"tool_calls": [{"index": 0, **made}]}]
    events: list[dict[str, Any]] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}], "timings": timings})
    chunks = [f"data: {json.dumps({'id': 'c', 'model': 'model'} | event)}\n\n".encode() for event in events]
    return Received("complete", 200, [("content-type", "text/event-stream")], chunks, [900.0] * len(chunks), 1000.0)


def _conversation(chance: random.Random, every: int, clock: bool) -> Iterator[tuple[Sent, Received]]:
    rules, tools = words(chance, 2000), [tool(f"tool_{at}", query="string", limit="integer") for at in range(20)]
    history: list[dict[str, Any]] = [{"role": "user", "content": words(chance, 20)}]
    before = 0
    for turn in range(_TURNS):
        system = {"role": "system", "content": f"It is 09:{turn * clock:02}. {rules}"}
        body = json.dumps({"model": "model", "stream": True, "messages": [system, *history], "tools": tools}).encode()
        began = (secrets.token_hex(16), timestamp(), "benchmark", "agent", "local", "http://127.0.0.1:9", "proxy", None)
        text, prompt = words(chance, _REPLY_CHUNKS), len(body) // 4
        made = call(f"tool_{turn % 20}", {"query": words(chance, 4)}, f"call_{secrets.token_hex(8)}")
        cached = 3 if every and turn % every == 0 else before
        yield Sent(*began, "POST", "/v1/chat/completions", "", [], body), _reply(text, made, prompt, cached)
        history.append({"role": "assistant", "content": text, "tool_calls": [made]})
        history.append({"role": "tool", "tool_call_id": made["id"], "content": words(chance, 250)})
        before = prompt


@contextlib.contextmanager
def _without_misses() -> Iterator[None]:
    with (
        mock.patch.object(ingest, "with_lookback", lambda db, exchange_id, seen: seen),
        mock.patch("tapbench.store.cache_misses.save", lambda *_: None),
        mock.patch("tapbench.store.exchanges.set_waits", lambda *_: None),
    ):
        yield


async def _record(db: Db, sent: Sent, received: Received, pairs: PromptPairs | None) -> float:
    """Store an exchange in the recorder's two steps, and return the processor's seconds."""
    started = time.process_time()
    began = ingest.parse_sent(sent)
    ingest.store(db, began)
    ended = ingest.parse_received(ingest.Parsed(sent, began.request, probed=_PROBED), received)
    if pairs:
        await pairs.compare(_RUNNING, ended, _PROBED, 10)
    ingest.store(db, ended)
    return time.process_time() - started


async def _measure(conversations: int, every: int, clock: bool) -> tuple[float, float, int]:
    """Return the seconds without and with the steps for misses, and how many misses were found."""
    chance, pairs, seconds = random.Random(1), PromptPairs(), {False: 0.0, True: 0.0}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        dbs = {finds: stack.enter_context(opened(Path(folder, f"{finds}.db"), create=True)) for finds in seconds}
        for number in range(conversations):
            for turn, exchange in enumerate(_conversation(chance, every, clock)):
                for finds in (True, False) if (number + turn) % 2 else (False, True):
                    with contextlib.nullcontext() if finds else _without_misses():
                        seconds[finds] += await _record(dbs[finds], *exchange, pairs if finds else None)
        [(found,)] = dbs[True].execute("select count(*) from cache_misses")
    if found != (planted := conversations * ((_TURNS - 1) // every) if every else 0):
        raise click.ClickException(f"the run does not count: {found} misses were found, of {planted}.")
    return seconds[False], seconds[True], found


@click.command(help=__doc__)
@click.option("--conversations", default=10, show_default=True, help=f"Each has {_TURNS} turns.")
def main(conversations: int) -> None:
    asyncio.run(_measure(1, 1, False))  # imports and caches
    table, missed = [], False
    for name, traffic in _TRAFFIC.items():
        without, whole, found = asyncio.run(_measure(conversations, *traffic))
        missed |= whole / without - 1 >= _AIM
        per_turn = f"{without * 1000 / conversations / _TURNS:.2f} ms"
        table.append((name, str(found), per_turn, f"{whole / without - 1:+.1%}"))
    print(as_text([Table(("traffic", "misses", "a turn, without", "added"), table)]))
    sys.exit(missed)


if __name__ == "__main__":
    main()
