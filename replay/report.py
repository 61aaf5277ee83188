"""Lays out a replay's report, and checks it against `--min-agreement`. `build` gives the figures."""

from collections.abc import Iterator, Sequence

from replay.figures import Speed
from replay.summary import ReplayFigures, ReplayReport, build
from replay.verdicts import VERDICTS
from tapbench.output.commands import pasteable
from tapbench.output.document import Block, Heading, Table
from tapbench.output.text import UNKNOWN, counted, dollars, duration, number, one_line
from tapbench.runs.started.comparison import variant_blocks
from tapbench.runs.wording import first_rows, format_counted_rate

__all__ = ["CAN_SWITCH", "ReplayReport", "blocks", "build", "shortfalls"]

CAN_SWITCH = "Can I switch?"
_ANSWERS = {"yes": "Yes", "no": "No", "unknown": "Not known yet"}
_LISTED = 20
_ORIGINAL = "(original)"


def blocks(report: ReplayReport) -> list[Block]:
    sections = (_left_out, _agreement, _variants, _baseline, _verdicts, _journeys, _disagreements, _findings, _speed)
    details = (block for section in sections for block in section(report))
    return [*_can_switch(report), Heading(_title(report)), *details]


def _can_switch(report: ReplayReport) -> Iterator[Block]:
    answers = [(c.name, c.can_switch) for c in report.contenders if c.can_switch]
    if answers:
        yield Heading(CAN_SWITCH)
        yield "\n".join(f"To {name}: {_ANSWERS[found.answer]}. {found.why}" for name, found in answers)


def shortfalls(report: ReplayReport, minimum: float, names: Sequence[str] = ()) -> list[str]:
    """Say why each contender (by default, all but the baseline) fails `--min-agreement`. No data is a failure."""
    gated = [c for c in report.contenders if not c.baseline and (not names or c.name in names)]
    problems = [] if gated else ["--min-agreement has no contender to judge: the run holds only the baseline."]
    for contender in gated:
        name, found = contender.name, contender.agreement
        if contender.missing:
            problems.append(f"{name} cannot pass --min-agreement with {counted(contender.missing, 'trial')} missing.")
        elif found is None:
            problems.append(f"{name} cannot pass --min-agreement: none of its trials could be compared.")
        elif not found.value >= minimum:
            share = f"{found.successes:.0f} of {found.trials} ({found.value:.1%})"
            problems.append(f"{name} agrees in {share}, which is below --min-agreement {minimum:g}.")
    return problems


def _title(report: ReplayReport) -> str:
    what = counted(report.conversations, "conversation")
    what = f"{what} followed" if report.follow else f"{counted(report.tasks, 'request')} from {what}"
    return f"Replay, run {report.run_id}: {what}" + (f", {report.repeats} times each" if report.repeats > 1 else "")


def _left_out(report: ReplayReport) -> Iterator[Block]:
    if report.left_out:
        yield f"Left out: {counted(report.left_out, 'request')} that a web page sent and the server did not accept."


def _agreement(report: ReplayReport) -> Iterator[Block]:
    def row(c: ReplayFigures) -> list[str]:
        second = c.reached_end if report.follow else c.call_agreement
        return [
            c.name,
            _models(c.served_models),
            format_counted_rate(c.agreement),
            format_counted_rate(second),
            format_counted_rate(c.valid_calls),
        ]

    original = [
        _ORIGINAL,
        _models(report.original.served_models),
        UNKNOWN,
        UNKNOWN,
        format_counted_rate(report.original.valid_calls),
    ]
    second = "reached the end" if report.follow else "agreement where either side made a call"
    yield Table(["contender", "model", "agreement", second, "valid calls"], [*map(row, report.contenders), original])
    notes = [
        "Agreement is the same calls, or no call on either side; text is not judged. The original is a reference, not "
        "the truth.\nIn brackets are 95% intervals, which count conversations, not turns."
    ]
    for contender in report.contenders:
        notes += _caveats(report, contender)
    yield "\n".join(notes)


def _variants(report: ReplayReport) -> Iterator[Block]:
    return variant_blocks(report.variants, "agreement")


def _models(names: Sequence[str]) -> str:
    return one_line(", ".join(names), 40) or UNKNOWN


def _caveats(report: ReplayReport, contender: ReplayFigures) -> Iterator[str]:
    name = contender.name
    if contender.edits:
        edits = (f"--{flag.replace('_', '-')} {_edit(value)}" for flag, value in contender.edits.items())
        yield f"{name} was sent edited requests: {' '.join(edits)}"
    for reason, count in list(contender.skipped.items())[:_LISTED]:
        yield f"{name} skipped {counted(count, 'trial')}: {one_line(reason, 200)}"
    if contender.tools_left_out:
        tools = one_line(", ".join(contender.tools_left_out), 200)
        yield f"{name} was not offered {tools}, which only the original provider can run."
    if uncounted := contender.failures - contender.verdicts["error"]:
        yield f"{name} failed {counted(uncounted, 'time')} where the original failed too (verdict: no-reference)."
    if contender.missing:
        again = pasteable("replay", "--resume", report.run_id)
        yield f"{name} is missing {counted(contender.missing, 'trial')}: {again}"


def _edit(value: str | Sequence[str]) -> str:
    return f"({counted(len(value), 'character')})" if isinstance(value, str) else one_line(", ".join(value))


def _baseline(report: ReplayReport) -> Iterator[Block]:
    rows = []
    for contender in report.contenders:
        if found := contender.against_baseline:
            gap, low, high = (
                UNKNOWN if x is None else f"{x * 100:+.0f}" for x in (found.difference, found.low, found.high)
            )
            points = UNKNOWN if found.difference is None else f"{gap} points ({low} to {high})"
            rows.append([contender.name, found.verdict, points, number(found.clusters)])
    if rows:
        yield Heading("Against the original model's agreement with itself")
        yield Table(["contender", "result", "mean difference per conversation", "conversations"], rows)
    elif not any(contender.baseline for contender in report.contenders) and report.disagreements:
        measure = pasteable("replay", "--add-to", report.run_id, "--baseline")
        yield f"A model disagrees with itself too. To measure it: {measure}"


def _verdicts(report: ReplayReport) -> Iterator[Block]:
    contenders = report.contenders
    rows = [
        [v, *(number(c.verdicts[v]) for c in contenders)] for v in VERDICTS if any(c.verdicts[v] for c in contenders)
    ]
    if rows:
        yield Table(["verdict", *(contender.name for contender in contenders)], rows)


def _journeys(report: ReplayReport) -> Iterator[Block]:
    if not report.journeys:
        return
    listed = sorted(report.journeys, key=lambda journey: (journey.ending == "finished", not journey.reason))
    rows = [
        [
            j.task.removeprefix("conversation-"),
            j.contender,
            j.ending,
            f"{j.turns} of {j.recorded_turns}",
            f"{j.calls} (was {j.recorded_calls})",
            one_line(j.reason or "", 160),
        ]
        for j in listed
    ]
    yield Heading("How far each contender got")
    columns = ["conversation", "contender", "ending", "user turns", "calls", "where it differs"]
    yield from first_rows(Table(columns, rows), _LISTED)


def _disagreements(report: ReplayReport) -> Iterator[Block]:
    if report.follow or not report.disagreements:
        return
    rows = [
        [
            f"#{d.source_exchange_id}" if d.source_exchange_id else UNKNOWN,
            d.contender,
            d.verdict or "",
            one_line(d.reason or "", 160),
        ]
        for d in report.disagreements
    ]
    yield Heading("Differences")
    yield from first_rows(Table(["exchange", "contender", "verdict", "original → replay"], rows), _LISTED)


def _findings(report: ReplayReport) -> Iterator[Block]:
    rows = [
        [contender.name, change.code, number(change.gone), number(change.kept), number(change.new)]
        for contender in report.contenders
        for change in contender.finding_changes
    ]
    if rows:
        yield Heading("Findings")
        yield Table(["contender", "finding", "went away", "stayed", "new"], rows)


def _speed(report: ReplayReport) -> Iterator[Block]:
    def cells(speed: Speed) -> list[str]:
        first, tokens, latency = speed.ttft_ms, speed.tokens_per_second, speed.latency_ms
        return [
            duration(first.median if first else None),
            number(tokens.median if tokens else None),
            duration(latency.median if latency else None),
            duration(latency.p95 if latency else None),
        ]

    rows = [[c.name, *cells(c.speed), dollars(c.cost_usd)] for c in report.contenders]
    yield Heading("Speed and cost")
    columns = ["contender", "first token", "tokens/s", "latency", "latency p95", "cost"]
    yield Table(columns, [*rows, [_ORIGINAL, *cells(report.original.speed), UNKNOWN]])
    yield "These are medians of answered requests. Each contender's first request is left out, as warm-up."
