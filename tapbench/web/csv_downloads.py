"""Makes Datasette's CSV whole, and safe to open in a spreadsheet."""

import contextlib
import csv
import io
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tapbench.output.document import spreadsheet_text
from tapbench.web.datasette_internals import all_rows

_ROWS_PER_WRITE = 500
_MAX_CELL_CHARS = 2**31 - 1


class _Abandoned(BaseException):
    """Ends a download. Datasette would catch an Exception and write it into the file."""


class CsvDownloads:
    """Gives every row, unless `_size` or `_next` asks for one page. A cell that looks like a formula stays text."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        csv.field_size_limit(_MAX_CELL_CHARS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope["path"].endswith(".csv"):
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        query = [pair for pair in request.query_params.multi_items() if pair[0] != "_trace"]  # which makes it HTML
        is_whole = request.query_params.get("_size", "max") == "max" and "_next" not in request.query_params
        if is_whole:
            query += [("_stream", "on"), *[("_size", "max")] * ("_size" not in request.query_params)]
        rows: list[list[str]] = []
        is_csv = False

        async def send_rows(message: Message) -> None:
            nonlocal is_csv
            if message["type"] == "http.response.start":
                is_csv = message["status"] == 200
            elif is_csv:
                line = message.get("body", b"").decode()  # Datasette writes one row at a time
                if line and not line.endswith("\r\n"):
                    raise _Abandoned  # It wrote an error instead. A broken connection tells the browser so.
                rows.extend(csv.reader(io.StringIO(line, newline="")))
                if message.get("more_body") and len(rows) < _ROWS_PER_WRITE:
                    return
                if await request.is_disconnected():
                    raise _Abandoned
                message = {**message, "body": _written(rows)}
                rows.clear()
            await send(message)

        with all_rows() if is_whole else contextlib.nullcontext(), contextlib.suppress(_Abandoned):
            await self._app({**scope, "query_string": urlencode(query).encode()}, receive, send_rows)


def download_link(request_url: str) -> str:
    """Turn the CSV address that Datasette made for a page into one that saves all the rows as a file."""
    path, _, query = request_url.partition("?")
    kept = [part for part in query.split("&") if part and not part.startswith(("_next=", "_size="))]
    return f"{path}?{'&'.join([*kept, '_size=max', '_dl=on'])}"


def _written(rows: list[list[str]]) -> bytes:
    out = io.StringIO()
    csv.writer(out).writerows(map(spreadsheet_text, row) for row in rows)
    return out.getvalue().encode()
