"""`tapbench.check`: the diagnosis of one request and its reply, as a function."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from tapbench.diagnose.finding import Finding

__all__ = ["Finding", "check"]

Body: TypeAlias = bytes | str | Mapping[str, Any]


def check(
    request: Body,
    reply: Body | Sequence[Mapping[str, Any]],
    *,
    path: str = "/v1/chat/completions",
    status: int = 200,
) -> list[Finding]:
    """Return what is wrong with one exchange, lowest layer first. It uses no database and no network.

    A body is bytes, text or parsed JSON. A streamed reply is its whole text, or the list of its parsed events. `path`
    says which API it is. Findings that need earlier turns or a probe of the server cannot come from here.

    Raise ValueError if `path` is not that of a model's API, `request` is not a JSON object, or a body is past one of
    tapbench's limits.
    """
    # The rules load at the first call, so that a test run which collects this import and never checks does not wait.
    from tapbench.assess import findings_of
    from tapbench.diagnose.observation import Observation
    from tapbench.servers.recognising import fingerprint_in
    from tapbench.wire.dialects import DIALECTS
    from tapbench.wire.parse import dialect_of, parse_reply, parse_request

    if (dialect := dialect_of("POST", path)) is None:
        known = ", ".join(spec.path for spec in DIALECTS.values())
        raise ValueError(f"{path!r} is not the path of a model's API. Give one of {known}.")
    sent, received = _as_bytes(request, "request"), _as_bytes(reply, "reply")
    try:
        parsed = parse_request(dialect, sent)
    except ValueError as error:
        raise ValueError(f"the request cannot be read: {error}") from None
    answer = parse_reply(dialect, [received], status=status)
    if answer.past_limit:
        raise ValueError(f"the reply cannot be read to its end: {answer.unreadable}")
    seen = Observation(parsed, answer, status, request_bytes=len(sent), fingerprint=fingerprint_in(received))
    return findings_of(seen)


def _as_bytes(body: object, what: str) -> bytes:
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    if isinstance(body, str):
        return body.encode(errors="replace")
    if isinstance(body, Mapping):
        return json.dumps(dict(body)).encode()
    if isinstance(body, Sequence) and what == "reply":
        return b"".join(b"data: %s\n\n" % _as_bytes(event, "event") for event in body)
    advice = " Pass its model_dump()." if hasattr(body, "model_dump") else ""
    raise TypeError(f"the {what} must be bytes, text or parsed JSON, not {type(body).__name__}.{advice}")
