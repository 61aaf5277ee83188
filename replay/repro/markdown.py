"""Writes a bug report as Markdown.

All recorded text goes into code, where a tracker makes no link, image, mention or HTML of it.
"""

import re
import shlex
from collections.abc import Iterator

from replay.ablate.report import PART_NOUNS
from replay.repro.facts import BugReport, Confirmation
from tapbench.output.text import counted, safe
from tapbench.record.redact import MASK
from tapbench.runs.stats import Rate


def as_markdown(report: BugReport) -> str:
    return "\n\n".join(_paragraphs(report))


def _paragraphs(report: BugReport) -> Iterator[str]:
    server = f" on {_span(report.server.server)}" if report.server.server else ""
    yield f"# {_span(report.code)}{server}"
    yield "## To reproduce"
    if report.confirmation:
        yield " ".join(_how_it_was_reduced(report.confirmation))
    else:
        yield "This is the whole request as it was recorded. It is not reduced and not confirmed, because:"
        yield _fenced(report.why_whole or "")
    yield _fenced(report.curl, "sh")
    yield from ("## Expected", report.expected, "## Got", _fenced(report.evidence))
    yield f"The reply (HTTP {report.status}):\n\n{_fenced(report.reply)}" if report.status else "No reply came."
    yield from ("## How often", "\n".join(f"- {line}" for line in _frequency(report)))
    yield from ("## Setup", "\n".join(f"- {name}: {_span(v) if v else 'not known'}" for name, v in _setup(report)))
    masks = f"Keys, e-mail addresses and home paths are replaced by {_span(MASK)}."
    yield f"Written by tapbench. {masks if report.scrubbed else 'Nothing is scrubbed.'}"


def _how_it_was_reduced(found: Confirmation) -> Iterator[str]:
    shares = [
        f"{found.kept[kind]} of {counted(count, noun)}"
        for kind, noun in PART_NOUNS.items()
        if (count := found.parts[kind])
    ]
    yield "This request was sent as it stands here, and gave the finding."
    if not found.exact:
        yield "Only its model's name was masked afterwards."
    yield f"It keeps {', '.join(shares)}." if shares else "The recorded one had nothing to take out."
    if shares and found.ending != "minimal":
        yield "The search ended early, so a smaller one may do."
    if not found.confirmed:
        yield "Fresh samples have not confirmed it."


def _frequency(report: BugReport) -> Iterator[str]:
    def count(rate: Rate) -> str:
        return f"{rate.successes:.0f} of {counted(rate.trials, 'reply', 'replies')}"

    if report.confirmation and report.confirmation.fresh:
        yield f"This request, on fresh samples: {count(report.confirmation.fresh)}"
    if report.confirmation and report.confirmation.whole:
        yield f"The whole request: {count(report.confirmation.whole)}"
    yield f"In the recorded traffic: {counted(report.times_recorded, 'time')}"


def _setup(report: BugReport) -> Iterator[tuple[str, object]]:
    server = report.server
    yield "Server", server.server
    if server.gateway:
        yield "Gateway", server.gateway
    yield "Build", server.build
    yield "Model", report.model
    if server.model_file not in (None, report.model):
        yield "Model file", server.model_file
    if server.renderer:
        yield "Renderer", server.renderer
    else:
        yield "Chat template (start of its SHA-256)", server.template_hash
    yield "Context", server.context
    yield "Flags", report.command and shlex.join(report.command)
    yield "Agent", report.client
    yield "Agent's version (User-Agent)", report.user_agent


def _backticks(text: str, at_least: int) -> str:
    """Return a run of backticks that is longer than any in the text, and so cannot be closed by it."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(text: str, language: str = "text") -> str:
    fence = _backticks(text, 3)
    return f"{fence}{language}\n{safe(text)}\n{fence}"


def _span(value: object) -> str:
    text = " ".join(safe(str(value)).splitlines())
    ticks, gap = _backticks(text, 1), " " * ("`" in text)
    return f"{ticks}{gap}{text}{gap}{ticks}"
