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
