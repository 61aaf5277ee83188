"""/-/search?q=TEXT"""

import re
from collections.abc import Sequence

from datasette import Response

from tapbench.store.search import CANDIDATES, SCANNED, search
from tapbench.web.visit import Visit

_MAX_HITS = 100
_MAX_QUERY_CHARS = 500


def page(visit: Visit) -> Response:
    typed = visit.query.get("q", "")[:_MAX_QUERY_CHARS].strip()
    found = search(visit.db, typed)
    terms = [typed.strip('"'), *(() if found.scanned else found.words)]
    return visit.page(
        "search.html",
        typed=typed,
        hits=[
            (hit, _split_at_matches(hit.excerpt, terms[:1] if hit.exact else terms)) for hit in found.hits[:_MAX_HITS]
        ],
        more=len(found.hits) > _MAX_HITS,
        candidates=CANDIDATES,
        scanned=SCANNED if found.scanned else None,
    )


def _split_at_matches(text: str, terms: Sequence[str]) -> list[str]:
    """Split the text into pieces, of which every second one is a match."""
    pattern = "|".join(re.escape(term) for term in terms if term)
    return re.split(f"({pattern})", text, flags=re.IGNORECASE) if pattern else [text]
