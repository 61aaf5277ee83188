"""Chooses what holds a text, and does so again as traffic goes on: an agent resends its history on every turn."""

import dataclasses
from pathlib import Path

from tapbench.output.text import tally
from tapbench.record import segments
from tapbench.retention.journal_search import JournalMatches, search_journal
from tapbench.retention.text_search import TextSearch
from tapbench.store import choosing, exchanges, removal, text_removal
from tapbench.store.database import Db, reading
from tapbench.store.selection import Selection


class TextChoice:
    def __init__(self, db: Db, database: Path, selection: Selection, search: TextSearch) -> None:
        self.search = search
        self.takes_all = not (selection.sample or selection.limit)
        """Whether every match goes, and so also one that comes later."""
        self._db = db
        self._database = database
        self._selection = selection
        self._searched_to: int | None = None

    def in_journal(self) -> JournalMatches:
        """Search the journal. Do this before `choose`, since traffic moves from there to the database."""
        return search_journal(self._database, segments.SUFFIX, self.search)

    def choose(self, journal: JournalMatches) -> None:
        """Choose the matches, in the caller's transaction. A later call reads only the bytes that are new."""
        db, selection = self._db, self._selection

        def bytes_hold(exchange_id: int, uid: str, is_unparsed: bool) -> bool:
            return uid in journal.uids or self.search.in_exchange(db, exchange_id, is_unparsed=is_unparsed)

        choosing.choose(db, dataclasses.replace(selection, sample=None, limit=None))
        text_removal.narrow(db, self.search.in_columns, bytes_hold, self._searched_to)
        text_removal.keep_matches(db)
        self._searched_to = exchanges.last_end_order(db)
        if not self.takes_all:
            matches = Selection(where=choosing.IS_CHOSEN, seed=selection.seed)
            choosing.choose(db, dataclasses.replace(matches, sample=selection.sample, limit=selection.limit))
        removal.choose_dependents(db)

    def leftovers(self) -> list[str]:
        """Look once more after the removal, and describe each place that has the text."""
        db, journal, is_everywhere = self._db, self.in_journal(), not self._selection.filters()
        with reading(db):
            removal.start(db)
            is_unstored = any(not exchanges.find(db, uid) for uid in journal.uids)
            self.choose(journal)
            if came := removal.counts(db):
                return [f"the text came again while it was removed, in {tally(came)}. Stop its sender; forget again."]
            if is_unstored or (is_everywhere and journal.files):
                return ["the text may be in traffic that is still being recorded. Forget again once that has ended."]
            tables = text_removal.tables_quoting(db, self.search.in_columns) if is_everywhere else []
        return [f"the text is still in tapbench's own words, in the table {table}." for table in tables]
