"""Every route that tapbench adds to Datasette."""

from datasette import Response

from tapbench.web import api
from tapbench.web.pages import comparison, conversation, exchange, overview, rate, report, run, search
from tapbench.web.visit import View

_ID = r"(?P<id>[0-9]{1,18})"

ROUTES: tuple[tuple[str | None, str, View], ...] = (
    ("GET", "/", lambda _: Response.redirect("/-/overview")),
    ("GET", "/-/overview", overview.page),
    ("GET", "/-/search", search.page),
    ("GET", f"/-/conversation/{_ID}", conversation.page),
    ("GET", f"/-/exchange/{_ID}", exchange.page),
    ("GET", f"/-/exchange/{_ID}/(?P<side>request|response|curl)", exchange.raw),
    ("GET", "/-/runs", run.listing),
    ("GET", f"/-/run/{_ID}", run.page),
    ("GET", f"/-/run/{_ID}/task/(?P<task>[0-9]{{1,18}})", comparison.page),
    ("GET", "/-/rate", rate.page),
    ("GET", "/-/report", report.page),
    ("POST", "/-/api/ask", api.start_ask),
    ("POST", "/-/api/replay", api.start_replay),
    ("POST", "/-/api/bench", api.start_bench),
    ("GET", f"/-/api/run/{_ID}", api.progress),
    ("POST", f"/-/api/run/{_ID}/stop", api.stop),
    ("GET", f"/-/api/run/{_ID}/report", api.run_report),
    ("GET", "/-/api/report", api.report),
    ("GET", "/-/api/pair", api.next_pair),
    ("POST", "/-/api/rating", api.rate),
    ("POST", "/-/api/undo", api.undo),
    (None, "/-/api(/.*)?", api.unknown),
)
"""The method (None for any), the path, and what answers it."""
