"""Everything that relies on parts of Datasette that it does not document.

tests/web/test_datasette_internals.py names each such part, and fails if a release of Datasette changes it.
"""

import asyncio
import base64
import contextlib
import hashlib
import re
import sqlite3
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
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
_PAGE_LIMIT = re.compile(r" limit (\d+)$")


class _Download:
    """Reads all of one result through one cursor. Datasette cuts a query at 1,000 rows."""

    def __init__(self) -> None:
        self.cursor: sqlite3.Cursor | None = None
        self._page_rows = 0
        self._read_ahead: list[sqlite3.Row] = []

    def read(self, database: "_ReadOnlyDatabase", sql: str, params: Any, is_table: bool) -> Any:
        """Return a table's next page and the row after it, as Datasette expects, or the whole of a query's result."""
        is_first = self.cursor is None
        if self.cursor is None:
            connection = database.connect()
            connection.row_factory, connection.text_factory = sqlite3.Row, lambda raw: raw.decode(errors="replace")
            self.cursor = connection.cursor()
            limit = _PAGE_LIMIT.search(sql) if is_table else None
            sql, self._page_rows = (sql[: limit.start()], int(limit[1])) if limit else (sql, _MAX_QUERY_ROWS + 1)
        try:
            with sqlite_timelimit(self.cursor.connection, database.ds.sql_time_limit_ms):
                if is_first:
                    self.cursor.execute(sql, params or {})
                rows = self._read_ahead + self.cursor.fetchmany(self._page_rows - len(self._read_ahead))
        except sqlite3.DatabaseError as error:
            raise DatasetteError(f"The query failed: {error}.", status=400) from error
        if len(rows) > _MAX_QUERY_ROWS:
            advice = "Narrow it, or download a table, which has no limit."
            raise DatasetteError(f"The query gives more than {_MAX_QUERY_ROWS:,} rows. {advice}", status=400)
        self._read_ahead = rows[-1:]
        return Results(rows, False, self.cursor.description)


_download: ContextVar[_Download | None] = ContextVar("download", default=None)
shown_table: ContextVar[str | None] = ContextVar("shown_table", default=None)
"""The table or view whose rows this request asks for. None for a query, whose SQL is the user's own."""


@contextlib.contextmanager
def all_rows() -> Iterator[None]:
    """Make the CSV request that is answered within this block read every row of its table or query."""
    download = _Download()
    before = _download.set(download)
    try:
        yield
    finally:
        _download.reset(before)
        if download.cursor:
            download.cursor.connection.close()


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
        if truncate and (download := _download.get()):
            return await asyncio.to_thread(download.read, self, sql, params, "page_size" in options)
        if truncate and (table := shown_table.get()):
            sql = await self._with_ties_broken(sql, table)
        if not truncate and sql.startswith(("select count(*) from", "select (select count(*) from")):
            options["custom_time_limit"] = options.get("custom_time_limit") or _COUNT_TIMEOUT_MS
        return await super().execute(sql, params, truncate, **options | {"log_sql_errors": False})

    async def _with_ties_broken(self, sql: str, table: str) -> str:
        """End a table's sort order with its key.

        Datasette does so only from the second page on. With the first in another order, "Next page" would lose and
        repeat the rows that tie. A view is paged by offset, in one order throughout.
        """
        if not (limit := _PAGE_LIMIT.search(sql)) or await self.get_view_definition(table):
            return sql
        key = ", ".join(map(escape_sqlite, await self.primary_keys(table))) or "rowid"
        order = sql[: limit.start()]
        return sql if order.endswith(f" {key}") else f"{order}, {key}{limit[0]}"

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
