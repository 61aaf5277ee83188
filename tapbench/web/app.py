"""Datasette over one database, with the plugin that adds our pages to it and puts the gate in front of it all."""

import base64
import hashlib
import json
import re
import sqlite3
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datasette import hookimpl
from datasette.app import Datasette
from datasette.database import Database, QueryInterrupted
from datasette.plugins import pm
from datasette.utils import escape_sqlite
from markupsafe import Markup
from starlette.types import ASGIApp

from tapbench.files import bundled
from tapbench.web import cells, facets
from tapbench.web.gate import Gate
from tapbench.web.render import STATIC, TEMPLATES, render
from tapbench.web.routes import ROUTES
from tapbench.web.visit import Site, handler

_COUNT_MS = 250
_MOST_LISTED_ROWS = 50_000
_SETTINGS = {
    "allow_download": False,
    "default_cache_ttl": 0,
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
        self.remove_database("_memory")
        self.add_database(_Database(self, str(site.database), is_mutable=True), site.name)
        self.jinja_env.globals |= {"tapbench_navigation": self._navigation, "tapbench_link_rows": cells.link_rows}

    def _navigation(self, table: object) -> Markup:
        section = "Conversations" if table == "conversations" else "Tables"
        return Markup(render("_navigation.html", tables_url=self.site.tables_url, section=section))


class _Database(Database):  # type: ignore[misc]
    def connect(self, write: bool = False) -> sqlite3.Connection:
        """Always read-only. Datasette's own puts the path in a URI unescaped, where a `#` or `?` would end it."""
        return sqlite3.connect(f"{Path(self.path).absolute().as_uri()}?mode=ro", uri=True, check_same_thread=False)

    async def execute(self, sql: str, params: object = None, truncate: bool = False, **options: Any) -> Any:
        """A page can do without a count of its own that is slow. The user's SQL, which is truncated, gets its time."""
        if not truncate and sql.startswith(("select count(*) from", "select (select count(*) from")):
            options["custom_time_limit"] = options.get("custom_time_limit") or _COUNT_MS
        return await super().execute(sql, params, truncate, **options | {"log_sql_errors": False})

    async def table_counts(self, limit: int = 10) -> dict[str, int | None]:
        """SQLite cannot interrupt a plain count, so Datasette's time limit is no help. None shows as "Many rows"."""
        counts: dict[str, int | None] = {}
        for table in await self.table_names():
            sql = f"select count(*) from (select 1 from {escape_sqlite(table)} limit {_MOST_LISTED_ROWS + 1})"
            try:
                count = (await self.execute(sql)).single_value()
                counts[table] = count if count <= _MOST_LISTED_ROWS else None
            except (QueryInterrupted, sqlite3.DatabaseError):
                counts[table] = None
        return counts

    async def view_names(self) -> list[str]:
        """Metadata can hide a table, but not a view."""
        return [name for name in await super().view_names() if not name.startswith("search_")]


class _Plugin:
    """Datasette keeps its plugins for the whole process, so each hook leaves any other instance alone."""

    __name__ = "tapbench.web"

    @hookimpl  # type: ignore[untyped-decorator]
    def asgi_wrapper(self, datasette: Datasette) -> Callable[[ASGIApp], ASGIApp] | None:
        if not isinstance(datasette, _Datasette):
            return None
        return lambda app: Gate(app, datasette.site.access, _inline_script_hashes(datasette))

    @hookimpl  # type: ignore[untyped-decorator]
    def skip_csrf(self, datasette: Datasette) -> bool:
        """The gate has checked the origin."""
        return isinstance(datasette, _Datasette)

    @hookimpl  # type: ignore[untyped-decorator]
    def register_routes(self, datasette: Datasette) -> list[tuple[str, object]]:
        routes = ROUTES if isinstance(datasette, _Datasette) else ()
        return [(f"^{pattern}$", handler(datasette.site, method, view)) for method, pattern, view in routes]

    @hookimpl  # type: ignore[untyped-decorator]
    def register_facet_classes(self) -> list[type]:
        """No other instance's metadata asks for it."""
        return [facets.LatestFacet]

    @hookimpl  # type: ignore[untyped-decorator]
    def render_cell(self, datasette: Datasette, column: str, value: object) -> Markup | None:
        return cells.cell(column, value) if isinstance(datasette, _Datasette) else None


async def create_app(site: Site) -> ASGIApp:
    if not pm.has_plugin(_Plugin.__name__):
        pm.register(_Plugin(), _Plugin.__name__)
    # With rich installed, Datasette prints a traceback for every 404, with the local variables and so with prompts.
    pm.get_plugin("datasette.handle_exception").rich = None
    # A mistyped filter or facet makes its table page drop the queries that it had prepared.
    warnings.filterwarnings("ignore", r"coroutine '(\w+Facet|TableView)\.", RuntimeWarning)
    datasette = _Datasette(site)
    await datasette.invoke_startup()
    app: ASGIApp = datasette.app()
    return app


def _metadata(name: str) -> dict[str, Any]:
    metadata: dict[str, Any] = json.loads(bundled("datasette-metadata.json").read_text(encoding="utf-8"))
    described = metadata["databases"]["tapbench"]
    tables = {table: facets.windowed(about) for table, about in described["tables"].items()}
    return metadata | {"databases": {name: described | {"tables": tables}}}


def _inline_script_hashes(datasette: Datasette) -> list[str]:
    """The two inline scripts that Datasette's pages need: its SQL editor's, and one setting on table pages."""
    source, *_ = datasette.jinja_env.loader.get_source(datasette.jinja_env, "_codemirror_foot.html")
    scripts = [*re.findall("<script>(.*?)</script>", source, re.DOTALL), "DATASETTE_ALLOW_FACET = true;"]
    return [f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'" for script in scripts]
