"""The `sessions` table, and each conversation's place in its session."""

from dataclasses import dataclass

from tapbench.diagnose.observation import ConversationKind
from tapbench.errors import NotFound
from tapbench.output.commands import pasteable
from tapbench.store.database import Db, insert, update
from tapbench.store.undated import is_stand_in
from tapbench.wire.exchange import Sent

SUMMARY_FROM_CONVERSATIONS = """started_at = (select min(started_at) from conversations where session_id = sessions.id),
  title = (select title from conversations where session_id = sessions.id
           order by kind != 'main', title is null, id limit 1)"""


@dataclass(frozen=True, slots=True)
class Member:
    """A conversation, as a part of its session."""

    id: int
    session_id: int
    parent_id: int | None
    kind: ConversationKind
    started_at: str
    title: str | None
    exchanges_count: int
    latest_exchange_id: int


@dataclass(frozen=True, slots=True)
class Session:
    id: int
    client: str
    started_at: str
    undated: bool
    title: str | None
    conversations: list[Member]
    """Oldest first."""


_MEMBERS = f"select {', '.join(Member.__slots__)} from conversations"


def get(db: Db, session_id: int) -> Session:
    sql = f"select id, client, started_at, {is_stand_in('s.started_at')} as undated, title from sessions s where id = ?"
    row = db.execute(sql, (session_id,)).fetchone()
    if row is None:
        raise NotFound(f"there is no session {session_id}. `{pasteable('log')}` shows each exchange's session.")
    members = db.execute(f"{_MEMBERS} where session_id = ? order by id", (session_id,))
    return Session(**row, conversations=[Member(*member) for member in members])


def latest_id(db: Db) -> int | None:
    """Return the session of the newest request to a model that came through the proxy."""
    row = db.execute(
        """select c.session_id from exchanges e cross join conversations c on c.id = e.conversation_id
           where e.id = (select id from exchanges indexed by exchanges_in_brief
                         where origin = 'proxy' and conversation_id is not null order by id desc limit 1)"""
    ).fetchone()
    return row[0] if row else None


def member(db: Db, conversation_id: int) -> Member:
    return Member(*db.execute(f"{_MEMBERS} where id = ?", (conversation_id,)).fetchone())


def latest_main(db: Db, session_id: int, before: int) -> Member | None:
    """Return the session's newest main conversation that has an exchange before the one given."""
    row = db.execute(
        f"""{_MEMBERS} c where session_id = ? and kind = 'main'
            and exists (select 1 from exchanges where conversation_id = c.id and id < ?) order by id desc limit 1""",
        (session_id, before),
    ).fetchone()
    return Member(*row) if row else None


def size(db: Db, session_id: int) -> int:
    """Count a session's conversations, up to two."""
    return len(db.execute("select 1 from conversations where session_id = ? limit 2", (session_id,)).fetchall())


def with_mark(db: Db, mark: int | None) -> int | None:
    found: int | None = db.execute("select min(id) from sessions where mark = ?", (mark,)).fetchone()[0]
    return found


def with_uid(db: Db, uid: str) -> int | None:
    found: int | None = db.execute("select min(id) from sessions where uid = ?", (uid,)).fetchone()[0]
    return found


def begin(db: Db, sent: Sent, title: str | None, uid: str | None = None) -> int:
    row = {"client": sent.client, "started_at": sent.started_at, "title": title, "uid": uid or sent.uid}
    return insert(db, "sessions", row)


def set_mark(db: Db, session_id: int, mark: int) -> None:
    """Give a session the agent's id for it, unless it has one."""
    db.execute("update sessions set mark = ? where id = ? and mark is null", (mark, session_id))


def move(db: Db, conversation_id: int, session_id: int, kind: ConversationKind, parent_id: int | None) -> None:
    """Give a conversation another place. The session that it leaves is deleted if it has no other."""
    left = member(db, conversation_id).session_id
    update(db, "conversations", conversation_id, {"session_id": session_id, "kind": kind, "parent_id": parent_id})
    if left != session_id:
        db.execute(
            "delete from sessions where id = ?1 and not exists (select 1 from conversations where session_id = ?1)",
            (left,),
        )


def adopt_orphans(db: Db, session_id: int, main_id: int) -> None:
    """Make a main conversation the parent of the side calls and sub-agents that came before it."""
    db.execute(
        """update conversations set parent_id = ?
           where session_id = ? and kind in ('side', 'subagent') and parent_id is null""",
        (main_id, session_id),
    )


def refresh(db: Db, session_id: int) -> None:
    """Take a session's start and title from its conversations again."""
    db.execute(f"update sessions set {SUMMARY_FROM_CONVERSATIONS} where id = ?", (session_id,))
