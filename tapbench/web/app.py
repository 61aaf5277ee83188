"""Datasette over one database."""

from pathlib import Path

from datasette.app import Datasette
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp


async def create_app(database: Path) -> ASGIApp:
    datasette = Datasette([str(database)])
    await datasette.invoke_startup()
    return TrustedHostMiddleware(datasette.app(), ["127.0.0.1", "localhost"])
