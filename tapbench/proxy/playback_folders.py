"""Puts one folder's name in place of another's, so that a recording plays in a folder other than its own."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping

from tapbench.wire.encoding import decode_chunks
from tapbench.wire.exchange import Received, header
from tapbench.wire.json_strings import STRING, delta_groups, unescaped


def renamed(text: str, names: Mapping[str, str]) -> str:
    """Replace each folder that stands whole in a text, or starts a path. The longest wins."""
    if not (present := sorted((name for name in names if name in text), key=len, reverse=True)):
        return text
    pattern = rf"(?:(?<![\w.])|(?<=\\[nrt]))(?:{'|'.join(map(re.escape, present))})(?![\w-]|\.\w)"
    return re.sub(pattern, lambda found: names[found[0]], text)


def moved(reply: Received, names: Mapping[str, str]) -> Received:
    """Rename folders in a reply, or its calls would work on the old ones. One that names none keeps its bytes."""
    if not names:
        return reply
    decoded = decode_chunks(reply.chunks, header(reply.headers, "content-encoding"))
    text = b"".join(decoded.chunks).decode(errors="surrogateescape")
    parts, after = [], 0
    for (start, end), value in sorted(_changed_strings(text, names)):
        parts += [text[after:start], json.dumps(value)[1:-1]]
        after = end
    if not parts:
        return reply
    body = "".join((*parts, text[after:])).encode(errors="surrogateescape")
    headers = [pair for pair in reply.headers if pair[0] not in ("content-encoding", "content-length")]
    return dataclasses.replace(reply, headers=headers, chunks=[body], chunk_ms=reply.chunk_ms[-1:])


def _changed_strings(text: str, names: Mapping[str, str]) -> Iterator[tuple[tuple[int, int], str]]:
    """Yield the place and new value of each string. A changed text that came in deltas goes whole into the first."""
    in_json = {_escaped(old): _escaped(new) for old, new in names.items()}
    groups = delta_groups(text) if "\n{" in text or "\ndata:" in f"\n{text}" else []
    grouped = {delta.span("text") for group in groups for delta in group}
    for group in (*groups, *([each] for each in STRING.finditer(text) if each.span("text") not in grouped)):
        old = "".join(unescaped(each["text"]) or "" for each in group)
        if (new := renamed(old, in_json if old.lstrip().startswith("{") else names)) != old:
            yield from ((each.span("text"), "" if place else new) for place, each in enumerate(group))


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
