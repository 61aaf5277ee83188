"""Datasette over one database, with the plugin that adds our routes to it, and the access checks in front."""

import json
from collections.abc import Callable
from typing import Any

from datasette import Request, Response, hookimpl
from datasette.app import Datasette
from datasette.plugins import pm
from markupsafe import Markup
from starlette.types import ASGIApp

from tapbench.files import bundled
from tapbench.web import api, cells, fault_api, raters, rating_api
from tapbench.web.csv_downloads import CsvDownloads, download_link
from tapbench.web.datasette_internals import LatestFacet, adapt, inline_script_hashes, shown_table
from tapbench.web.gate import Gate
from tapbench.web.pages import (
    comparison,
    conversation,
    exchange,
    overview,
    past_ratings,
    rate,
    report,
    run,
    search,
    session,
    sessions,
)
from tapbench.web.render import STATIC, TEMPLATES, render
from tapbench.web.visit import Site, View, handler

_ID = r"(?P<id>[0-9]{1,18})"
ROUTES: tuple[tuple[str | None, str, View], ...] = (
    ("GET", "/", lambda _: Response.redirect("/-/overview")),
    ("GET", "/-/overview", overview.page),
    ("GET", "/-/search", search.page),
    ("GET", "/-/sessions", sessions.page),
    ("GET", f"/-/session/{_ID}", session.page),
    ("GET", f"/-/session/{_ID}/export", session.download),
    ("GET", f"/-/conversation/{_ID}", conversation.page),
    ("GET", f"/-/exchange/{_ID}", exchange.page),
    ("GET", f"/-/exchange/{_ID}/so-far", exchange.running_reply),
    ("GET", f"/-/exchange/{_ID}/(?P<side>request|response|curl)", exchange.raw),
    ("GET", "/-/runs", run.listing),
    ("GET", f"/-/run/{_ID}", run.page),
    ("GET", f"/-/run/{_ID}/task/(?P<task>[0-9]{{1,18}})", comparison.page),
    ("GET", "/-/rate", rate.page),
    ("GET", "/-/report", report.page),
    ("GET", "/-/ratings", past_ratings.page),
    ("POST", "/-/api/ask", api.start_ask),
    ("POST", "/-/api/replay", api.start_replay),
    ("POST", "/-/api/bench", api.start_bench),
    ("POST", "/-/api/verify", fault_api.start_verify),
    ("POST", f"/-/api/fault/{_ID}/dismiss", fault_api.dismiss),
    ("GET", f"/-/api/run/{_ID}", api.progress),
    ("POST", f"/-/api/run/{_ID}/stop", api.stop),
    ("POST", f"/-/api/run/{_ID}/continue", api.continue_run),
    ("POST", f"/-/api/run/{_ID}/retry", api.retry_run),
    ("GET", f"/-/api/run/{_ID}/report", api.run_report),
    ("GET", "/-/api/report", rating_api.report),
    ("GET", "/-/api/pair", rating_api.next_pair),
    ("POST", "/-/api/rating", rating_api.rate),
    ("POST", "/-/api/undo", rating_api.undo),
    ("POST", "/-/api/note", rating_api.note),
    ("GET", "/-/api/ratings", rating_api.past_ratings),
    (None, "/-/api(/.*)?", api.unknown),
)
"""The method (None for any), the path, and what answers it."""

_SETTINGS = {
    "allow_download": False,
    "default_cache_ttl": 0,
    "max_csv_mb": 0,  # no limit
    "suggest_facets": False,  # it scans the table once for each column
    "facet_time_limit_ms": 500,
    "sql_time_limit_ms": 10_000,
}


class _Datasette(Datasette):  # type: ignore[misc]
    def __init__(self, site: Site) -> None:
        self.site = site
        super().__init__(
            metadata=_metadata(site.name),
            settings=_SETTINGS,
            template_dir=str(TEMPLATES / "datasette"),
            static_mounts=[("-/tapbench", str(STATIC))],
        )
        functions: dict[str, Callable[..., str]] = {
            "tapbench_navigation": self._navigation,
            "tapbench_footer": lambda: Markup(render("_zone_and_sign_out.html", in_utc=True)),
            "tapbench_download_link": download_link,
        }
        adapt(self, site.database, site.name, functions)

    def _navigation(self, table: object, request: Request | None) -> Markup:
        rater = raters.remembered(request)
        return Markup(render("_navigation.html", tables_url=self.site.tables_url, section="Tables", rater=rater))


class _Plugin:
    """Datasette keeps its plugins for the whole process, so each hook leaves any other instance alone."""

    __name__ = "tapbench.web"

    @hookimpl  # type: ignore[untyped-decorator]
    def skip_csrf(self, datasette: Datasette) -> bool:
        """Skip Datasette's CSRF check, since the gate has checked the origin."""
        return isinstance(datasette, _Datasette)

    @hookimpl  # type: ignore[untyped-decorator]
    def register_routes(self, datasette: Datasette) -> list[tuple[str, object]]:
        routes = ROUTES if isinstance(datasette, _Datasette) else ()
        return [(f"^{pattern}$", handler(datasette.site, method, view)) for method, pattern, view in routes]

    @hookimpl  # type: ignore[untyped-decorator]
    def register_facet_classes(self) -> list[type]:
        """Register the facet for every instance. Only ours has metadata that uses it."""
        return [LatestFacet]

    @hookimpl  # type: ignore[untyped-decorator]
    def filters_from_request(self, table: str) -> None:
        """Add no filter, but note the table. Datasette calls this just before it reads a page of rows."""
        shown_table.set(table)

    @hookimpl  # type: ignore[untyped-decorator]
    def render_cell(self, datasette: Datasette, column: str, value: object) -> Markup | None:
        return cells.cell(column, value) if isinstance(datasette, _Datasette) else None


async def create_app(site: Site) -> ASGIApp:
    if not pm.has_plugin(_Plugin.__name__):
        pm.register(_Plugin(), _Plugin.__name__)
    datasette = _Datasette(site)
    await datasette.invoke_startup()
    return Gate(CsvDownloads(datasette.app()), site.access, inline_script_hashes(datasette))


def _metadata(name: str) -> dict[str, Any]:
    """Return the bundled metadata for a database of this name, with facets that count only the latest rows."""
    metadata: dict[str, Any] = json.loads(bundled("datasette-metadata.json").read_text(encoding="utf-8"))
    database = metadata["databases"]["tapbench"]
    for table in database["tables"].values():
        table["facets"] = [{LatestFacet.type: column} for column in table.get("facets", ())]
    return metadata | {"databases": {name: database}}
