"""A request and its reply as they were sent, without credentials. Every parsed column is derived from these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tapbench.wire.model import Dialect, Outcome, Reply, Request
from tapbench.wire.parse import dialect_of, parse_reply, parse_request

HeaderPairs: TypeAlias = Sequence[Sequence[str]]
"""Names in lower case, in the order sent, repeats kept."""
UNDATED = "import-undated"
"""The writer of an exchange whose file does not say when it started.

Its `started_at` only files it among the others. It is no evidence of a duration or an order.
"""


def header(headers: HeaderPairs, name: str) -> str | None:
    return ", ".join(value for key, value in headers if key == name) or None


def hash_as_body(sha256: str) -> bytes:
    """Return what stands for a body of which only the hash was kept, where requests are compared."""
    return f"sha256:{sha256}".encode()


@dataclass(frozen=True, slots=True)
class BodyNotKept:
    """What is known of a body that was relayed, and is not recorded whole."""

    size: int
    """How much of it came."""
    sha256: str | None
    """It is set if none of the body was kept, and None if its start was."""
    reason: str

    def __str__(self) -> str:
        if self.sha256:
            return f"only its size ({self.size:,} bytes) and SHA-256 ({self.sha256}) were kept, since {self.reason}"
        return f"only its start was kept, since {self.reason}"


@dataclass(frozen=True, slots=True)
class Sent:
    uid: str
    started_at: str
    writer: str
    """The process that journalled it."""
    client: str
    upstream: str
    upstream_url: str
    origin: str
    trial_id: int | None
    method: str
    path: str
    query: str
    headers: HeaderPairs
    body: bytes
    not_kept: BodyNotKept | None = None

    @property
    def size(self) -> int:
        return self.not_kept.size if self.not_kept else len(self.body)

    @property
    def body_or_hash(self) -> bytes:
        """What tells this body from others."""
        return hash_as_body(self.not_kept.sha256) if self.not_kept and self.not_kept.sha256 else self.body

    @property
    def dialect(self) -> Dialect | None:
        return dialect_of(self.method, self.path)

    def parse(self) -> Request | None:
        """Parse the request. Return None if it has no dialect; raise ValueError if the body is not a JSON object."""
        dialect = self.dialect
        if dialect and self.not_kept:
            raise ValueError(str(self.not_kept))
        return parse_request(dialect, self.body, header(self.headers, "content-encoding")) if dialect else None


@dataclass(frozen=True, slots=True)
class Received:
    outcome: Outcome
    status: int | None = None
    headers: HeaderPairs = ()
    chunks: Sequence[bytes] = ()
    chunk_ms: Sequence[float | None] = ()
    """When each chunk came, from the start of the request. None if an imported file does not say."""
    latency_ms: float | None = None
    error: str | None = None
    """What went wrong on the connection, in tapbench's words."""
    not_kept: BodyNotKept | None = None

    @property
    def size(self) -> int:
        return self.not_kept.size if self.not_kept else sum(map(len, self.chunks))

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)

    def parse(self, dialect: Dialect | None) -> Reply | None:
        """Parse the reply. Return None if the request has no dialect or no reply began."""
        if dialect is None or self.status is None:
            return None
        content_type, encoding = header(self.headers, "content-type"), header(self.headers, "content-encoding")
        return parse_reply(
            dialect,
            self.chunks,
            status=self.status,
            content_type=content_type,
            content_encoding=encoding,
            only_start=(cut.reason if self.outcome == "running" else str(cut)) if (cut := self.not_kept) else None,
        )

    def ttft_ms(self, reply: Reply | None) -> float | None:
        first = reply.first_output_chunk if reply else None
        return None if first is None else self.chunk_ms[first]

    def thinking_ms(self, reply: Reply) -> float | None:
        """Return the time from the first streamed reasoning to the last."""
        first, last = reply.first_output_chunk, reply.last_reasoning_chunk
        began, ended = (None if chunk is None else self.chunk_ms[chunk] for chunk in (first, last))
        return None if began is None or ended is None else round(ended - began, 3)
