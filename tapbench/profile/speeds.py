"""How fast the server read and wrote, and how often its cache and its drafts were of use."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from tapbench.diagnose.cache_miss import CacheMiss
from tapbench.profile.parts import reading_ms, writing_ms
from tapbench.servers import known_servers
from tapbench.store.timings import TimedRequest
from tapbench.wire import jsontext
from tapbench.wire.model import Json
from tapbench.wire.shapes import as_count

_FIRST_BAND = 1024
_FEWEST_READ = 16
"""The time of a shorter read is nearly all overhead."""


@dataclass(frozen=True, slots=True)
class TokenRate:
    tokens_per_s: float
    estimated: bool
    """Some of it was timed at the proxy, since the server gave no figure."""


@dataclass(frozen=True, slots=True)
class SpeedAtDepth:
    """The requests to one model whose prompts have at least `from_tokens`, and fewer than `to_tokens`."""

    model: str | None
    from_tokens: int
    to_tokens: int
    requests: int
    reading: TokenRate | None
    writing: TokenRate | None


@dataclass(frozen=True, slots=True)
class CacheUse:
    """Of the requests whose server reported its cache."""

    requests: int
    prompt_tokens: int
    cached_tokens: int
    hit_rate: float
    misses: int
    lost_tokens: int


@dataclass(frozen=True, slots=True)
class DraftUse:
    drafted_tokens: int
    accepted_tokens: int
    acceptance: float


def speeds_by_depth(requests: Iterable[TimedRequest]) -> list[SpeedAtDepth]:
    """Group requests by model and by the size of their prompts, in bands that double, and time each group."""
    bands: dict[tuple[str, int], list[TimedRequest]] = defaultdict(list)
    for request in requests:
        if request.prompt_tokens and not request.failed:
            bands[request.model or "", max(_FIRST_BAND, 1 << request.prompt_tokens.bit_length())].append(request)
    speeds = []
    for (model, top), band in sorted(bands.items()):
        long_reads = (r for r in band if (r.read_tokens or 0) >= _FEWEST_READ)
        reading = _speed((r.read_tokens, reading_ms(r), r.prompt_ms is None) for r in long_reads)
        writing = _speed((r.completion_tokens, writing_ms(r), r.generation_ms is None) for r in band if _wrote(r))
        if reading or writing:
            bottom = 0 if top == _FIRST_BAND else top // 2
            speeds.append(SpeedAtDepth(model or None, bottom, top, len(band), reading, writing))
    return speeds


def _wrote(request: TimedRequest) -> bool:
    # The first token comes out of reading the prompt, so it says nothing of the speed of writing.
    return (request.completion_tokens or 0) > 1


def _speed(samples: Iterable[tuple[int | None, float | None, bool]]) -> TokenRate | None:
    known = [(tokens, ms, estimated) for tokens, ms, estimated in samples if tokens and ms]
    if not known:
        return None
    tokens, ms, estimated = zip(*known, strict=True)
    return TokenRate(round(1000 * sum(tokens) / sum(ms), 1), any(estimated))


def cache_use(requests: Sequence[TimedRequest], misses: Collection[CacheMiss]) -> CacheUse | None:
    counts = [(r.prompt_tokens, r.read_tokens) for r in requests if r.prompt_tokens and r.read_tokens is not None]
    if not counts:
        return None
    prompt, read = map(sum, zip(*counts, strict=True))
    lost = sum(miss.lost_tokens for miss in misses)
    return CacheUse(len(counts), prompt, prompt - read, round(1 - read / prompt, 4), len(misses), lost)


def draft_use(requests: Iterable[TimedRequest]) -> DraftUse | None:
    counts = [_draft_counts(jsontext.loads(r.draft_timings)) for r in requests if r.draft_timings]
    drafted, accepted = sum(count[0] for count in counts), sum(count[1] for count in counts)
    return DraftUse(drafted, accepted, round(accepted / drafted, 4)) if drafted else None


def _draft_counts(figures: Json) -> tuple[int, int]:
    """Find the tokens drafted and accepted, however deep the server nests them."""
    if isinstance(figures, dict):
        for names in filter(None, (server.draft_fields for server in known_servers().values())):
            drafted, accepted = (as_count(figures.get(name)) for name in names)
            if drafted and accepted is not None:
                return drafted, accepted
        figures = list(figures.values())
    nested = map(_draft_counts, figures) if isinstance(figures, list) else ()
    return next((counts for counts in nested if counts[0]), (0, 0))
