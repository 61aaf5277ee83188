"""Finds the sessions that hold each term of a search somewhere, though no one text may hold them all.

A rare term is followed from the index to its sessions. That would take seconds for a common one, so it is looked up in
each session that has the rare ones, newest first, as far as TURNS_CHECKED turns.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tapbench.store.database import Db, json_list

TURNS_CHECKED = 2_000
_COMMON = 20_000
_PLACES = """
  select exchange_id, text_id, 0 as part_id from search_messages(:term) f cross join search_uses on text_id = f.rowid
  union all select exchange_id, text_id, 0 from search_tools(:term) f cross join search_uses on text_id = -f.rowid
  union all select rowid / 4096, 0, rowid from search_replies(:term)"""
_IN_EACH_SESSION = f"""
  select session_id, text_id, part_id from ({_PLACES}) cross join exchanges e on e.id = exchange_id
  cross join conversations c on c.id = e.conversation_id order by part_id, text_id"""
_OWN = "conversations c cross join exchanges e on e.conversation_id = c.id and c.session_id = :session"
_USED = f"{_OWN} cross join search_uses u on u.exchange_id = e.id"
_IN_ONE_SESSION = f"""
  select text_id, 0 from {_USED} cross join search_messages(:term) f on f.rowid = text_id where text_id > 0
  union all select text_id, 0 from {_USED} cross join search_tools(:term) f on f.rowid = -text_id where text_id < 0
  union all select 0, f.rowid from {_OWN}
  cross join search_replies(:term) f on f.rowid between e.id * 4096 and e.id * 4096 + 4095 limit 1"""

Term = tuple[str, ...]
"""The words of what was typed between two spaces. They must stand in one text."""


class Place(NamedTuple):
    """A message or tool list as `search_uses` names it, or else a part of a reply. The other id is 0."""

    text_id: int
    part_id: int


@dataclass(frozen=True, slots=True)
class Holders:
    places: dict[int, dict[Term, Place]]
    """For each session, one place of each term."""
    complete: bool
    """False if older sessions were left unchecked."""


def index_query(words: Iterable[str]) -> str:
    return " ".join(f'"{word}"' for word in words)


def sessions_holding(db: Db, terms: Sequence[Term]) -> Holders:
    common = [term for term in terms if _is_common(db, term)]
    held: dict[int, dict[Term, Place]] | None = None
    for term in (term for term in terms if term not in common):
        found = {row[0]: Place(*row[1:]) for row in db.execute(_IN_EACH_SESSION, {"term": index_query(term)})}
        before = {session: dict[Term, Place]() for session in found} if held is None else held
        held = {session: places | {term: found[session]} for session, places in before.items() if session in found}
        if not held:
            break
    if not common:
        return Holders(held or {}, True)
    checked: dict[int, dict[Term, Place]] = {}
    turns_left = TURNS_CHECKED
    for session, turns in _newest(db, held):
        if turns_left <= 0:
            return Holders(checked, False)
        turns_left -= turns
        if places := _places_in(db, session, common):
            checked[session] = places | (held[session] if held else {})
    return Holders(checked, True)


def _is_common(db: Db, term: Term) -> bool:
    [(count,)] = db.execute(f"select count(*) from ({_PLACES} limit {_COMMON})", {"term": index_query(term)})
    return bool(count >= _COMMON)


def _newest(db: Db, among: Iterable[int] | None) -> Iterator[tuple[int, int]]:
    """Yield the newest sessions, of all or of some, each with its number of turns."""
    where = "" if among is None else "where id in (select value from json_each(:ids))"
    sql = f"select id from sessions {where} order by started_at desc, id desc limit {TURNS_CHECKED + 1}"
    for (session,) in db.execute(sql, {"ids": json_list(among or ())}).fetchall():
        [(turns,)] = db.execute("select sum(exchanges_count) from conversations where session_id = ?", (session,))
        yield session, turns or 1


def _places_in(db: Db, session: int, terms: Sequence[Term]) -> dict[Term, Place] | None:
    places = {}
    for term in terms:
        if not (rows := db.execute(_IN_ONE_SESSION, {"session": session, "term": index_query(term)}).fetchall()):
            return None
        places[term] = Place(*rows[0])
    return places
