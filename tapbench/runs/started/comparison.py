"""Sets the variants of a run side by side, and says which of them no other beats."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tapbench.output.document import Block, Heading, Table
from tapbench.output.text import UNKNOWN, duration, size
from tapbench.runs.stats import Rate, Spread
from tapbench.runs.wording import format_counted_rate
from tapbench.store import runs
from tapbench.store.database import Db

_WIDE = 0.2
_CLEARLY_LESS = 0.9
"""A time or a size counts as better only below this share of the other's, since both move from run to run."""


@dataclass(frozen=True, slots=True)
class VariantFigures:
    name: str
    quality: Rate | None
    latency_ms: float | None
    """The median."""
    load_ms: float | None
    peak_memory_bytes: int | None
    failure: str | None
    compared: bool
    """It has all its trials, a quality and a latency."""
    beaten_by: tuple[str, ...] = ()


def compare(
    db: Db, run_id: int, results: Mapping[str, tuple[Rate | None, Spread | None]]
) -> tuple[VariantFigures, ...]:
    """Compare the started or varied contenders, from each one's quality and latency."""
    starts, found = runs.server_starts(db, run_id), []
    for contender in runs.contenders(db, run_id):
        if contender.target.start or contender.target.variant:
            name, start, (quality, latency) = contender.name, starts[contender.name], results[contender.name]
            finished, total = runs.progress(db, run_id, name)
            compared = bool(finished == total and quality and latency and not start.server_failure)
            figures = (start.load_ms, start.peak_memory_bytes, start.server_failure)
            found.append(VariantFigures(name, quality, latency.median if latency else None, *figures, compared))
    return tuple(replace(each, beaten_by=tuple(other.name for other in found if beats(other, each))) for each in found)


def beats(one: VariantFigures, other: VariantFigures) -> bool:
    """Check that `one` is clearly better in quality, latency or memory, and worse in none of them."""
    if not (one.compared and other.compared and one.quality and other.quality):
        return False
    costs = [(one.latency_ms, other.latency_ms), (one.peak_memory_bytes, other.peak_memory_bytes)]
    known = [(mine, theirs) for mine, theirs in costs if mine is not None and theirs is not None]
    worse = one.quality.value < other.quality.value or any(theirs < mine * _CLEARLY_LESS for mine, theirs in known)
    better = one.quality.low > other.quality.high or any(mine < theirs * _CLEARLY_LESS for mine, theirs in known)
    return better and not worse


def variant_blocks(variants: Sequence[VariantFigures], quality: str) -> Iterator[Block]:
    """Lay out the comparison. `quality` is the heading of that column."""
    if not variants:
        return
    rows = [
        (
            each.name,
            format_counted_rate(each.quality),
            duration(each.latency_ms),
            duration(each.load_ms),
            size(each.peak_memory_bytes) if each.peak_memory_bytes else UNKNOWN,
            ", ".join(each.beaten_by) or ("none" if each.compared else UNKNOWN),
        )
        for each in variants
    ]
    yield Heading("Variants")
    yield Table(("variant", quality, "median latency", "load time", "peak memory", "beaten by"), rows)
    lines = [f"{each.name}: {each.failure}" for each in variants if each.failure]
    if sum(each.compared for each in variants) > 1:
        best = [each.name for each in variants if each.compared and not each.beaten_by]
        lines += [
            f"No other variant beats {', '.join(best)}." if best else "Each variant is beaten by another.",
            "A variant beats another if its interval lies above the other's, or it takes over 10% less time or memory, "
            "and it is worse in none of the three.",
        ]
        widest = max(each.quality.high - each.quality.low for each in variants if each.compared and each.quality)
        if widest > _WIDE:
            lines.append(
                f"An interval is {widest * 100:.0f} points wide, so a loss of quality may not show. Add tasks."
            )
    if any(each.peak_memory_bytes for each in variants):
        lines.append("Memory is the server's resident memory, without the GPU's.")
    if lines:
        yield "\n".join(lines)
