"""`tapbench profile` against the truth, for a session in which a scripted server and agent take known times."""

import asyncio
import json
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import httpx

from benchmarks import rig
from benchmarks.rig import Figure
from benchmarks.traffic import Invalid, Server
from tests.support.upstream import Scripted, Seen, Upstream, call, tool

_SHARE, _MS = 0.05, 50
_MS_PER_TOKEN = 0.5
_PIECES = 40
_TOOL_MS, _PERSON_MS, _SIDE_MS = 700, 1500, 800
_SYSTEM = {"role": "system", "content": "You are a careful coding agent. " * 200}
_SESSION = {"x-claude-code-session-id": "known-delays"}


@dataclass(frozen=True, slots=True)
class _Turn:
    wait_ms: int
    cached: int
    read: int
    thinking_ms: int
    answering_ms: int
    calls: bool = False


_TURNS = (
    _Turn(1000, 0, 1600, 1200, 400, calls=True),
    _Turn(0, 1600, 400, 0, 600),
    _Turn(500, 0, 2200, 600, 300),  # it reads again the 2,000 tokens of the turn before
)


def _sleep_until(deadline: float) -> None:
    time.sleep(max(0, deadline - time.perf_counter()))


def _events(turn: _Turn) -> Iterator[bytes]:
    """Stream a turn on time. Its thinking has far fewer characters a second than its answer."""

    def event(delta: dict[str, Any], finish: str | None = None, **more: Any) -> bytes:
        return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}], **more})}\n\n".encode()

    reading_ms = turn.read * _MS_PER_TOKEN
    start = time.perf_counter() + (turn.wait_ms + reading_ms) / 1000
    for at in range(_PIECES + 1 if turn.thinking_ms else 0):
        _sleep_until(start + turn.thinking_ms * at / _PIECES / 1000)
        yield event({"reasoning_content": f"{at} "})
    for at in range(_PIECES + 1):
        _sleep_until(start + (turn.thinking_ms + turn.answering_ms * at / _PIECES) / 1000)
        yield event({"content": f"This is step {at}. "})
    timings = {"cache_n": turn.cached, "prompt_n": turn.read, "prompt_ms": reading_ms, "predicted_n": 2 * _PIECES}
    timings["predicted_ms"] = turn.thinking_ms + turn.answering_ms
    calls = {"tool_calls": [call("read") | {"index": 0}]} if turn.calls else {}
    yield event(calls, "tool_calls" if calls else "stop", timings=timings) + b"data: [DONE]\n\n"


def _answer(seen: Seen) -> Scripted:
    messages = seen.json["messages"]
    number = sum(message["role"] == "assistant" for message in messages)
    turn = _TURNS[number] if "tools" in seen.json else _Turn(0, 0, 0, 0, _SIDE_MS)
    return Scripted(_events(turn), headers={"Content-Type": "text/event-stream"})


def _act(url: str) -> None:
    """Be the agent. One side call runs alone, and another beside the first turn, where it adds no time."""
    text = "".join(f"This is step {at}. " for at in range(_PIECES + 1))
    messages: list[dict[str, Any]] = [_SYSTEM, {"role": "user", "content": "Fix the parser."}]
    with httpx.Client(base_url=url, headers=_SESSION, trust_env=False) as client, ThreadPoolExecutor(1) as beside:

        def send(**fields: Any) -> None:
            client.post("/v1/chat/completions", json={"model": "m", "stream": True, **fields}).raise_for_status()

        def side_call(task: str) -> None:
            send(messages=[{"role": "system", "content": task}, messages[1]])

        title = beside.submit(side_call, "Write a title for this conversation.")
        send(messages=messages, tools=[tool("read")])
        time.sleep(_TOOL_MS / 1000)
        messages.append({"role": "assistant", "content": text, "tool_calls": [call("read")]})
        messages.append({"role": "tool", "tool_call_id": "call_read", "content": "A line. " * 150})
        send(messages=messages, tools=[tool("read")])
        side_call("Suggest what to ask next.")
        time.sleep(_PERSON_MS / 1000)
        messages += [{"role": "assistant", "content": text}, {"role": "user", "content": "Now test it. " * 30}]
        send(messages=messages, tools=[tool("read")])
        title.result()


def _truth() -> dict[str, float]:
    again_ms = (_TURNS[1].cached + _TURNS[1].read) * _MS_PER_TOKEN
    return {
        "waiting": sum(turn.wait_ms for turn in _TURNS),
        "reading": sum(turn.read for turn in _TURNS) * _MS_PER_TOKEN - again_ms,
        "rereading": again_ms,
        "thinking": sum(turn.thinking_ms for turn in _TURNS),
        "answering": sum(turn.answering_ms for turn in _TURNS),
        "side-calls": _SIDE_MS,
        "tools": _TOOL_MS,
        "person": _PERSON_MS,
    }


def profile_parts(_: Server) -> Iterator[Figure]:
    with Upstream(_answer) as scripted, rig.tapbench(Server(scripted.server_port)) as proxy:
        _act(proxy.url)
        proxy.answered = len(scripted.seen)
        asyncio.run(proxy.caught_up())
        command = [rig.TAPBENCH, "profile", "--json", "--db", str(proxy.database)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if done.returncode:
            raise Invalid(f"tapbench profile failed: {done.stderr[-2000:]}")
    found = {part["part"]: part["ms"] for part in json.loads(done.stdout)["parts"]}
    truth = defaultdict(float, _truth())
    for part, ms in found.items():
        is_close = abs(ms - truth[part]) <= max(_MS, _SHARE * truth[part])
        yield Figure(f"profile: {part}", f"{ms:,.0f} ms", f"{truth[part]:,.0f} ms, within 5% or 50 ms", is_close)
