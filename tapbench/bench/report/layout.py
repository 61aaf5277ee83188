"""Lays out a bench report for people. Empty sections are left out."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tapbench.bench.report.figures import BenchFigures
from tapbench.bench.report.frameworks import Pairing
from tapbench.bench.report.summary import BenchReport, TrialRow
from tapbench.output.document import Block, Heading, Table
from tapbench.output.text import UNKNOWN, counted, dollars, duration, number, one_line, percent
from tapbench.runs.started.comparison import variant_blocks
from tapbench.runs.stats import Rate
from tapbench.runs.wording import first_rows, format_counted_rate
from tapbench.wire.jsontext import dumps

GRID = "Tasks"
"""The heading of the grid of tasks and contenders."""
_MOST_ROWS = 60
_LONGEST_REASON = 140
_NO_FRAMEWORK = "(none)"


def blocks(report: BenchReport) -> list[Block]:
    names = [contender.name for contender in report.contenders]
    tries, cap = counted(report.repeats, "try", "tries"), counted(report.max_turns, "turn")
    page: list[Block] = [
        Heading(f"Run {report.run_id}: {', '.join(report.batteries)}"),
        answer(report.contenders),
        _scores(report.contenders, report.repeats),
        f"{tries} at each task, with a cap of {cap}. A 95% interval counts each conversation once.",
        *report.notes,
        *variant_blocks(report.variants, "passed"),
        Heading("Time and tokens"),
        _costs(report.contenders),
        "Times are for a whole task, and leave out each contender's first task, which may include loading the model.",
    ]
    if len(report.batteries) > 1:
        rows = [(battery, *map(format_counted_rate, rates.values())) for battery, rates in report.batteries.items()]
        page += [Heading("Batteries"), Table(("battery", *names), rows)]
    if any(pairing.framework for pairing in report.matrix):
        page += [Heading("Frameworks and models"), _matrix(report.matrix)]
        page += [Heading("Each contender's first request"), _sent(report.matrix)]
    page += [*_section(GRID, _grid(report.trials, names)), *_section("Not passed", _reasons(report.trials))]
    if findings := [(s.name, code, str(count)) for s in report.contenders for code, count in s.findings.items()]:
        page += [Heading("Findings"), Table(("contender", "finding", "trials"), findings)]
    return page


def answer(contenders: Sequence[BenchFigures]) -> str:
    """Say how many trials each contender passed, the best first, and whether the intervals set the best apart."""
    rated = sorted(((c.name, c.pass_rate) for c in contenders if c.pass_rate), key=lambda each: -each[1].value)
    lines = [f"{name} passed {rate.successes:,.0f} of {counted(rate.trials, 'trial')}." for name, rate in rated]
    lines += [f"{c.name} has no trial that could be scored." for c in contenders if not c.pass_rate]
    if len(rated) > 1:
        (name, best), others = rated[0], [rate for _, rate in rated[1:]]
        is_apart = all(best.low > other.high for other in others)
        lines.append(f"{name} is clearly ahead." if is_apart else "None is clearly ahead: the intervals overlap.")
    return "\n".join(lines)


def _section(title: str, table: Table) -> list[Block]:
    return [Heading(title), *first_rows(table, _MOST_ROWS)] if table.rows else []


def _scores(contenders: Sequence[BenchFigures], repeats: int) -> Table:
    tries = sorted({k for k in (2, 3, 4, repeats) if 1 < k <= repeats})
    counts = ("mean calls", "duplicates", "cap hits", "unparsed", "timeouts", "errors")
    rows = [
        (
            s.name,
            format_counted_rate(s.pass_rate),
            *(percent(s.pass_hat_k.get(k)) for k in tries),
            UNKNOWN if s.mean_tools is None else f"{s.mean_tools:.1f}",
            *(number(n if n or s.pass_rate else None) for n in (s.duplicate_calls, s.cap_hits, s.parse_failures)),
            number(s.outcomes["timeout"]),
            number(s.outcomes["error"]),
        )
        for s in contenders
    ]
    return Table(("contender", "passed", *(f"pass^{k}" for k in tries), *counts), rows)


def _costs(contenders: Sequence[BenchFigures]) -> Table:
    def row(s: BenchFigures) -> tuple[str, ...]:
        time = s.latency_ms
        times = (time.median, time.p95, time.min, time.max) if time else (None,) * 4
        tokens = number(s.prompt_tokens), number(s.completion_tokens)
        return s.name, *map(duration, times), *tokens, dollars(s.cost_usd)

    columns = ("contender", "median", "p95", "fastest", "slowest", "tokens in", "tokens out", "cost")
    return Table(columns, list(map(row, contenders)))


def _matrix(pairings: Sequence[Pairing]) -> Table:
    """Tabulate pass rates by framework and model. Contenders that share both differ otherwise, so are not pooled."""
    models = list(dict.fromkeys(pairing.model for pairing in pairings))
    sharing = Counter((pairing.framework, pairing.model) for pairing in pairings)
    cells: dict[str, dict[str | None, Rate | None]] = defaultdict(dict)
    for p in pairings:
        apart = f" as {p.contender}" if sharing[p.framework, p.model] > 1 else ""
        cells[(p.framework or _NO_FRAMEWORK) + apart][p.model] = p.pass_rate
    rows = [
        (framework, *(format_counted_rate(rates.get(model)) for model in models)) for framework, rates in cells.items()
    ]
    return Table(("framework", *(model or "unnamed model" for model in models)), rows)


def _sent(pairings: Sequence[Pairing]) -> Table:
    rows = [
        (
            p.contender,
            f"#{p.exchange_id}",
            *map(number, (p.prompt_tokens, p.system_chars, p.tools_count, p.tools_chars)),
            " ".join(f"{name}={dumps(value)}" for name, value in p.sampling.items()) or "none sent",
        )
        for p in pairings
    ]
    return Table(("contender", "exchange", "prompt tokens", "system chars", "tools", "tool chars", "sampling"), rows)


def _grid(trials: Sequence[TrialRow], names: Sequence[str]) -> Table:
    cells: dict[str, dict[str, list[TrialRow]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        cells[trial.task][trial.contender].append(trial)
    return Table(("task", *names), [(task, *(_cell(row[name]) for name in names)) for task, row in cells.items()])


def _cell(trials: Sequence[TrialRow]) -> str:
    if len(trials) <= 1:
        return "".join(trial.outcome + " (cap)" * bool(trial.hit_cap) for trial in trials) or UNKNOWN
    scored = [trial.passed for trial in trials if trial.passed is not None]
    others = Counter("cap" if t.hit_cap else t.outcome for t in trials if t.hit_cap or t.passed is None)
    parts = [f"{sum(scored)}/{len(scored)}"] * bool(scored) + [f"{word} ×{count}" for word, count in others.items()]
    return ", ".join(parts)


def _reasons(trials: Sequence[TrialRow]) -> Table:
    """List why trials did not pass: the first one for each task, contender and outcome."""
    rows: dict[tuple[str, str, str], tuple[str, ...]] = {}
    for trial in trials:
        if trial.outcome not in ("passed", "unscored", "unfinished"):
            last = f"#{trial.exchanges[-1].id}" if trial.exchanges else UNKNOWN
            why = one_line(f"{trial.outcome}: {trial.reason}", _LONGEST_REASON)
            rows.setdefault((trial.task, trial.contender, trial.outcome), (trial.task, trial.contender, last, why))
    return Table(("task", "contender", "exchange", "why"), list(rows.values()))
