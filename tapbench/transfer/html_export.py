"""Writes sessions as one page that loads nothing and has no script. Recorded text in it is escaped."""

import dataclasses
from collections.abc import Iterator
from importlib import resources
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from tapbench.describe.call_arguments import arguments_html
from tapbench.describe.findings import title
from tapbench.describe.session import SessionTranscript, session_transcript
from tapbench.diagnose.observation import SEVERITIES, Finding
from tapbench.output.markdown import markdown_html
from tapbench.output.text import counted, duration, number, one_line, safe
from tapbench.profile import report
from tapbench.profile.figures import Profile, profile_of
from tapbench.profile.reading import read_activity
from tapbench.profile.timeline import timeline_html
from tapbench.store import bodies, choosing, exchanges, sessions, transfer
from tapbench.store.database import Db
from tapbench.store.selection import Selection
from tapbench.transfer import scrub
from tapbench.transfer.omissions import Omissions


def html_pieces(db: Db, selection: Selection, omissions: Omissions, *, scrubbed: bool) -> Iterator[tuple[str, str]]:
    """Yield the page, with each piece what it counts as. A session is written whole if any of it is selected."""
    choosing.choose(db, selection)
    found = {exchanges.get(db, ids[0]).session_id for ids in transfer.chosen_by_conversation(db)}
    listed = [sessions.get(db, each) for each in sorted(filter(None, found))]
    page = _macros()
    index = [dataclasses.replace(each, title=None) if scrubbed else each for each in listed]
    yield "header", page.start(index, scrub.NOTICE if scrubbed else None)
    for session in listed:
        transcript = session_transcript(db, session.id, (), whole=True)
        transcript = _scrubbed(transcript) if scrubbed else transcript
        turns = [turn for part in transcript.conversations for turn in part.turns]
        omissions.damaged.update(turn.exchange_id for turn in turns if _is_damaged(db, turn.exchange_id))
        activity = read_activity(db, Selection(sessions=(session.id,)))
        titles = {part.id: part.title for part in transcript.conversations}
        timeline = timeline_html(activity, titles, "#exchange-{}".format)
        timeline = timeline.replace('after-timeline"', f'after-timeline-{session.id}"')  # an id must be unique
        summary = _time_summary(profile_of(activity)) if activity.requests else []
        summary = scrub.value(summary) if scrubbed else summary
        yield "session", page.session(transcript, summary, _by_cause(transcript), Markup(timeline), omissions.damaged)
    yield "end", "</main></body></html>\n"


def _macros() -> Any:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: safe(value) if type(value) is str else value,
    )
    environment.filters |= {each.__name__: each for each in (counted, duration, number, one_line)}
    environment.filters |= {"markdown": markdown_html, "arguments": arguments_html, "finding_title": title}
    folder = resources.files(__package__)
    style = Markup(folder.joinpath("html_export.css").read_text(encoding="utf-8"))
    template = environment.from_string(folder.joinpath("html_export.html").read_text(encoding="utf-8"))
    return template.make_module({"style": style})


def _time_summary(profile: Profile) -> list[str]:
    """Say where the time went, and then what would save the most."""
    savings = (f"Save {report.saved(each)}. {each.problem} Fix: {each.fix}" for each in profile.savings)
    return [report.answer(profile), *savings]


def _scrubbed(transcript: SessionTranscript) -> SessionTranscript:
    """Mask a transcript. A stored title may end inside a secret, so each is taken from the masked text instead."""
    untitled = [dataclasses.replace(part, title=None) for part in transcript.conversations]
    plain = msgspec.to_builtins(dataclasses.replace(transcript, title=None, conversations=untitled))
    masked = msgspec.convert(scrub.value(plain), SessionTranscript)
    parts = []
    for part, stored in zip(masked.conversations, transcript.conversations, strict=True):
        start = (stored.title or "")[:10]
        texts = (" ".join(m.text.split()) for turn in part.turns[:1] for m in turn.messages if m.role == "user")
        found = next((text[text.index(start) :] for text in texts if start and start in text), None)
        parts.append(dataclasses.replace(part, title=found and one_line(found)))
    main_title = next((part.title for part in parts if part.kind == "main"), None)
    return dataclasses.replace(masked, title=main_title, conversations=parts)


def _by_cause(transcript: SessionTranscript) -> list[list[tuple[int, Finding]]]:
    """Group the findings that repeat one fault, each with its exchange. The most severe group is first."""
    groups: dict[tuple[str, str], list[tuple[int, Finding]]] = {}
    for turn in (turn for part in transcript.conversations for turn in part.turns):
        for finding in turn.findings:
            groups.setdefault((finding.code, finding.cause), []).append((turn.exchange_id, finding))
    return sorted(groups.values(), key=lambda group: SEVERITIES.index(group[0][1].severity))


def _is_damaged(db: Db, exchange_id: int) -> bool:
    try:
        bodies.load_sent(db, exchange_id)
        bodies.load_received(db, exchange_id)
    except bodies.DamagedBody:
        return True
    return False
