"""Masks what `sensitive` finds in JSON values and in exchanges. A body with nothing to mask keeps its bytes."""

import contextlib
import dataclasses
import itertools
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar

from tapbench.output.text import counted
from tapbench.record.redact import MASK
from tapbench.transfer import sensitive
from tapbench.transfer.sensitive import Edit, Secret, Span
from tapbench.wire import framing, jsontext
from tapbench.wire.encoding import decode_chunks
from tapbench.wire.exchange import HeaderPairs, Received, Sent, header
from tapbench.wire.json_strings import delta_groups, unescaped
from tapbench.wire.model import Json

NOTICE = "Scrubbing is best effort: it masks only what looks like a secret or a personal detail. Read before sharing."
_MASKED: ContextVar[set[Secret] | None] = ContextVar("masked", default=None)


@contextlib.contextmanager
def collecting() -> Iterator[set[Secret]]:
    """Give a set that gains each value that is masked inside the block."""
    found: set[Secret] = set()
    before = _MASKED.set(found)
    try:
        yield found
    finally:
        _MASKED.reset(before)


def summary(found: Iterable[Secret]) -> str:
    """Say how many different values of each kind were masked."""
    kinds = Counter(secret.kind for secret in found)
    counts = (counted(n, kind, kind + ("es" if kind.endswith("s") else "s")) for kind, n in sorted(kinds.items()))
    return f"Masked {', '.join(counts) or 'nothing'}."


def value(data: Json) -> Json:
    text = jsontext.dumps(data)
    edits = _masks(sensitive.merged(sensitive.json_spans(text)))
    return jsontext.loads_any_size(sensitive.edited(text, edits)) if edits else data


def whole_request(request: Sent) -> Sent:
    """Mask a request's address and headers, as well as its body."""
    request = sent(request)
    texts = value({name: getattr(request, name) for name in ("upstream_url", "path", "query", "headers")})
    return dataclasses.replace(request, **texts)


def sent(request: Sent) -> Sent:
    headers, chunks = _message(request.headers, [request.body])
    return dataclasses.replace(request, headers=headers, body=b"".join(chunks))


def received(reply: Received) -> Received:
    headers, chunks = _message(reply.headers, reply.chunks)
    return dataclasses.replace(reply, headers=headers, chunks=chunks, chunk_ms=reply.chunk_ms[: len(chunks)])


def _message(headers: HeaderPairs, chunks: Sequence[bytes]) -> tuple[HeaderPairs, Sequence[bytes]]:
    """Mask a body, decompressing it if it needs masking. Bytes that cannot be decoded and checked are dropped."""
    decoded = decode_chunks(chunks, header(headers, "content-encoding"))
    body = b"".join(decoded.chunks)
    text = body.decode("utf-8", "surrogateescape")
    edits = _edits(text, body)
    if not edits and decoded.whole and not decoded.problem:
        return headers, chunks
    masked = _rechunked(text, edits, decoded.chunks)
    length = str(sum(map(len, masked)))
    kept = (pair for pair in headers if pair[0] != "content-encoding")
    return [(name, length if name == "content-length" else given) for name, given in kept], masked


def _masks(spans: Sequence[Span]) -> list[Edit]:
    if (found := _MASKED.get()) is not None:
        found.update(secret for _, _, secret in spans if secret.text != MASK)
    return [(start, end, MASK) for start, end, _ in spans]


def _edits(text: str, body: bytes) -> list[Edit]:
    if not (framing.looks_like_json(body) or framing.looks_like_sse(body)):
        return _masks(sensitive.spans(text))
    streamed = framing.looks_like_sse(body) or "\n{" in text
    split = sorted(edit for group in delta_groups(text) for edit in _split_edits(group)) if streamed else []
    starts = [span[0] for span, _ in split]
    edits: list[Edit] = []
    for start, end, secret in sensitive.merged([*sensitive.json_spans(text), *(span for span, _ in split)]):
        masks = [mask for _, mask in split[bisect_left(starts, start) : bisect_left(starts, end)]]
        edits += [(start, end, max(masks))] if masks else _masks([(start, end, secret)])
    return edits


def _split_edits(deltas: Sequence[re.Match[str]]) -> Iterator[tuple[Span, str]]:
    """Mask each secret in the delta where it begins, and cut the rest of it from the following deltas."""
    values = [unescaped(delta["text"]) or "" for delta in deltas]
    starts = list(itertools.accumulate(map(len, values), initial=0))
    spans = sensitive.spans("".join(values))
    for (start, end, mask), (_, _, secret) in zip(_masks(spans), spans, strict=True):
        at = bisect_right(starts, start) - 1
        while starts[at] < end:
            inside = (max(start, starts[at]) - starts[at], min(end, starts[at + 1]) - starts[at], secret)
            [(first, last, _)], offset = sensitive.in_raw(deltas[at]["text"], [inside]), deltas[at].start("text")
            if first < last:
                yield (offset + first, offset + last, secret), mask
            at, mask = at + 1, ""


def _rechunked(text: str, edits: Sequence[Edit], chunks: Sequence[bytes]) -> list[bytes]:
    """Apply the edits and keep the number of chunks. Each ends where it did, or after a mask that covers its end."""

    def encoded(part: str) -> bytes:
        return part.encode("utf-8", "surrogateescape")

    ends = list(itertools.accumulate(map(len, chunks)))
    moved: list[int] = []
    after = old = new = 0
    for start, end, mask in edits:
        kept, cut = len(encoded(text[after:start])), len(encoded(text[start:end]))
        while len(moved) < len(ends) and (edge := ends[len(moved)] - old) < kept + cut:
            moved.append(new + (edge if edge <= kept else kept + len(mask)))
        after, old, new = end, old + kept + cut, new + kept + len(mask)
    moved += [edge + new - old for edge in ends[len(moved) :]]
    body = encoded(sensitive.edited(text, edits))
    return [body[start:end] for start, end in itertools.pairwise([0, *moved])]
