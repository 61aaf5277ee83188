"""Findings for people: under an exchange, and grouped by cause."""

import textwrap
from collections.abc import Collection

from tapbench.diagnose.cache_miss import CacheMiss
from tapbench.diagnose.observation import SEVERITIES, Finding, Severity
from tapbench.diagnose.stages import stage_of
from tapbench.output.commands import with_pasteable_commands
from tapbench.output.text import counted, duration, safe
from tapbench.store.findings import Cause


def title(finding: Finding | Cause) -> str:
    return f"{finding.severity}: {finding.code} ({stage_of(finding).name})"


def miss_title(miss: CacheMiss) -> str:
    took = "" if miss.lost_ms is None else f", {duration(miss.lost_ms)}"
    return f"Cache miss: {miss.cause}, {counted(miss.lost_tokens, 'token')} read again{took}"


def is_told_by(miss: CacheMiss, found: Collection[Finding]) -> bool:
    """Say whether one of the findings already has the miss's words."""
    return any(finding.evidence == miss.evidence for finding in found)


def explanation(finding: Finding | Cause | CacheMiss, exchange_id: int | None = None) -> str:
    """Return the evidence and the fix, unwrapped, so that a flag or a figure can be searched for and copied."""
    example = getattr(finding, "last_exchange_id", exchange_id)
    return with_pasteable_commands(f"{finding.evidence}\nFix: {finding.fix}", example)


def finding_lines(finding: Finding, exchange_id: int | None = None) -> str:
    """Format a finding, indented to stand under its exchange's line."""
    return safe(f"  {title(finding)}\n{textwrap.indent(explanation(finding, exchange_id), '    ')}")


def tally(cause: Cause) -> str:
    first, last = cause.first_exchange_id, cause.last_exchange_id
    return f"{counted(cause.count, 'time')}, " + (f"in #{last}" if first == last else f"from #{first} to #{last}")


def named(cause: Cause) -> str:
    return title(cause) + (f", {cause.cause}" if cause.cause else "")


def at_least(causes: Collection[Cause], severity: Severity) -> int:
    """Count the findings that are this severe, or worse."""
    return sum(cause.count for cause in causes if SEVERITIES.index(cause.severity) <= SEVERITIES.index(severity))
