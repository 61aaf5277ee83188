"""A test's recording as a file: indented JSON, scrubbed, with no times and only the headers that a client obeys."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from tapbench.errors import TapbenchError, UsageError
from tapbench.files import read_text, reason
from tapbench.record import redact
from tapbench.record.reader import Ended
from tapbench.store.database import timestamp
from tapbench.transfer import scrub
from tapbench.wire.encoding import decode_chunks
from tapbench.wire.exchange import HeaderPairs, Received, Sent, header
from tapbench.wire.model import Outcome

_KEPT_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")


class _Body(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A JSON object, or else the lines of a text such as a stream."""

    json: dict[str, Any] | None = None
    lines: list[str] = []

    @classmethod
    def of(cls, headers: HeaderPairs, body: bytes) -> "_Body":
        text = b"".join(decode_chunks([body], header(headers, "content-encoding")).chunks).decode(
            errors="surrogateescape"
        )
        try:
            value = json.loads(text)
        except ValueError:
            value = None
        return cls(json=value) if isinstance(value, dict) else cls(lines=text.split("\n") if text else [])

    def as_bytes(self) -> bytes:
        if self.json is None:
            return "\n".join(self.lines).encode(errors="surrogateescape")
        return json.dumps(self.json, ensure_ascii=False).encode(errors="backslashreplace")


class _Take(msgspec.Struct, omit_defaults=True, kw_only=True, forbid_unknown_fields=True):
    method: str
    path: str
    query: str = ""
    request: _Body
    status: int
    headers: dict[str, str]
    reply: _Body
    outcome: Outcome = "complete"


class _Tape(msgspec.Struct):
    version: Literal[1]
    exchanges: list[_Take]


def write_tape(file: Path, exchanges: Iterable[Ended]) -> None:
    """Replace the file with these exchanges, completely or not at all. One that got no reply is left out."""
    takes = []
    for each in exchanges:
        sent, got = scrub.sent(each.sent), scrub.received(each.received)
        if got.status is not None:
            takes.append(
                _Take(
                    method=sent.method,
                    path=sent.path,
                    query=sent.query,
                    request=_Body.of(sent.headers, sent.body),
                    status=got.status,
                    headers={
                        name: value
                        for name, value in got.headers
                        if name in _KEPT_HEADERS and not redact.is_hidden(value)
                    },
                    reply=_Body.of(got.headers, got.body),
                    outcome=got.outcome,
                )
            )
    text = json.dumps(msgspec.to_builtins(_Tape(1, takes)), indent=2, ensure_ascii=False)
    draft = file.with_suffix(".draft")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(f"{text}\n", encoding="utf-8", errors="backslashreplace", newline="\n")
        draft.replace(file)
    except OSError as error:
        raise TapbenchError(f"cannot write {file}: {reason(error)}.") from None


def read_tape(file: Path) -> Iterator[Ended]:
    """Yield the file's exchanges, in order."""
    try:
        tape = msgspec.convert(json.loads(read_text(file)), _Tape)
    except ValueError as error:
        raise UsageError(f"{file} is not a recording that this tapbench can read: {error}. Record it again.") from None
    for number, take in enumerate(tape.exchanges):
        sent = _sent(take.request.as_bytes(), (), f"{number:032x}", take.method, take.path, take.query)
        yield Ended(sent, Received(take.outcome, take.status, [*take.headers.items()], [take.reply.as_bytes()], [0], 0))


def masked_as_on_tape(headers: HeaderPairs, body: bytes) -> tuple[HeaderPairs, bytes]:
    """Scrub a request, so that it can be compared with those in a file."""
    sent = scrub.sent(_sent(body, headers))
    return sent.headers, sent.body


def _sent(body: bytes, headers: HeaderPairs, uid: str = "", method: str = "", path: str = "", query: str = "") -> Sent:
    return Sent(uid, timestamp(), "tape", "test", "tape", "", "proxy", None, method, path, query, headers, body)
