"""The default facets of a table page. Datasette's own count every row, and on a large table they time out.

These count the latest rows that match, and then say so in their type, which Datasette shows beside the name.
"""

from typing import Any

from datasette.facets import ColumnFacet

_WINDOW = 20_000


class LatestFacet(ColumnFacet):  # type: ignore[misc]
    type = "latest"
    sql: str

    async def suggest(self) -> list[Any]:
        return []

    async def facet_results(self) -> tuple[list[dict[str, Any]], list[str]]:
        whole = self.row_count is not None and self.row_count <= _WINDOW
        if not whole:
            # The page's own order, for which an index serves.
            self.sql += f" order by {self.metadata.get('sort_desc', 'rowid')} desc limit {_WINDOW}"
        results, timed_out = await super().facet_results()
        return [each | {"type": "column" if whole else f"latest {_WINDOW:,} rows"} for each in results], timed_out


def windowed(table: dict[str, Any]) -> dict[str, Any]:
    """A table's metadata, with its facets turned into these."""
    return table | {"facets": [{LatestFacet.type: column} for column in table.get("facets", ())]}
