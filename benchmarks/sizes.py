"""The CPU time that recording one turn takes, from the journal to the commit, as requests get larger.

The journal and the recorder run in this process, where a single turn can be timed.
"""

import base64
import contextlib
import json
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from benchmarks import rig
from benchmarks.rig import Figure
from benchmarks.traffic import SYSTEM, TOOLS, Invalid, Server, prose, whole_reply
from tapbench.record.journal import Journal, Source
from tapbench.record.recorder import Recorder
from tapbench.store.database import opened

_Message: TypeAlias = dict[str, Any]
_HEADERS = [(b"content-type", b"application/json")]
_TRIES = 9
_NOISE = 1.2


@dataclass(frozen=True, slots=True)
class _Cost:
    kb: float
    ms: float


_Record: TypeAlias = Callable[[list[_Message], _Message], _Cost]


@contextlib.contextmanager
def recording() -> Iterator[_Record]:
    with rig.scratch() as folder, contextlib.ExitStack() as stack:
        database, turns = folder / "bench.db", 0
        journal = stack.enter_context(contextlib.closing(Journal(database, print)))
        recorder = Recorder(database, stack, print)

        def record(messages: list[_Message], answer: _Message) -> _Cost:
            nonlocal turns
            body, reply = json.dumps({"model": "m", "tools": TOOLS, "messages": messages}).encode(), whole_reply(answer)
            start = time.process_time()
            entry = journal.begin(Source("agent", "model", ""), "POST", "/v1/chat/completions", "", _HEADERS, body)
            entry.reply(200, _HEADERS)
            entry.chunk(reply)
            entry.end("complete")
            while not recorder.step():
                pass
            cost = _Cost(len(body) / 1000, (time.process_time() - start) * 1000)
            journal.tend()
            turns += 1
            return cost

        yield record
        with opened(database) as db:
            [(whole,)] = db.execute("select count(*) from exchanges where outcome = 'complete' and parse_error is null")
        if whole != turns:
            raise Invalid(f"of {turns:,} turns, {whole:,} were stored whole")


def conversation(record: _Record, turns: int) -> list[_Cost]:
    """Each turn adds a tool call and 1.5 KB of its result."""
    messages: list[_Message] = [SYSTEM, {"role": "user", "content": prose(300)}]
    costs = []
    for turn in range(turns):
        call_id = f"call_{random.getrandbits(64):016x}"
        function = {"name": f"tool_{turn % 20}", "arguments": json.dumps({"p0": prose(80)})}
        calls = [{"id": call_id, "type": "function", "function": function}]
        answer = {"role": "assistant", "content": prose(100), "tool_calls": calls}
        costs.append(record(messages, answer))
        messages += [answer, {"role": "tool", "tool_call_id": call_id, "content": prose(1500)}]
    return costs


def with_image(record: _Record, megabytes: int) -> _Cost:
    """The image is new, and random, since a real one is compressed already."""
    url = "data:image/png;base64," + base64.b64encode(random.randbytes(megabytes * 750_000)).decode()
    content = [{"type": "text", "text": prose(300)}, {"type": "image_url", "image_url": {"url": url}}]
    return record([SYSTEM, {"role": "user", "content": content}], {"role": "assistant", "content": prose(700)})


def _growth(measure: str, small: Sequence[_Cost], large: Sequence[_Cost]) -> Figure:
    kb, more_kb = (statistics.median(cost.kb for cost in costs) for costs in (small, large))
    ms, more_ms = (statistics.median(cost.ms for cost in costs) for costs in (small, large))
    value = f"{ms:.1f} / {more_ms:.1f} ms for {kb:,.0f} / {more_kb:,.0f} KB"
    aim = f"at most {more_kb / kb:.1f} times ({_NOISE - 1:.0%})"
    return Figure(measure, f"{value}: {more_ms / ms:.1f} times", aim, more_ms / ms <= more_kb / kb * _NOISE)


def growth(_: Server) -> Iterator[Figure]:
    with recording() as record:
        talks = [conversation(record, 200) for _ in range(_TRIES)]
        images = [[with_image(record, megabytes) for _ in range(_TRIES)] for megabytes in (2, 20)]
    yield _growth("recording turn 20 / turn 200", [talk[19] for talk in talks], [talk[199] for talk in talks])
    yield _growth("recording a 2 MB / 20 MB image", *images)
