"""Gives an exchange its conversation, a new conversation its session, and both their titles."""

from dataclasses import dataclass

from tapbench.diagnose.observation import Compaction, ConversationKind
from tapbench.record import compactions
from tapbench.record.arrival import Arrival
from tapbench.record.conversations import Continuation, find_continuation
from tapbench.record.sessions import Kinship, early_side_calls, kinship_of, subject_of
from tapbench.store import conversations, exchanges, sessions


@dataclass(frozen=True, slots=True)
class Place:
    """An imported exchange's position, as its own recorder found it. With no `conversation_id` it starts a new one."""

    conversation_id: int | None
    previous_id: int | None
    session_uid: str | None = None
    """None in a file from before there were sessions. The fields below are then worked out here."""
    parent_id: int | None = None
    kind: ConversationKind = "main"
    compaction: Compaction | None = None


def place(arrival: Arrival) -> list[int]:
    """Place a new exchange. Return the earlier exchanges that it has shown to be side calls or summaries."""
    db, (found, host_id) = arrival.db, find_continuation(arrival)
    is_settled = found and (found.grew or exchanges.get(db, found.previous_id).compaction == "summary")
    if not is_settled and (summary := compactions.summary_behind(arrival, must_quote=found is not None)):
        conversation_id = summary.parent_id if summary.kind == "side" else summary.conversation_id
        assert conversation_id
        conversations.set_compaction(db, summary.exchange_id, "summary")
        _add(arrival, conversation_id, sessions.member(db, conversation_id).latest_exchange_id, "resumed")
        return [] if summary.compaction == "summary" else [summary.exchange_id]
    if found := found or _conversation_to_summarise(arrival):
        _add(arrival, found.conversation_id, found.previous_id, _step(arrival, found.previous_id, grew=found.grew))
        return []
    kinship = kinship_of(arrival, host_id)
    conversation_id, reclassified = _begin(arrival, kinship)
    _add(arrival, conversation_id, None, _step(arrival, None, grew=False))
    return reclassified


def place_imported(arrival: Arrival, given: Place) -> list[int]:
    """Place an exchange where its file says, and return what `place` does."""
    db, conversation_id, reclassified = arrival.db, given.conversation_id, list[int]()
    if given.session_uid is None:
        if conversation_id is None:
            conversation_id, reclassified = _begin(arrival, kinship_of(arrival))
        _add(arrival, conversation_id, given.previous_id, _step_in_old_record(arrival, given.previous_id))
        return reclassified
    if conversation_id is None:
        session_id = sessions.with_uid(db, given.session_uid)
        session_id = session_id or sessions.begin(db, arrival.sent, arrival.title, given.session_uid)
        conversation_id = _add_conversation(arrival, Kinship(given.kind, session_id, given.parent_id))
    _add(arrival, conversation_id, given.previous_id, given.compaction)
    return []


def place_again(arrival: Arrival) -> list[int]:
    """Bring up to date a stored exchange's title, session and compaction, and return what `place` does.

    It stays in its conversation, which joins another session only if it is alone in its own, as after a migration.
    """
    db, stored = arrival.db, exchanges.get(arrival.db, arrival.exchange_id)
    if stored.conversation_id is None:
        return place(arrival)
    if stored.compaction is None and (step := _step_in_old_record(arrival, stored.previous_id)):
        conversations.set_compaction(db, stored.id, step)
    if conversations.first_exchange_id(db, stored.conversation_id) != stored.id:
        return []
    own, reclassified = sessions.member(db, stored.conversation_id), list[int]()
    if arrival.title:
        conversations.set_title(db, own.id, arrival.title)
    if own.kind == "main" and sessions.size(db, own.session_id) == 1:
        kinship = kinship_of(arrival)
        early = early_side_calls(arrival) if kinship.kind == "main" else []
        sessions.move(db, own.id, kinship.session_id or own.session_id, kinship.kind, kinship.parent_id)
        own = sessions.member(db, own.id)
        for each in early:
            sessions.move(db, each.conversation_id, own.session_id, "side", own.id)
        if own.kind == "main":
            sessions.adopt_orphans(db, own.session_id, own.id)
        _keep_mark(arrival, own.session_id)
        reclassified = [each.exchange_id for each in early if each.kind != "side"]
    sessions.refresh(db, own.session_id)
    return reclassified


def _conversation_to_summarise(arrival: Arrival) -> Continuation | None:
    """Find the conversation of a request for a summary that has neither its id nor its messages."""
    if arrival.marks.kind != "compaction":
        return None
    subject = subject_of(arrival) or next((each for each in arrival.neighbours if each.kind != "side"), None)
    if subject is None:
        return None
    conversation = sessions.member(arrival.db, subject.conversation_id)
    return Continuation(conversation.id, conversation.latest_exchange_id, grew=False)


def _step(arrival: Arrival, previous_id: int | None, *, grew: bool) -> Compaction | None:
    if compactions.asks_for_summary(arrival, previous_id):
        return "summary"
    return "resumed" if previous_id and not grew and compactions.resumes(arrival, previous_id) else None


def _step_in_old_record(arrival: Arrival, previous_id: int | None) -> Compaction | None:
    """Work out the step where the hashes of the turn before are gone: only a longer history has grown."""
    before = conversations.messages_in_turn(arrival.db, previous_id)
    return _step(arrival, previous_id, grew=len(arrival.request.messages) > before)


def _begin(arrival: Arrival, kinship: Kinship) -> tuple[int, list[int]]:
    """Add the conversation that a request begins. Return its id, and the exchanges that turn out to be side calls."""
    db = arrival.db
    early = early_side_calls(arrival) if kinship.kind == "main" else []
    session_id = kinship.session_id or next((each.session_id for each in early if each.parent_id is None), None)
    is_alone = session_id is None
    session_id = session_id or sessions.begin(db, arrival.sent, arrival.title)
    conversation_id = _add_conversation(arrival, Kinship(kinship.kind, session_id, kinship.parent_id), alone=is_alone)
    for each in early:
        sessions.move(db, each.conversation_id, session_id, "side", conversation_id)
    if early:
        sessions.refresh(db, session_id)
    return conversation_id, [each.exchange_id for each in early if each.kind != "side"]


def _add_conversation(arrival: Arrival, kinship: Kinship, *, alone: bool = False) -> int:
    """Add a conversation to its session. One that is `alone` there has nothing to adopt."""
    db, session_id = arrival.db, kinship.session_id
    assert session_id
    is_first_main = (
        kinship.kind == "main" and not alone and not sessions.latest_main(db, session_id, arrival.exchange_id)
    )
    row = {"title": arrival.title, "session_id": session_id, "kind": kinship.kind, "parent_id": kinship.parent_id}
    conversation_id = conversations.begin(db, arrival.exchange_id, arrival.sent, row)
    if is_first_main:
        sessions.adopt_orphans(db, session_id, conversation_id)
        sessions.refresh(db, session_id)
    return conversation_id


def _add(arrival: Arrival, conversation_id: int, previous_id: int | None, step: Compaction | None) -> None:
    db, conversation = arrival.db, sessions.member(arrival.db, conversation_id)
    conversations.extend(db, conversation_id, arrival.exchange_id, previous_id, step)
    # The request for a summary is no turn: what comes next goes on from the turn before it, or from the summary.
    if step != "summary" or not conversation.exchanges_count:
        conversations.set_hashes(db, conversation_id, arrival.exchange_id, arrival.history.hashes())
    if conversation.title is None and step != "summary" and arrival.title:  # the agent wrote the first turns itself
        conversations.set_title(db, conversation_id, arrival.title)
        sessions.refresh(db, conversation.session_id)
    _keep_mark(arrival, conversation.session_id)


def _keep_mark(arrival: Arrival, session_id: int) -> None:
    if arrival.session_mark:
        sessions.set_mark(arrival.db, session_id, arrival.session_mark)
