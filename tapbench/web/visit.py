"""One request to one of our pages or routes. Each runs on a thread, with a connection of its own."""

import asyncio
import json
import sqlite3
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import urlencode

from datasette import Request, Response
from datasette.utils import tilde_encode

from tapbench.config import Config
from tapbench.errors import NotFound, TapbenchError, UsageError
from tapbench.ratings import names_shown
from tapbench.store.database import Db, opened
from tapbench.web import raters
from tapbench.web.access import Access
from tapbench.web.form_words import reworded
from tapbench.web.jobs import Jobs
from tapbench.web.render import render


@dataclass(frozen=True, slots=True)
class Site:
    database: Path
    config: Config
    proxy_url: str | None = None
    """None when the UI runs alone."""
    access: Access = field(default_factory=Access)
    upstreams: Mapping[str, str] = field(default_factory=dict)
    """The URL of each of the proxy's upstreams, by its name."""
    jobs: Jobs = field(default_factory=Jobs)

    @property
    def name(self) -> str:
        """Return the name that plain Datasette would give the database, so that links are the same."""
        return self.database.stem if self.database.stem not in ("-", "_internal") else "tapbench"

    @property
    def tables_url(self) -> str:
        return f"/{tilde_encode(self.name)}"


@dataclass(frozen=True, slots=True)
class Visit:
    site: Site
    db: Db
    path: Mapping[str, str]
    """The named parts of the route."""
    query: Mapping[str, str]
    body: bytes
    rater: str

    @property
    def id(self) -> int:
        return int(self.path["id"])

    def number(self, name: str) -> int | None:
        text = self.query.get(name)
        if text and not (text.isascii() and text.isdigit() and len(text) <= 18):
            raise UsageError(f"{name} must be a whole number.")
        return int(text) if text else None

    def address(self, path: str, kept: Iterable[str] = (), **changes: object) -> str:
        """Build a link that keeps the `kept` parameters of this request. A change to None leaves one out."""
        parts = {name: self.query.get(name) for name in kept} | changes
        query = urlencode({name: value for name, value in parts.items() if value not in (None, "")})
        return f"{path}?{query}" if query else path

    def mark_revealed(self, trial_ids: Iterable[int | None]) -> None:
        """Record that the rater has seen who gave these answers, so that later votes on them are not blind."""
        names_shown(self.db, set(filter(None, trial_ids)), self.rater)

    def page(self, template: str, **values: Any) -> Response:
        return Response.html(render(template, **{"tables_url": self.site.tables_url, "rater": self.rater, **values}))


View: TypeAlias = Callable[[Visit], Response]


def as_json(data: object, status: int = 200) -> Response:
    """Build a JSON response. Dataclasses become objects, as they do under the commands' --json."""
    return Response(json.dumps(data, default=asdict), status, content_type="application/json; charset=utf-8")


def handler(site: Site, method: str | None, view: View) -> Callable[[Request], Awaitable[Response]]:
    def answer(request: Request, body: bytes) -> Response:
        query = {name: request.args[name] for name in request.args}
        try:
            with opened(site.database) as db:
                return view(Visit(site, db, request.url_vars, query, body, _rater(request)))
        except TapbenchError as error:
            status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, UsageError) else 409
            return _failure(site, request, status, str(error))
        except sqlite3.OperationalError as error:
            return _failure(site, request, 503, f"the database failed: {error}.")

    async def handle(request: Request) -> Response:
        if method and request.method.replace("HEAD", "GET") != method:
            refusal = _failure(site, request, 405, f"this route takes only {method} requests.")
            refusal.headers["allow"] = method
            return refusal
        response = await asyncio.to_thread(answer, request, await request.post_body())
        if (rater := raters.named_in(request.args)) and not request.path.startswith("/-/api/"):
            raters.remember(response, rater)
        return response

    return handle


def _rater(request: Request) -> str:
    return raters.named_in(request.args) or raters.remembered(request)


def _failure(site: Site, request: Request, status: int, message: str) -> Response:
    if request.path.startswith("/-/api/"):
        return as_json({"error": reworded(message) if "x-tapbench-form" in request.headers else message}, status)
    values = {"tables_url": site.tables_url, "rater": _rater(request), "status": status, "message": message}
    return Response.html(render("failure.html", **values), status)
