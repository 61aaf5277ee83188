import json

import pytest

from tapbench.profile.figures import profile_of
from tapbench.profile.reading import read_activity
from tapbench.store.database import opened, writing
from tapbench.store.selection import Selection
from tests.support.captures import capture
from tests.support.upstream import Scripted

EVENTS = {
    "/v1/chat/completions": lambda kind, text: {
        "choices": [{"delta": {"reasoning_content" if kind == "thinking" else "content": text}}]
    },
    "/v1/messages": lambda kind, text: {"type": "content_block_delta", "index": 0, "delta": {kind: text}},
    "/v1/responses": lambda kind, text: {
        "type": f"response.{'reasoning' if kind == 'thinking' else 'output'}_text.delta",
        "delta": text,
    },
}


@pytest.mark.parametrize("path", EVENTS)
def test_streamed_thinking_is_timed_and_not_guessed_from_its_length(database, path):
    pieces = [("thinking", "a")] * 4 + [("text", "A long answer. " * 20)]
    reply = Scripted([f"data: {json.dumps(EVENTS[path](*piece))}\n\n".encode() for piece in pieces])
    with opened(database, create=True) as db, writing(db):
        capture(db, {"stream": True}, reply, latency_ms=500, path=path)
        parts = profile_of(read_activity(db, Selection())).parts
    assert [(part.part, part.ms, part.estimated) for part in parts if part.ms] == [
        ("thinking", 300, False),
        ("answering", 100, False),
        ("before-first-token", 100, False),
    ]
