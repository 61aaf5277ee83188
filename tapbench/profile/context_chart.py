"""The size of each turn's prompt against the server's limit, as a figure of the timeline."""

from collections import defaultdict
from collections.abc import Sequence

from tapbench.output.text import counted, number, percent
from tapbench.store.timings import TimedRequest

_HEADROOM = 1.08


def context_chart(requests: Sequence[TimedRequest]) -> str:
    """Draw a line for each conversation but the side calls. The picture stretches, so its labels are HTML."""
    turns = [request for request in requests if request.kind != "side"]
    opening = '<figure class="tl-context"><figcaption>Context by turn</figcaption>'
    if not any(turn.prompt_tokens for turn in turns):
        return f'{opening}<p class="tl-note">The server reported no token counts.</p></figure>'
    limits = _limits(turns)
    peak, peak_at = max((turn.prompt_tokens or 0, at) for at, turn in enumerate(turns))
    highest = max(peak, *limits)

    def x(at: float) -> str:
        return f"{1000 * (at + 0.5) / len(turns):.1f}"

    def y(tokens: int) -> str:
        return f"{1000 - 1000 * tokens / highest / _HEADROOM:.0f}"

    points: dict[tuple[str, int | None], list[str]] = defaultdict(list)
    for at, turn in enumerate(turns):
        if turn.prompt_tokens:
            points[turn.kind, turn.conversation_id].append(f"{x(at)},{y(turn.prompt_tokens)}")
    compactions = [at for at, turn in enumerate(turns) if turn.compaction == "resumed"]
    shapes = [f'<path class="tl-compaction" d="M{x(at)},0V1000"/>' for at in compactions]
    if limits[0]:
        steps = (f"H{x(at - 0.5)}V{y(limit)}" for at, limit in enumerate(limits) if at and limit != limits[at - 1])
        shapes.append(f'<path class="tl-limit" d="M0,{y(limits[0])}{"".join(steps)}H1000"/>')
    shapes += (f'<path class="tl-{kind}" d="M{" ".join(line)}h0"/>' for (kind, _), line in points.items())
    limit = limits[peak_at]
    against = f", {percent(peak / limit)} of the limit of {number(limit)}" if limit else "; the limit is not known"
    words = f"The largest prompt has {number(peak)} tokens{against}. {counted(len(compactions), 'compaction')}."
    keys = {
        "main": "main conversation",
        "subagent": any(kind == "subagent" for kind, _ in points) and "sub-agents",
        "limit": limits[0] and "limit (dashed)",
        "compaction": compactions and "compaction (upright)",
    }
    legend = "".join(f'<span style="--key:var(--line-{key})">{label}</span>' for key, label in keys.items() if label)
    return (
        f'{opening}<p class="tl-note">{number(highest)} tokens</p>'
        f'<svg viewBox="0 0 1000 1000" preserveAspectRatio="none" role="img" aria-label="{words}">'
        f'{"".join(shapes)}</svg><div class="tl-axis"><span>turn 1</span><span>{number(len(turns))}</span></div>'
        f'<p class="tl-keys">{legend}</p><p class="tl-note">{words}</p></figure>'
    )


def _limits(turns: Sequence[TimedRequest]) -> list[int]:
    """Return the main conversation's limit at each turn, or zeros. A turn that was not probed takes its neighbour's."""
    probed = [turn.context if turn.kind == "main" else None for turn in turns]
    limits = [next(filter(None, probed), 0)]
    for context in probed:
        limits.append(context or limits[-1])
    return limits[1:]
