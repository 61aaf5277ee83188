"""Masks what `sensitive` finds in JSON values and in exchanges. A body with nothing to mask keeps its bytes."""

import dataclasses
import itertools
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from tapbench.record.redact import MASK
from tapbench.transfer import sensitive
from tapbench.transfer.sensitive import Edit
from tapbench.wire import framing, jsontext
from tapbench.wire.encoding import decode_chunks
from tapbench.wire.exchange import HeaderPairs, Received, Sent, header
from tapbench.wire.json_strings import delta_groups, unescaped
from tapbench.wire.model import Json

NOTICE = (
    "Scrubbing is best effort: it masks what looks like a key, an e-mail address or a home path. Read before sharing."
)


def value(data: Json) -> Json:
    text = jsontext.dumps(data)
    found = sensitive.merged(sensitive.json_spans(text))
    return jsontext.loads(sensitive.edited(text, ((*span, MASK) for span in found))) if found else data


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


def _edits(text: str, body: bytes) -> list[Edit]:
    if not (framing.looks_like_json(body) or framing.looks_like_sse(body)):
        return [(*span, MASK) for span in sensitive.spans(text)]
    streamed = framing.looks_like_sse(body) or "\n{" in text
    split = sorted(edit for group in delta_groups(text) for edit in _split_edits(group)) if streamed else []
    starts = [start for start, _, _ in split]
    edits: list[Edit] = []
    for start, end in sensitive.merged([*sensitive.json_spans(text), *(edit[:2] for edit in split)]):
        masks = [mask for _, _, mask in split[bisect_left(starts, start) : bisect_left(starts, end)]]
        edits.append((start, end, max(masks, default=MASK)))
    return edits


def _split_edits(deltas: Sequence[re.Match[str]]) -> Iterator[Edit]:
    """Mask each secret in the delta where it begins, and cut the rest of it from the following deltas."""
    values = [unescaped(delta["text"]) or "" for delta in deltas]
    starts = list(itertools.accumulate(map(len, values), initial=0))
    for start, end in sensitive.spans("".join(values)):
        at, mask = bisect_right(starts, start) - 1, MASK
        while starts[at] < end:
            inside = (max(start, starts[at]) - starts[at], min(end, starts[at + 1]) - starts[at])
            [(first, last)], offset = sensitive.in_raw(deltas[at]["text"], [inside]), deltas[at].start("text")
            if first < last:
                yield offset + first, offset + last, mask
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
