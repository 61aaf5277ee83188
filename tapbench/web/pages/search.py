"""/-/search?q=TEXT"""

import re
from collections.abc import Sequence

from datasette import Response

from tapbench.store.search import CANDIDATES, SCANNED, search
from tapbench.web.visit import Visit

_SHOWN = 100
_LONGEST_QUERY = 500


def page(visit: Visit) -> Response:
    typed = visit.query.get("q", "")[:_LONGEST_QUERY].strip()
    found = search(visit.db, typed)
    terms = [typed.strip('"'), *(() if found.scanned else found.words)]
    return visit.page(
        "search.html",
        typed=typed,
        hits=[(hit, _marked(hit.excerpt, terms[:1] if hit.exact else terms)) for hit in found.hits[:_SHOWN]],
        more=len(found.hits) > _SHOWN,
        candidates=CANDIDATES,
        scanned=SCANNED if found.scanned else None,
    )


def _marked(text: str, terms: Sequence[str]) -> list[str]:
    """The text in pieces, of which every second one is a match."""
    pattern = "|".join(re.escape(term) for term in terms if term)
    return re.split(f"({pattern})", text, flags=re.IGNORECASE) if pattern else [text]
