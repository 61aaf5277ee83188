"""Cells of Datasette's own tables: ids lead to our pages, and long text is folded."""

from typing import Any

from markupsafe import Markup

from tapbench.output.text import one_line, safe

_PAGE_OF_TABLE = {"exchanges": "exchange", "conversations": "conversation", "sessions": "session", "runs": "run"}
_PAGE_OF_COLUMN = {
    "exchange_id": "exchange",
    "previous_id": "exchange",
    "first_exchange_id": "exchange",
    "latest_exchange_id": "exchange",
    "source_exchange_id": "exchange",
    "conversation_id": "conversation",
    "session_id": "session",
    "run_id": "run",
}
_LINK = Markup('<a href="/-/{0}/{1}">{1}</a>')
_FOLD_AT = 120
_MAX_CHARS = 20_000


def cell(column: str, value: Any) -> Markup | None:
    """Render a cell, or return None to leave it to Datasette. It gets no text, since it would link any URL."""
    number = value["value"] if isinstance(value, dict) else value  # a foreign key comes with its label
    if column in _PAGE_OF_COLUMN and isinstance(number, int):
        return _LINK.format(_PAGE_OF_COLUMN[column], number)
    if not isinstance(value, str) or not value:
        return None
    if len(value) <= _FOLD_AT:
        return Markup.escape(safe(value))
    rest = f"… and {len(value) - _MAX_CHARS:,} more characters" if len(value) > _MAX_CHARS else ""
    folded = Markup('<details class="cell"><summary>{}</summary><pre>{}{}</pre></details>')
    return folded.format(safe(one_line(value, 60)), safe(value[:_MAX_CHARS]), rest)


def row_link(table: str, row_id: object) -> Markup | None:
    return _LINK.format(_PAGE_OF_TABLE[table], row_id) if table in _PAGE_OF_TABLE else None
