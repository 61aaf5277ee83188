import json

import pytest

from tapbench.record import redact


@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        ("Authorization", "Bearer x", False),
        ("X-Api-Key", "k", False),
        ("Ocp-Apim-Subscription-Key", "k", False),
        ("Set-Cookie", "a=b", False),
        ("X-Never-Heard-Of", "0123456789abcdef", False),
        ("Referer", "http://host/?key=1", False),
        ("X-Never-Heard-Of", "true", True),
        ("Content-Type", "text/event-stream", True),
        ("User-Agent", "OpenAI/Python 3.1.0", True),
        ("Anthropic-Beta", "interleaved-thinking-2025-05-14", True),
        ("X-Ratelimit-Remaining-Tokens", "149984", True),
    ],
)
def test_a_header_is_kept_only_if_it_cannot_be_a_key(name, value, kept):
    assert redact.headers([(name.encode(), value.encode())]) == [(name.lower(), value if kept else "REDACTED")]


@pytest.mark.parametrize("name", ["X-Claude-Code-Session-Id", "X-Session-Id", "Thread-Id", "Agent-Session-Id"])
def test_an_agents_id_is_kept_as_a_hash(name):
    [(_, stored)] = redact.headers([(name.encode(), b"abc")])
    assert (stored, redact.is_hidden(stored)) == ("sha256:ba7816bf8f01cfea414140de5dae2223", True)


def test_a_header_that_gives_a_requests_purpose_keeps_only_words_numbers_and_hashed_ids():
    given = {"thread_id": "abc", "request_kind": "turn", "window_number": 1, "cwd": "/home/me", "api_key": "short"}
    labels = [(b"x-codex-turn-metadata", json.dumps(given).encode())]
    labels += [(b"x-claude-code-request-class", value) for value in (b"compaction", b"sk-0123456789", b"[1]")]
    stored, *others = (value for _, value in redact.headers(labels))
    hashed = "sha256:ba7816bf8f01cfea414140de5dae2223"
    assert json.loads(stored) == {"thread_id": hashed, "request_kind": "turn", "window_number": 1}
    assert others == ["compaction", "REDACTED", "REDACTED"]


@pytest.mark.parametrize(
    ("query", "stored"),
    [
        ("api_key=x&q=a%2Fb", "api_key=REDACTED&q=a%2Fb"),
        ("%6Bey=x;ACCESS_TOKEN=y", "%6Bey=REDACTED;ACCESS_TOKEN=REDACTED"),
        ("model=qwen3-30b-a3b&api-version=2024-10-21", "model=qwen3-30b-a3b&api-version=2024-10-21"),
        ("sk-bare-secret-key&pretty", "REDACTED&pretty"),
        ("c2stc2VjcmV0LWtleQ==", "REDACTED"),
    ],
)
def test_a_query_keeps_its_shape_and_loses_its_keys(query, stored):
    assert redact.query(query) == stored
