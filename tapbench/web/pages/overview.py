"""/-/overview: what is wrong now, the clients side by side, charts over time, and the latest exchanges."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from datasette import Response

from tapbench.output.text import duration, number
from tapbench.runs import state
from tapbench.runs.stats import spread
from tapbench.store import exchanges, findings, overview
from tapbench.store.overview import Figures
from tapbench.web.charts import Chart, Values, chart
from tapbench.web.pages.connection_help import connection_help
from tapbench.web.pages.exercised import coverage
from tapbench.web.pages.fault_list import fault_list
from tapbench.web.visit import Visit

_LATEST_EXCHANGES = 20
_MAX_CLIENTS = 20
_CHARTED_CLIENTS = 5
_MAX_STEPS = 40
_STEPS = (
    (1, "second"), (10, "10 seconds"), (60, "minute"), (300, "5 minutes"), (900, "15 minutes"), (3600, "hour"),
    (21_600, "6 hours"), (86_400, "day"), (604_800, "week"), (31_557_600, "year"),
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class ClientSummary:
    """Sizes and times are medians."""

    name: str
    requests: int
    system_chars: float | None
    tools: float | None
    prompt_tokens: float | None
    calls: int
    cached: float | None
    ttft_ms: float | None
    latency_ms: float | None
    with_finding: int


def page(visit: Visit) -> Response:
    db, muted = visit.db, visit.site.config.mute
    first, count = overview.window(db)
    figures, faulty_ids = overview.figures(db, first), overview.ids_with_findings(db, first, muted)
    by_client: dict[str, list[Figures]] = defaultdict(list)
    for row in figures:
        by_client[row.client].append(row)
    agents = {name: own for name, rows in by_client.items() if (own := [row for row in rows if row.proxied])}
    busiest = sorted(by_client, key=lambda name: (name not in agents, -len(by_client[name])))
    latest = [exchanges.get(db, exchange_id) for exchange_id in overview.latest_ids(db, _LATEST_EXCHANGES)]
    oldest, dated = exchanges.get(db, first) if count else None, [row for row in figures if not row.undated]
    return visit.page(
        "overview.html",
        help=connection_help(db, first, visit.site.proxy_url),
        coverage=coverage(db, agents),
        count=count,
        since=min((row.started_at for row in (*dated, oldest) if row and not row.undated), default=None),
        unrecorded=overview.unrecorded(db, oldest.started_at if oldest else ""),
        faults=fault_list(db, muted),
        clients=[_client(name, by_client[name], faulty_ids) for name in busiest[:_MAX_CLIENTS]],
        clients_count=len(busiest),
        charts=_charts(dated, busiest[:_CHARTED_CLIENTS], faulty_ids) if dated else [],
        latest=latest,
        findings={exchange.id: findings.of_exchange(db, exchange.id, muted) for exchange in latest},
        runs=state.latest(db, 8),
    )


def _median(values: Iterable[float | None]) -> float | None:
    found = spread(values)
    return found.median if found else None


def _client(name: str, rows: Sequence[Figures], faulty_ids: Collection[int]) -> ClientSummary:
    cache = [(r.cached_tokens, r.prompt_tokens) for r in rows if r.cached_tokens is not None and r.prompt_tokens]
    return ClientSummary(
        name,
        len(rows),
        _median(row.system_chars for row in rows),
        _median(row.tools_count for row in rows),
        _median(row.prompt_tokens for row in rows),
        sum(row.tool_calls_count or 0 for row in rows),
        sum(cached for cached, _ in cache) / sum(sent for _, sent in cache) if cache else None,
        _median(row.ttft_ms for row in rows),
        _median(row.latency_ms for row in rows),
        sum(row.id in faulty_ids for row in rows),
    )


def _charts(figures: Sequence[Figures], clients: Sequence[str], faulty_ids: Collection[int]) -> list[Chart | None]:
    seconds = [datetime.fromisoformat(row.started_at).timestamp() for row in figures]
    span = max(seconds) - min(seconds)
    width, unit = next((step for step in _STEPS if span / step[0] < _MAX_STEPS), _STEPS[-1])
    zone = datetime.now().astimezone().utcoffset()
    start = min(seconds) - (min(seconds) + (zone.total_seconds() if zone else 0)) % width
    buckets: list[list[Figures]] = [[] for _ in range(int((max(seconds) - start) // width) + 1)]
    for at, row in zip(seconds, figures, strict=True):
        buckets[int((at - start) // width)].append(row)
    form = "%H:%M:%S" if width < 60 else "%b %d %H:%M" if width < 86_400 else "%Y-%m-%d"
    steps = [datetime.fromtimestamp(start + at * width).astimezone().strftime(form) for at in range(len(buckets))]

    def medians(figure: Callable[[Figures], float | None]) -> dict[str, Values]:
        return {name: [_median(figure(r) for r in rows if r.client == name) for rows in buckets] for name in clients}

    counts = {
        "all": [len(rows) or None for rows in buckets],
        "with a finding": [sum(row.id in faulty_ids for row in rows) or None for rows in buckets],
    }
    return [
        chart(f"Requests per {unit}", steps, counts, number),
        chart("Median prompt tokens", steps, medians(lambda row: row.prompt_tokens), number),
        chart("Median latency", steps, medians(lambda row: row.latency_ms), duration),
    ]
