"""Who is rating in this browser: the name in `?rater=`, else the one that a cookie remembers, else the user's own."""

from collections.abc import Mapping
from urllib.parse import quote, unquote

from datasette import Request, Response

from tapbench.ratings import default_rater

_COOKIE = "tapbench_rater"  # static/rater.js writes it too
_YEAR_S = 365 * 86400


def named_in(query: Mapping[str, str]) -> str:
    return query.get("rater", "").strip()


def remembered(request: Request | None) -> str:
    return unquote(request.cookies.get(_COOKIE, "") if request else "").strip() or default_rater()


def remember(response: Response, rater: str) -> None:
    response.set_cookie(_COOKIE, quote(rater, safe=""), max_age=_YEAR_S, samesite="lax")
