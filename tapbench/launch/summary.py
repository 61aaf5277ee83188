"""What `launch` says once the agent has ended: what it cost, what went wrong, and where to read on."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tapbench.agents.interface import Agent, Connection
from tapbench.agents.registry import known_agents
from tapbench.config import Config
from tapbench.describe.faults import CauseWithFaults, causes_with_faults, past_in_one_line, progress_note
from tapbench.describe.findings import explanation, named, tally
from tapbench.diagnose.known_codes import muted
from tapbench.output.commands import pasteable
from tapbench.output.text import counted, duration, number, percent
from tapbench.profile.figures import Profile, profile_of
from tapbench.profile.reading import read_activity
from tapbench.profile.report import in_one_line
from tapbench.record import losses, segments
from tapbench.store.database import opened_even_if_full
from tapbench.store.selection import Selection
from tapbench.store.totals import Totals, totals

_MOST_FAULTS = 5
_MOST_SESSIONS = 3
_ROOMY_CONTEXT = 64_000
"""With less, an agent may send nothing: Hermes Agent refuses it, and Claude Code does if its prompt does not fit."""


@dataclass(frozen=True, slots=True)
class Recorded:
    totals: Totals
    causes: Sequence[CauseWithFaults]
    profile: Profile
    lost: int
    """The exchanges that could not be recorded meanwhile. Some may be another proxy's."""


def read_recorded(database: Path, config: Config, writer: str, since: str) -> Recorded:
    """Read what one launch recorded, and nothing of any other proxy on the same database."""
    own = Selection(writer=writer, since=since)
    with opened_even_if_full(database) as db:
        causes, profile = causes_with_faults(db, own, muted(config)), profile_of(read_activity(db, own))
        return Recorded(totals(db, own), causes, profile, losses.lost_since(db, segments.folder_of(database), since))


def summary_lines(recorded: Recorded, elapsed_ms: float) -> Iterator[str]:
    figures, causes = recorded.totals, [cause for cause in recorded.causes if not cause.is_past]
    failed = f" ({figures.failed:,} failed)" if figures.failed else ""
    time = f"{duration(figures.latency_ms)} at the server, {duration(elapsed_ms)} in all"
    yield f"tapbench: {counted(figures.generations, 'request')}{failed}; {_tokens(figures)}; {time}."
    for cause in causes[:_MOST_FAULTS]:
        yield f"  {named(cause)}: {tally(cause)}{progress_note(cause)}\n{textwrap.indent(explanation(cause), '    ')}"
    if len(causes) > _MOST_FAULTS:
        yield f"  And {counted(len(causes) - _MOST_FAULTS, 'more fault')}: {pasteable('findings')}"
    elif not recorded.causes:
        yield "  No findings."
    if past := [cause for cause in recorded.causes if cause.is_past]:
        yield f"  {past_in_one_line(past)}"
    if any(cause.is_open for cause in causes):
        yield f"Fixed it?  {pasteable('verify')}"
    if recorded.profile.session_ids:
        sessions = ",".join(map(str, recorded.profile.session_ids[-_MOST_SESSIONS:]))
        yield f"Time       {in_one_line(recorded.profile)} See {pasteable('profile', '--session', sessions)}"
    for session_id in figures.session_ids[-_MOST_SESSIONS:]:
        yield f"Read it    {pasteable('show', '--session', session_id)}"
    yield f"Browse it  {pasteable('ui')}"


def silence_lines(
    agent: Agent, program: str, connection: Connection, status: int, other_requests: int
) -> Iterator[str]:
    """Say that no request for a generation came, and why that may be."""
    others = f", only {counted(other_requests, 'other request')}, which `{pasteable('log')}` lists"
    others = others if other_requests else ""
    yield f"tapbench: no request for a model's reply came from {program}{others}."
    if status:
        yield f"  It ended with status {status}, perhaps before it needed the model."
        if agent.name in known_agents() and connection.context and connection.context < _ROOMY_CONTEXT:
            yield f"  It was told the server's context, {connection.context:,} tokens, and may have found it too small."
    elif not other_requests:
        yield f"  It may not have needed the model, or it used another address than {connection.url}."
    if agent.advice:
        yield f"  {agent.advice}"


def _tokens(figures: Totals) -> str:
    if figures.prompt_tokens is None:
        return "no token counts"
    cached = figures.cached_tokens and figures.prompt_tokens and figures.cached_tokens / figures.prompt_tokens
    share = f" ({percent(cached)} cached)" if cached else ""
    return f"{number(figures.prompt_tokens)} tokens in{share}, {number(figures.completion_tokens)} out"
