"""A session as a transcript for the terminal: each message once, with sub-agents and side calls where they began."""

import dataclasses
import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from tapbench.agents.interface import Agent
from tapbench.agents.registry import recognise
from tapbench.describe.exchange import message_text
from tapbench.describe.findings import finding_lines
from tapbench.describe.line import local_time, state
from tapbench.describe.turns import ShownTurn, turns_of
from tapbench.diagnose.observation import Compaction, ConversationKind, Finding
from tapbench.output.document import Block, Heading
from tapbench.output.text import counted, duration, number
from tapbench.store import bodies, exchanges, findings, prompts, sessions, transcript
from tapbench.store.database import Db
from tapbench.wire.model import Message, Request

_KIND_WORDS = {"main": "Conversation", "subagent": "Sub-agent, conversation", "side": "Side call, conversation"}
_STEP_WORDS = {"summary": "compaction", "resumed": "goes on from the summary", None: ""}


@dataclass(frozen=True, slots=True)
class TranscriptTurn:
    exchange_id: int
    started_at: str
    undated: bool
    compaction: Compaction | None
    problem: str | None
    prompt_tokens: int | None
    completion_tokens: int | None
    latency_ms: float | None
    messages: list[Message]
    """What the request added to the history."""
    reply: Message | None
    findings: list[Finding]


@dataclass(frozen=True, slots=True)
class TranscriptPart:
    """One conversation of a session."""

    id: int
    kind: ConversationKind
    parent_id: int | None
    title: str | None
    turns: list[TranscriptTurn]


@dataclass(frozen=True, slots=True)
class SessionTranscript:
    id: int
    client: str
    started_at: str
    undated: bool
    title: str | None
    conversations: list[TranscriptPart]


def session_transcript(db: Db, session_id: int, mute: Collection[str], *, whole: bool) -> SessionTranscript:
    """Load a session's turns. Unless `whole`, system text and what the agent adds to a user's message are left out."""
    session = sessions.get(db, session_id)
    parts = [
        TranscriptPart(each.id, each.kind, each.parent_id, each.title, _turns(db, each.id, mute, whole=whole))
        for each in session.conversations
    ]
    return SessionTranscript(
        session.id, session.client, session.started_at, bool(session.undated), session.title, parts
    )


def session_page(session: SessionTranscript, *, full: bool) -> list[Block]:
    parts = session.conversations
    counts = counted(sum(len(part.turns) for part in parts), "exchange"), counted(len(parts), "conversation")
    blocks: list[Block] = [
        Heading(f"Session {session.id}: {session.title or '(no title)'}"),
        f"{session.client}, {local_time(session.started_at, session.undated)}, {' in '.join(counts)}",
    ]
    children: dict[int | None, list[TranscriptPart]] = {}
    ids = {part.id for part in parts}
    for part in parts:
        children.setdefault(part.parent_id if part.parent_id in ids else None, []).append(part)
    for part in children.get(None, ()):
        blocks += _part_texts(part, children, full)
    return blocks


def agent_of(db: Db, exchange: exchanges.Exchange, messages: Sequence[Message]) -> Agent:
    """Recognise the agent that sent an exchange with these messages. If its request is damaged, go by them alone."""
    try:
        headers = {pair[0]: pair[1] for pair in bodies.load_sent(db, exchange.id).headers}
    except bodies.DamagedBody:
        headers = {}
    return recognise(exchange.client, headers, Request(exchange.dialect or "", messages=tuple(messages)))


def _turns(db: Db, conversation_id: int, mute: Collection[str], *, whole: bool) -> list[TranscriptTurn]:
    stored = [exchanges.get(db, each) for each in transcript.conversation(db, conversation_id).exchange_ids]
    # A request for a summary only repeats the history, often as one long message.
    requests = [(each, [] if each.compaction == "summary" else transcript.message_ids(db, each.id)) for each in stored]
    messages = prompts.messages_by_id(db, {message_id for _, listed in requests for message_id in listed})
    agent = agent_of(db, stored[0], [messages[each] for each in requests[0][1]])

    def added(turn: ShownTurn) -> list[Message]:
        new = [shown.message for shown in turn.added]
        if whole:
            return turn.system + [each.after for each in turn.rewritten if each.texts and each.after not in new] + new
        typed = (dataclasses.replace(m, text=agent.typed_text(m.text)) if m.role == "user" else m for m in new)
        return [message for message in typed if message.role != "user" or message.text or message.attachments]

    return [
        TranscriptTurn(
            exchange.id,
            exchange.started_at,
            exchange.undated,
            exchange.compaction,
            state(exchange) or None,
            exchange.prompt_tokens,
            exchange.completion_tokens,
            exchange.latency_ms,
            added(turn),
            turn.reply.message if turn.reply else None,
            findings.of_exchange(db, exchange.id, mute),
        )
        for exchange, turn in zip(stored, turns_of(requests, messages), strict=True)
    ]


def _part_texts(part: TranscriptPart, children: dict[int | None, list[TranscriptPart]], full: bool) -> Iterator[str]:
    """Yield a conversation's turns, and between them, indented, each conversation that began there."""
    yield f"-- {_KIND_WORDS[part.kind]} {part.id}"
    in_order: list[tuple[int, TranscriptTurn | TranscriptPart]] = [(turn.exchange_id, turn) for turn in part.turns]
    in_order += [(child.turns[0].exchange_id, child) for child in children.get(part.id, ())]
    for _, item in sorted(in_order, key=lambda pair: pair[0]):
        if isinstance(item, TranscriptPart):
            yield textwrap.indent("\n\n".join(_part_texts(item, children, full)), "    ")
        else:
            yield _turn_text(item, with_request=full or part.kind != "side", full=full)


def _turn_text(turn: TranscriptTurn, *, with_request: bool, full: bool) -> str:
    facts = [f"#{turn.exchange_id}", local_time(turn.started_at, turn.undated), _STEP_WORDS[turn.compaction]]
    if turn.prompt_tokens is not None or turn.completion_tokens is not None:
        facts.append(f"tokens {number(turn.prompt_tokens)} in, {number(turn.completion_tokens)} out")
    facts += [duration(turn.latency_ms) if turn.latency_ms is not None else "", turn.problem or ""]
    messages = [*(turn.messages if with_request else ()), *([turn.reply] if turn.reply else ())]
    lines = ["  ".join(filter(None, facts)), *(message_text(message, full) for message in messages)]
    return "\n".join((*lines, *(finding_lines(finding, turn.exchange_id) for finding in turn.findings)))
