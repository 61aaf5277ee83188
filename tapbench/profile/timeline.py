"""A session's timeline as HTML that carries its own style, needs no script and loads nothing.

It wraps like text: each row holds a few dozen requests, with a lane for each conversation that has one there.
"""

import bisect
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from importlib import resources

from tapbench.diagnose.cache_miss import CacheMiss
from tapbench.output.text import duration, number, one_line, safe
from tapbench.profile.context_chart import context_chart
from tapbench.profile.figures import Activity
from tapbench.profile.parts import LABELS, Stretch, stretches_of
from tapbench.profile.wall import gaps_between
from tapbench.store.timings import TimedRequest

_REQUESTS_PER_ROW = 50
_MOST_SIDE_LANES = 4
_LONGEST_PAUSE = 3
"""In typical requests. A longer pause is drawn at this length, so that it leaves room for the requests."""
_KINDS = {"main": "Main", "subagent": "Sub-agent", "side": "Side call"}


def timeline_html(activity: Activity, titles: Mapping[int, str | None], link: Callable[[int], str]) -> str:
    """Draw the requests and the context's growth. `titles` is by conversation; `link` gives an exchange's address."""
    requests = activity.requests
    if not requests:
        return ""
    stretches = {request.id: stretches_of(request, activity.misses.get(request.id)) for request in requests}
    gaps = {gap.request_id: gap for gap in gaps_between(requests)}
    size = math.ceil(len(requests) / math.ceil(len(requests) / _REQUESTS_PER_ROW))
    rows, unseen_titles = [], dict(titles)
    for at in range(0, len(requests), size):
        shown = requests[at : at + size]
        pauses = [gaps[request.id] for request in shown if request.id in gaps]
        scale = _Scale(shown, pauses)
        bars = {r.id: _bar(r, stretches[r.id], activity.misses.get(r.id), scale, link(r.id)) for r in shown}
        lanes = _lanes(shown, bars, unseen_titles)
        rows.append(f'<div class="tl-row">{lanes}{_axis(pauses, scale, requests[0])}</div>')
    used = {stretch.part for stretch in itertools.chain(gaps.values(), *stretches.values())}
    keys = "".join(f'<span style="--key:var(--{part})">{LABELS[part]}</span>' for part in LABELS if part in used)
    style = resources.files(__package__).joinpath("timeline.css").read_text(encoding="utf-8")
    return (
        f'<style>{style}</style><div class="tl"><figure class="tl-requests"><figcaption>Requests</figcaption>'
        f'<p class="tl-keys">{keys}</p><p class="tl-note"><b class="tl-miss">▼</b> cache miss &nbsp; ◆ compaction '
        '&nbsp; <b class="tl-miss">✕</b> failed &nbsp; A dashed pause is drawn shorter than it was.</p>'
        f'<a class="tl-skip" href="#after-timeline">Skip the requests</a>{"".join(rows)}</figure>'
        f'{context_chart(requests)}</div><span id="after-timeline" tabindex="-1"></span>'
    )


class _Scale:
    """Maps a row's moments to percentages of its width."""

    def __init__(self, requests: Sequence[TimedRequest], pauses: Sequence[Stretch]) -> None:
        self.start_ms = min([requests[0].start_ms, *(pause.start_ms for pause in pauses)])
        self.end_ms = max(request.end_ms for request in requests)
        self.longest_pause_ms = max(1000, _LONGEST_PAUSE * statistics.median(r.latency_ms for r in requests))
        self._long = [pause for pause in pauses if pause.ms > self.longest_pause_ms]
        self._cut = [0, *itertools.accumulate(pause.ms - self.longest_pause_ms for pause in self._long)]
        self._width = self._drawn(self.end_ms) or 1

    def _drawn(self, moment: float) -> float:
        return moment - self.start_ms - self._cut[bisect.bisect(self._long, moment, key=lambda pause: pause.end_ms)]

    def place(self, start_ms: float, end_ms: float) -> str:
        left, right = (100 * self._drawn(moment) / self._width for moment in (start_ms, end_ms))
        return f"left:{left:.2f}%;width:{right - left:.2f}%"


def _lanes(requests: Sequence[TimedRequest], bars: Mapping[int, str], unseen_titles: dict[int, str | None]) -> str:
    """Draw a row's lanes. A title is shown once, and then taken out of `unseen_titles`."""
    sides = {request.conversation_id for request in requests if request.kind == "side"}
    lanes: dict[tuple[int, int], list[TimedRequest]] = defaultdict(list)
    for request in requests:
        shares_a_lane = request.kind == "side" and len(sides) > _MOST_SIDE_LANES
        lanes[list(_KINDS).index(request.kind), 0 if shares_a_lane else request.conversation_id or 0].append(request)
    drawn = []
    for (_, conversation_id), members in sorted(lanes.items()):
        title = one_line(unseen_titles.pop(conversation_id, None) or "", 100)
        name = f"{_KINDS[members[0].kind]} {conversation_id}" if conversation_id else f"{len(sides)} side calls"
        drawn.append(
            f'<div class="tl-lane" role="group" aria-label="{name}"><p><b>{name}</b> {escape(safe(title))}</p>'
            f"<div>{''.join(bars[member.id] for member in members)}</div></div>"
        )
    return "".join(drawn)


def _bar(request: TimedRequest, parts: Sequence[Stretch], miss: CacheMiss | None, scale: _Scale, address: str) -> str:
    words = [f"#{request.id}: {duration(request.latency_ms)}"]
    words += (f"{LABELS[p.part]} {'~' if p.estimated else ''}{duration(p.ms)}" for p in parts if p.ms >= 0.5)
    marks = ""
    if miss:
        words.append(f"cache miss ({miss.cause}), {number(miss.lost_tokens)} tokens")
        marks += '<b class="tl-miss">▼</b>'
    if request.compaction == "resumed":
        words.append("first after a compaction")
        marks += "◆"
    if request.failed:
        words.append("failed")
        marks += '<b class="tl-miss">✕</b>'
    label = escape("; ".join(words))
    style = f"{scale.place(request.start_ms, request.end_ms)};background:{_colours(request, parts)}"
    marked = f'<span aria-hidden="true">{marks}</span>' if marks else ""
    return f'<a href="{escape(address)}" title="{label}" style="{style}">{marked}</a>'


def _colours(request: TimedRequest, parts: Iterable[Stretch]) -> str:
    stops = [f"var(--{p.part}) 0 {100 * (p.end_ms - request.start_ms) / request.latency_ms:.0f}%" for p in parts]
    return f"linear-gradient(90deg,{','.join(stops)})" if stops else "var(--unsplit)"


def _axis(pauses: Iterable[Stretch], scale: _Scale, first: TimedRequest) -> str:
    drawn = "".join(
        f'<i title="{LABELS[pause.part]} {duration(pause.ms)}" style="{scale.place(pause.start_ms, pause.end_ms)};'
        f'border-top:4px {"dashed" if pause.ms > scale.longest_pause_ms else "solid"} var(--{pause.part})"></i>'
        for pause in pauses
    )
    start, end = (_clock(moment - first.start_ms) for moment in (scale.start_ms, scale.end_ms))
    return f'<div class="tl-axis">{drawn}<span>{start}</span><span>{end}</span></div>'


def _clock(ms: float) -> str:
    minutes, seconds = divmod(round(ms / 1000), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
