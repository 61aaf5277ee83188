"""A stored request that is to be given its conversation and session, and all that it says about them."""

import dataclasses
from collections.abc import Iterable
from functools import cached_property

from tapbench.agents.interface import Marks
from tapbench.agents.reading import text_member
from tapbench.agents.registry import recognise
from tapbench.output.text import one_line
from tapbench.record import redact
from tapbench.record.history_hashes import History, hash_of
from tapbench.store import neighbours
from tapbench.store.database import Db
from tapbench.store.neighbours import Neighbour
from tapbench.wire.exchange import Sent
from tapbench.wire.model import Message, Request

_TITLE_CHARS = 120


class Arrival:
    """Works out each fact when it is first asked for, since most requests simply continue a conversation."""

    def __init__(self, db: Db, exchange_id: int, sent: Sent, request: Request | None) -> None:
        self.db, self.exchange_id, self.sent = db, exchange_id, sent
        self.request = request or Request(sent.dialect or "")
        self._headers = {pair[0]: pair[1] for pair in sent.headers if pair[1] != redact.MASK}
        self._agent = recognise(sent.client, self._headers, self.request)

    @cached_property
    def marks(self) -> Marks:
        """The agent's marks. A replayed request keeps no id, since it is not part of the session that it came from."""
        marks = self._agent.marks(self._headers, self.request)
        if self.sent.origin != "proxy":
            marks = dataclasses.replace(marks, session=None, thread=None, parent=None)
        held = self.request.settings.get("conversation") if self.request.previous_response_id else None
        held_by_server = text_member(held, "id") or text_member(held)
        return dataclasses.replace(marks, thread=marks.thread or held_by_server)

    def scope_of(self, agent_id: str | None) -> int | None:
        """Hash one of the agent's ids with the client and the trial. An id from a header is a hash already."""
        if not agent_id or redact.MASK in agent_id:
            return None
        return hash_of(self.sent.client, self.sent.trial_id, redact.hashed(agent_id))

    @cached_property
    def session_mark(self) -> int | None:
        return self.scope_of(self.marks.session)

    @cached_property
    def thread_scope(self) -> int | None:
        return self.scope_of(self.marks.thread)

    @property
    def unmarked_scope(self) -> int:
        return hash_of(self.sent.client, self.sent.trial_id)

    @cached_property
    def history(self) -> History:
        return History.of(self.thread_scope or self.session_mark or self.unmarked_scope, self.request.messages)

    @cached_property
    def typed(self) -> str:
        """The first thing that the user typed, with single spaces."""
        return spaced(self._agent.first_typed(self.request))

    @property
    def title(self) -> str | None:
        return one_line(self.typed, _TITLE_CHARS) or None

    @cached_property
    def text(self) -> str:
        """What the user, the agent and the model have written in the history, with single spaces."""
        return text_of(self.request.messages)

    @cached_property
    def prompt_text(self) -> str:
        """The part of `text` that is not presented as the model's own."""
        return text_of(message for message in self.request.messages if message.role != "assistant")

    @cached_property
    def neighbours(self) -> list[Neighbour]:
        """The client's latest exchanges, newest first, without those that are marked as another session's."""
        return self._neighbours()

    @cached_property
    def leads(self) -> list[Neighbour]:
        """The neighbours that may have called for this request, summed up its history or asked for its title."""
        return self._neighbours(leads_for=len(self.request.messages))

    def _neighbours(self, leads_for: int | None = None) -> list[Neighbour]:
        if self.sent.origin != "proxy":
            return []
        found = neighbours.before(self.db, self.exchange_id, self.sent, leads_for=leads_for)
        return [each for each in found if self.session_mark in (None, each.session_mark)]


def spaced(text: str) -> str:
    return " ".join(text.split())


def text_of(messages: Iterable[Message]) -> str:
    return spaced(" ".join(message.text for message in messages if message.role != "tool"))
