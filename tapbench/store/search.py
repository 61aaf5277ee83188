"""Search over messages, replies and calls. migrations/005_search.sql says what is indexed.

Typed text never reaches the index as a query: it is split into words, and each is quoted. What the words do not find
(markup, part of a word, a script without spaces) is looked for letter by letter, in recent text only.
"""

import contextlib
import sqlite3
from dataclasses import dataclass

from tapbench.store.database import Db

CANDIDATES = 200
SCANNED = 5_000
_MOST_WORDS = 32
_EXCERPT = 320
_PART = "iif(t.id % 4096 = 0, 'reply', iif(t.id % 4096 = 1, 'reasoning', 'call'))"
_CALLS = """ifnull((select group_concat(ifnull(json_extract(value, '$.name'), '') || ' '
                                        || json_extract(value, '$.arguments'), ' ') from json_each(t.calls)), '')"""
_SOURCES = (
    ("search_messages", "messages", "t.first_exchange_id", "t.role",
     f"t.text || ' ' || ifnull(t.reasoning, '') || ' ' || {_CALLS}"),
    ("search_replies", "search_part_texts", "t.id / 4096", _PART, "t.text"),
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class SearchHit:
    exchange_id: int
    conversation_id: int | None
    turn_id: int
    """The exchange where a transcript shows it. For a resent reply or a tool result, that is the one before."""
    client: str
    started_at: str
    kind: str
    """A message's role, or `reply`, `reasoning` or `call`."""
    exact: bool
    """Whether it has the text as typed, and not only its words."""
    excerpt: str


@dataclass(frozen=True, slots=True)
class SearchResults:
    words: list[str]
    hits: list[SearchHit]
    """The exact ones first, and then the newest."""
    scanned: bool
    """Whether the index found nothing, so that only the latest SCANNED messages and replies were read."""


def search(db: Db, typed: str) -> SearchResults:
    typed = typed.replace("\0", " ").strip()
    text, words = typed.strip('"') or typed, _words(typed)
    hits: list[SearchHit] = []
    if words:
        chosen = f"select rowid from {{index}} where {{index}} match :words order by rowid desc limit {CANDIDATES}"
        hits = _hits(db, chosen, "1", text, words)
    scanned = bool(text) and not hits
    if scanned:
        hits = _hits(db, f"select id from {{table}} order by id desc limit {SCANNED}", "exact", text, words)
    return SearchResults(words, sorted(hits, key=lambda hit: (not hit.exact, -hit.exchange_id)), scanned)


def _words(text: str) -> list[str]:
    """Split text with the index's own tokenizer. The index has no positions, so it cannot match a phrase."""
    with contextlib.closing(sqlite3.connect(":memory:")) as scratch:
        scratch.execute("create virtual table typed using fts5 (text, tokenize = 'unicode61 remove_diacritics 2')")
        scratch.execute("create virtual table words using fts5vocab (typed, instance)")
        scratch.execute("insert into typed values (?)", (text,))
        rows = scratch.execute("select term from words group by term order by min(offset) limit ?", (_MOST_WORDS,))
        return [word for (word,) in rows]


def _hits(db: Db, chosen: str, condition: str, text: str, words: list[str]) -> list[SearchHit]:
    values = {"text": text, "first": words[0] if words else text, "words": " ".join(f'"{word}"' for word in words)}
    hits: list[SearchHit] = []
    for index, table, exchange, kind, whole in _SOURCES:
        rows = db.execute(
            f"""select e.id, e.conversation_id, iif(kind in ('assistant', 'tool'), ifnull(e.previous_id, e.id), e.id),
                       e.client, e.started_at, kind, exact > 0,
                       iif(at > 1, '…', '') || substr(whole, at, {_EXCERPT})
                       || iif(length(whole) >= at + {_EXCERPT}, '…', '')
                from (select *, max(1, iif(exact, exact, instr(lower(whole), :first)) - 80) as at
                      from (select {exchange} as exchange_id, {kind} as kind, {whole} as whole,
                                   instr(lower({whole}), lower(:text)) as exact
                            from {table} t where t.id in ({chosen.format(index=index, table=table)}) and {condition}
                            order by t.id desc limit {CANDIDATES}))
                cross join exchanges e on e.id = exchange_id""",
            values,
        )
        hits += [SearchHit(*row) for row in rows]
    return hits
