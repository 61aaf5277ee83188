"""A stretch of a session's transcript, with each sub-agent and side call at the point where it began."""

import bisect
from collections.abc import Collection
from dataclasses import dataclass, field

from tapbench.agents.interface import Agent
from tapbench.describe.session import agent_of
from tapbench.describe.turns import ShownTurn, turns_of
from tapbench.diagnose.observation import Finding
from tapbench.store import exchanges, findings, prompts, transcript
from tapbench.store.database import Db
from tapbench.store.sessions import Member, Session
from tapbench.wire.model import Tool

TURNS_PER_PAGE = 100


@dataclass(frozen=True, slots=True)
class PlacedTurn:
    turn: ShownTurn
    number: int
    """Its place in its conversation, from 1."""
    tools: tuple[Tool, ...]
    earlier_tools: tuple[Tool, ...]
    findings: list[Finding]


@dataclass(frozen=True, slots=True)
class Branch:
    """The turns of one conversation that fall on a page."""

    conversation: Member
    agent: Agent
    turns: list[PlacedTurn]
    children: list["Branch"] = field(default_factory=list)

    @property
    def in_order(self) -> list["PlacedTurn | Branch"]:
        items: list[PlacedTurn | Branch] = [*self.turns, *self.children]
        return sorted(items, key=lambda item: (item.turns[0] if isinstance(item, Branch) else item).turn.exchange.id)


@dataclass(frozen=True, slots=True)
class SessionStretch:
    branches: list[Branch]
    trial_ids: set[int | None]
    total: int
    earlier: int | None
    """An exchange on the page before."""
    later: int | None


def session_stretch(db: Db, session: Session, at: int, mute: Collection[str]) -> SessionStretch:
    """Load the page of turns that holds the exchange `at`."""
    own = {each.id: transcript.conversation(db, each.id).exchange_ids for each in session.conversations}
    ids = sorted(exchange_id for listed in own.values() for exchange_id in listed)
    start = bisect.bisect_left(ids[:-1], at) // TURNS_PER_PAGE * TURNS_PER_PAGE
    shown = ids[start : start + TURNS_PER_PAGE]
    branches: dict[int | None, Branch] = {}
    roots: list[Branch] = []
    for member in session.conversations if shown else ():
        listed = own[member.id]
        span = range(bisect.bisect_left(listed, shown[0]), bisect.bisect_right(listed, shown[-1]))
        if span:
            branches[member.id] = branch_of(db, member, listed, span, mute)
    for branch in branches.values():
        parent = branches.get(branch.conversation.parent_id)
        (parent.children if parent else roots).append(branch)
    return SessionStretch(
        sorted(roots, key=lambda branch: branch.turns[0].turn.exchange.id),
        {placed.turn.exchange.trial_id for branch in branches.values() for placed in branch.turns},
        len(ids),
        ids[start - 1] if start else None,
        ids[start + TURNS_PER_PAGE] if start + TURNS_PER_PAGE < len(ids) else None,
    )


def branch_of(db: Db, member: Member, ids: list[int], span: range, mute: Collection[str]) -> Branch:
    """Load a span of turns. The turn before it says what is not new, and the one after it brings the last results."""
    first = max(span.start - 1, 0)
    requests = [(exchanges.get(db, each), transcript.message_ids(db, each)) for each in ids[first : span.stop + 1]]
    messages = prompts.messages_by_id(db, {message_id for _, listed in requests for message_id in listed})
    lists = {each: prompts.load_tools(db, each) for each in {exchange.tool_list_id for exchange, _ in requests}}
    placed = []
    earlier: tuple[Tool, ...] = ()
    for index, turn in enumerate(turns_of(requests, messages), first):
        exchange = turn.exchange
        tools = lists[exchange.tool_list_id]
        if exchange.messages_count is None or (exchange.compaction == "summary" and not tools):
            tools = earlier
        if index in span:
            placed.append(PlacedTurn(turn, index + 1, tools, earlier, findings.of_exchange(db, exchange.id, mute)))
        earlier = tools
    opening = [messages[each] for each in requests[0][1] if each in messages]
    return Branch(member, agent_of(db, requests[0][0], opening), placed)
