"""Everything that relies on parts of Datasette that it does not document.

tests/web/test_datasette_internals.py names each such part, and fails if a release of Datasette changes it.
"""

import base64
import hashlib
import re
import sqlite3
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from datasette.app import Datasette
from datasette.database import Database, QueryInterrupted, Results
from datasette.facets import ColumnFacet
from datasette.plugins import pm
from datasette.utils import escape_sqlite, sqlite_timelimit
from datasette.views.base import DatasetteError
from markupsafe import Markup

from tapbench.output.text import safe
from tapbench.web.cells import row_link

_COUNT_TIMEOUT_MS = 250
_MAX_COUNTED_ROWS = 50_000
_FACET_ROWS = 20_000
_MAX_QUERY_ROWS = 200_000

wants_all_rows = ContextVar("wants_all_rows", default=False)
"""Set during a download. Datasette goes through a table by pages, but would cut a query's result at 1,000 rows."""


def adapt(datasette: Datasette, database: Path, name: str, functions: Mapping[str, Callable[..., str]]) -> None:
    """Give Datasette its one database and the functions that our templates call, and silence its needless output."""
    datasette.remove_database("_memory")
    datasette.add_database(_ReadOnlyDatabase(datasette, str(database), is_mutable=True), name)
    datasette.jinja_env.globals |= {**functions, "tapbench_link_rows": _link_rows}
    datasette.jinja_env.finalize = _spelled_out
    # With rich installed, Datasette prints a traceback for every 404, with the local variables and so with prompts.
    pm.get_plugin("datasette.handle_exception").rich = None
    # A mistyped filter or facet makes its table page drop the queries that it had prepared.
    warnings.filterwarnings("ignore", r"coroutine '(\w+Facet|TableView)\.", RuntimeWarning)


def _spelled_out(value: object) -> object:
    """Spell out control characters in what no hook reaches: facets, the labels of foreign keys, and headings."""
    if isinstance(value, Markup):
        return Markup(safe(value))
    return safe(value) if isinstance(value, str) else value


class _ReadOnlyDatabase(Database):  # type: ignore[misc]
    def connect(self, write: bool = False) -> sqlite3.Connection:
        """Connect read-only. Datasette's own method leaves the path unescaped, so that a `#` or `?` would end it."""
        return sqlite3.connect(f"{Path(self.path).absolute().as_uri()}?mode=ro", uri=True, check_same_thread=False)

    async def execute(self, sql: str, params: object = None, truncate: bool = False, **options: Any) -> Any:
        """Run the SQL, with a short time limit for Datasette's own counts. Only the user's SQL has `truncate`."""
        if truncate and wants_all_rows.get():
            return await self.execute_fn(lambda connection: self._all_rows(connection, sql, params))
        if not truncate and sql.startswith(("select count(*) from", "select (select count(*) from")):
            options["custom_time_limit"] = options.get("custom_time_limit") or _COUNT_TIMEOUT_MS
        return await super().execute(sql, params, truncate, **options | {"log_sql_errors": False})

    def _all_rows(self, connection: sqlite3.Connection, sql: str, params: Any) -> Any:
        """Read a whole result into memory, or refuse: a download must not end early with no sign."""
        try:
            with sqlite_timelimit(connection, self.ds.sql_time_limit_ms):
                cursor = connection.execute(sql, params or {})
                rows = cursor.fetchmany(_MAX_QUERY_ROWS + 1)
        except sqlite3.DatabaseError as error:
            raise DatasetteError(f"The query failed: {error}.", status=400) from error
        if len(rows) > _MAX_QUERY_ROWS:
            advice = "Narrow it, or download a table, which has no limit."
            raise DatasetteError(f"The query gives more than {_MAX_QUERY_ROWS:,} rows. {advice}", status=400)
        return Results(rows, False, cursor.description)

    async def table_counts(self, limit: int = 10) -> dict[str, int | None]:
        """Count rows up to a limit, since SQLite cannot interrupt a plain count. None shows as "Many rows"."""
        counts: dict[str, int | None] = {}
        for table in await self.table_names():
            sql = f"select count(*) from (select 1 from {escape_sqlite(table)} limit {_MAX_COUNTED_ROWS + 1})"
            try:
                count = (await self.execute(sql)).single_value()
                counts[table] = count if count <= _MAX_COUNTED_ROWS else None
            except (QueryInterrupted, sqlite3.DatabaseError):
                counts[table] = None
        return counts

    async def view_names(self) -> list[str]:
        """List the views, without those of the search index. Metadata can hide a table, but not a view."""
        return [name for name in await super().view_names() if not name.startswith("search_")]


class LatestFacet(ColumnFacet):  # type: ignore[misc]
    """Counts only the latest matching rows, and says so beside its name. Datasette's own times out on a large table."""

    type = "latest"
    sql: str

    async def suggest(self) -> list[Any]:
        return []

    async def facet_results(self) -> tuple[list[dict[str, Any]], list[str]]:
        whole = self.row_count is not None and self.row_count <= _FACET_ROWS
        if not whole:
            # This is the page's own order, so it has an index.
            self.sql += f" order by {self.metadata.get('sort_desc', 'rowid')} desc limit {_FACET_ROWS}"
        results, timed_out = await super().facet_results()
        return [each | {"type": "column" if whole else f"latest {_FACET_ROWS:,} rows"} for each in results], timed_out


def _link_rows(table: str, rows: Iterable[Any]) -> str:
    """Link each row's id to our page for it. Datasette has no hook for this, so our table template calls it."""
    for row in rows:
        for cell in row.cells:
            if cell["column"] == "id":
                cell["value"] = row_link(table, cell["raw"]) or cell["value"]
    return ""


def inline_script_hashes(datasette: Datasette) -> list[str]:
    """Return the CSP hashes of Datasette's two inline scripts: its SQL editor's, and a setting on table pages."""
    source, *_ = datasette.jinja_env.loader.get_source(datasette.jinja_env, "_codemirror_foot.html")
    scripts = [*re.findall("<script>(.*?)</script>", source, re.DOTALL), "DATASETTE_ALLOW_FACET = true;"]
    return [f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'" for script in scripts]
