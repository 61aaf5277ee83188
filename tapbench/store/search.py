"""Search for the sessions that hold a text: in a message, a reply, a call or a tool's definition.

The migrations named `search` say what is indexed. Typed text never reaches an index as a query: it is split into
words, and each is quoted. What the words do not find (markup, part of a word, a script without spaces) is looked for
letter by letter, in recent text only.
"""

import contextlib
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tapbench.store import session_list
from tapbench.store.database import Db, json_list
from tapbench.store.search_terms import Holders, Place, Term, index_query, sessions_holding
from tapbench.store.undated import is_stand_in

PER_PAGE = 20
SCANNED = 5_000
_HITS_PER_SESSION = 50
_MOST_WORDS = 32
_EXCERPT = 320
_CALLS = """ifnull((select group_concat(ifnull(json_extract(value, '$.name'), '') || ' '
                                        || json_extract(value, '$.arguments'), ' ') from json_each(t.calls)), '')"""
_MESSAGE = f"t.text || ' ' || ifnull(t.reasoning, '') || ' ' || {_CALLS}"
# Each index, the table and text behind it, where a match is noted, and its sign there.
_SOURCES = (
    ("search_messages", "messages", _MESSAGE, "matched_texts", 1),
    ("search_tools", "search_tool_texts", "t.text", "matched_texts", -1),
    ("search_replies", "search_part_texts", "t.text", "matched_parts", 1),
)
_PARTS_OF_EXCHANGE = "m.id between e.id * 4096 and e.id * 4096 + 4095"
_EXCHANGES = """select exchange_id from matched_texts m cross join search_uses on text_id = m.id
                union all select id / 4096 from matched_parts"""
_HAS_MATCH = f"""exists (select 1 from search_uses where exchange_id = e.id and +text_id in matched_texts)
                 or exists (select 1 from matched_parts m where {_PARTS_OF_EXCHANGE})"""
_OWN = "conversations c cross join exchanges e on e.conversation_id = c.id and c.session_id = :session"
_MATCHES = f"""
  select min(e.id) as exchange_id, text_id, null as part_id from {_OWN} cross join search_uses u on u.exchange_id = e.id
  where +text_id in matched_texts group by text_id
  union all select e.id, null, m.id from {_OWN} cross join matched_parts m on {_PARTS_OF_EXCHANGE}"""
_HITS = f"""
  with matches as ({_MATCHES} order by 1 desc limit {_HITS_PER_SESSION}),
  texts (exchange_id, kind, whole) as materialized (
    select exchange_id, t.role, {_MESSAGE} from matches cross join messages t on t.id = text_id
    union all select exchange_id, 'tools', t.text from matches cross join search_tool_texts t on t.id = -text_id
    union all select exchange_id, iif(part_id % 4096 = 0, 'reply', iif(part_id % 4096 = 1, 'reasoning', 'call')), t.text
    from matches cross join search_part_texts t on t.id = part_id)
  select e.id, iif(kind in ('assistant', 'tool'), ifnull(e.previous_id, e.id), e.id), kind, exact > 0,
         iif(at > 1, '…', '') || substr(whole, at, {_EXCERPT}) || iif(length(whole) >= at + {_EXCERPT}, '…', ''),
         :text
  from (select *, max(1, iif(exact, exact, instr(lower(whole), :first)) - 80) as at
        from (select *, instr(lower(whole), lower(:text)) as exact from texts))
  cross join exchanges e on e.id = exchange_id order by exact = 0, kind in ('system', 'tools'), e.id"""


@dataclass(frozen=True, slots=True)
class SearchHit:
    exchange_id: int
    turn_id: int
    """The exchange where a transcript shows it. For a resent reply or a tool result, that is the one before."""
    kind: str
    """A message's role, or `reply`, `reasoning`, `call` or `tools`."""
    exact: bool
    """Whether it has the text as typed, and not only its words."""
    excerpt: str
    sought: str
    """What was typed, or those of its words for which this text is shown."""


@dataclass(frozen=True, slots=True)
class FoundSession:
    id: int
    title: str | None
    client: str
    started_at: str
    undated: bool
    hits: list[SearchHit]
    """Of its latest matches, the exact ones first. What was said comes before system text and tools."""
    count: int
    """How many of its texts match."""


@dataclass(frozen=True, slots=True)
class SearchResults:
    words: list[str]
    sessions: list[FoundSession]
    """Newest first."""
    more: bool
    scanned: bool
    """Whether the indexes found nothing, so that only the latest SCANNED texts of each kind were read."""
    complete: bool
    """False if the words are so common that an older session is found only if one text has them all."""


def search(db: Db, typed: str, page: int = 1) -> SearchResults:
    """Find one page, counted from 1, of the sessions that hold all the words. In quotes, one text must hold them."""
    typed = typed.replace("\0", " ").strip()
    text, words = typed.strip('"') or typed, _words(typed)
    values = {"text": text, "first": words[0] if words else text, "words": index_query(words)}
    terms = _terms(text) if text == typed else []
    apart = sessions_holding(db, terms) if len(terms) > 1 else Holders({}, True)
    _clear_matches(db)
    indexed = bool(words) and _note_matches(db, "select rowid * {sign} from {index} where {index} match :words", values)
    scanned = bool(text) and not indexed and not apart.places
    if scanned:
        recent = f"select id from {{table}} order by id desc limit {SCANNED}"
        holding = (
            f"select id * {{sign}} from {{table}} t where id in ({recent}) and instr(lower({{whole}}), lower(:text))"
        )
        _note_matches(db, holding, values)
    together = session_list.with_exchange(db, _EXCHANGES, _HAS_MATCH, {})
    holds = f"s.id in (select value from json_each(:apart)) or {together}"
    ids, more = session_list.newest(db, holds, {"apart": json_list(apart.places)}, page, PER_PAGE)
    found = [_found(db, values | {"session": each}) for each in ids]
    found = [each if each.hits else _with_places(db, each, apart.places[each.id]) for each in found]
    return SearchResults(words, found, more, scanned, apart.complete)


def _terms(text: str) -> list[Term]:
    pieces = list(dict.fromkeys(text.split()))[:_MOST_WORDS]
    return list(dict.fromkeys(tuple(words) for piece in pieces if (words := _words(piece))))


def _words(text: str) -> list[str]:
    """Split text with the index's own tokenizer. The index has no positions, so it cannot match a phrase."""
    with contextlib.closing(sqlite3.connect(":memory:")) as scratch:
        scratch.execute("create virtual table typed using fts5 (text, tokenize = 'unicode61 remove_diacritics 2')")
        scratch.execute("create virtual table words using fts5vocab (typed, instance)")
        scratch.execute("insert into typed values (?)", (text,))
        rows = scratch.execute("select term from words group by term order by min(offset) limit ?", (_MOST_WORDS,))
        return [word for (word,) in rows]


def _clear_matches(db: Db) -> None:
    for table in ("matched_texts", "matched_parts"):
        db.execute(f"create temp table if not exists {table} (id integer primary key)")
        db.execute(f"delete from {table}")


def _note_matches(db: Db, query: str, values: dict[str, str]) -> bool:
    """Run a query on each source and keep the ids that it gives. Return whether there were any."""
    count = 0
    for index, table, whole, noted_in, sign in _SOURCES:
        select = query.format(index=index, table=table, whole=whole, sign=sign)
        count += db.execute(f"insert into {noted_in} {select}", values).rowcount
    return count > 0


def _found(db: Db, values: dict[str, Any]) -> FoundSession:
    columns = f"id, title, client, started_at, {is_stand_in('s.started_at')} as undated"
    row = db.execute(f"select {columns} from sessions s where id = :session", values).fetchone()
    count = db.execute(f"select count(*) from ({_MATCHES})", values).fetchone()[0]
    return FoundSession(**row, hits=_hits(db, values), count=count)


def _hits(db: Db, values: dict[str, Any]) -> list[SearchHit]:
    return [SearchHit(*hit) for hit in db.execute(_HITS, values)]


def _with_places(db: Db, session: FoundSession, places: Mapping[Term, Place]) -> FoundSession:
    """Give a session in which no text has all the terms a hit for each of them. This clears the noted matches."""
    hits = []
    for place in set(places.values()):
        words = [word for term, own in places.items() if own == place for word in term]
        _clear_matches(db)
        noted_in = "matched_parts" if place.part_id else "matched_texts"
        db.execute(f"insert into {noted_in} values (?)", (place.part_id or place.text_id,))
        hits += _hits(db, {"session": session.id, "text": " ".join(words), "first": words[0]})
    hits.sort(key=lambda hit: (hit.kind in ("system", "tools"), hit.exchange_id, hit.kind != "user", hit.sought))
    return replace(session, hits=hits, count=len(hits))
