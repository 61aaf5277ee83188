"""Every route that tapbench adds to Datasette."""

from datasette import Response

from tapbench.web.pages import conversation, exchange, overview, search
from tapbench.web.visit import View

_ID = r"(?P<id>[0-9]{1,18})"

ROUTES: tuple[tuple[str, str, View], ...] = (
    ("GET", "/", lambda _: Response.redirect("/-/overview")),
    ("GET", "/-/overview", overview.page),
    ("GET", "/-/search", search.page),
    ("GET", f"/-/conversation/{_ID}", conversation.page),
    ("GET", f"/-/exchange/{_ID}", exchange.page),
    ("GET", f"/-/exchange/{_ID}/(?P<side>request|response|curl)", exchange.raw),
)
