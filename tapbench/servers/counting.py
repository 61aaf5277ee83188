"""Evidence from a route that only counts a request: a part whose growth leaves the count as it was is not read."""

from collections import defaultdict

from tapbench.diagnose.prompt_parts import parts_of
from tapbench.diagnose.proof import Rendering
from tapbench.servers.asking import Asker
from tapbench.wire.model import Json, Request
from tapbench.wire.shapes import as_count

_PADDING = " and a few more words"
_TEXT_FIELDS = frozenset(("content", "text", "input", "output", "system", "instructions", "thinking", "description"))


async def count_request(asker: Asker, path: str, body: Json) -> int | None:
    return as_count((await asker.ask(path, body)).fields.get("input_tokens"))


async def render_by_counts(asker: Asker, path: str, request: Request) -> Rendering | None:
    """Count the request as it was sent, and then once for each sort of part with those parts made longer."""
    tokens = await count_request(asker, path, dict(request.as_sent))
    if tokens is None:
        return None
    texts = defaultdict(list)
    for part in parts_of(request):
        if part.kind in ("tool", "system", "user", "result", "reasoning"):
            texts[part.sort].append(part.text)
    counts = {}
    for sort, wanted in texts.items():
        longer = _padded(request.as_sent, wanted)
        if longer != request.as_sent and (count := await count_request(asker, path, longer)) is not None:
            counts[sort] = count
    return Rendering(tokens=tokens, padded_tokens=counts)


def _padded(value: Json, texts: list[str], field: str = "") -> Json:
    if isinstance(value, dict):
        return {key: _padded(each, texts, key) for key, each in value.items()}
    if isinstance(value, list):
        return [_padded(each, texts, field) for each in value]
    is_wanted = isinstance(value, str) and value and field in _TEXT_FIELDS and any(value in text for text in texts)
    return value + _PADDING if is_wanted else value
