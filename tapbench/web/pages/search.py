"""/-/search?q=TEXT"""

import re
from collections.abc import Sequence

from datasette import Response

from tapbench.store.search import SCANNED, search
from tapbench.store.search_terms import TURNS_CHECKED
from tapbench.web.visit import Visit

_MAX_QUERY_CHARS = 500


def page(visit: Visit) -> Response:
    typed = visit.query.get("q", "")[:_MAX_QUERY_CHARS].strip()
    number = visit.number("page") or 1
    found = search(visit.db, typed, number)
    words = () if found.scanned else found.words
    return visit.page(
        "search.html",
        typed=typed,
        found=found,
        pieces=lambda hit: _split_at_matches(hit.excerpt, [hit.sought, *(() if hit.exact else words)]),
        scanned=SCANNED,
        turns_checked=TURNS_CHECKED,
        newer=visit.address("/-/search", ["q"], page=number - 1) if number > 1 else None,
        older=visit.address("/-/search", ["q"], page=number + 1) if found.more else None,
    )


def _split_at_matches(text: str, terms: Sequence[str]) -> list[str]:
    """Split the text into pieces, of which every second one is a match."""
    pattern = "|".join(re.escape(term) for term in terms if term)
    return re.split(f"({pattern})", text, flags=re.IGNORECASE) if pattern else [text]
