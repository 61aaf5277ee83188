"""The access checks in front of every table, page, static file and API route.

In order: the Host must be known, a write must come from our own origin, and the token, if there is one, must be given.
Every reply, refusals included, leaves with headers under which nothing can load from elsewhere.
"""

import contextlib
import hmac
import ipaddress
from collections.abc import Sequence
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tapbench.proxy.known_hosts import is_known_host
from tapbench.web.access import HOSTS_VARIABLE, Access, signed_in
from tapbench.web.render import render

_READS = ("GET", "HEAD")
_SIGN_IN = "/-/sign-in"
_SIGN_OUT = "/-/sign-out"
_MAX_BODY_BYTES = 2**20
_SESSION_S = 30 * 86_400


class Gate:
    def __init__(self, app: ASGIApp, access: Access, script_hashes: Sequence[str]) -> None:
        self._app = app
        self._access = access
        # Datasette's pages have inline styles. A style can fetch nothing, since images and fonts are closed to it.
        policy = (
            f"default-src 'none'; script-src 'self' {' '.join(script_hashes)}; style-src 'self' 'unsafe-inline'; "
            "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        )
        self._headers = {
            "content-security-policy": policy,
            "x-frame-options": "DENY",
            "x-content-type-options": "nosniff",
            "x-dns-prefetch-control": "off",
            "referrer-policy": "same-origin",
            "cross-origin-resource-policy": "same-origin",
            "cache-control": "no-store",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [(name.lower(), value) for name, value in message.get("headers", ())]
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        await (await self._intercept(Request(scope, receive)) or self._app)(scope, receive, send_with_headers)

    async def _intercept(self, request: Request) -> Response | None:
        """Return a refusal or a sign-in reply, or None to let the request through."""
        if not self._is_known_host(request.headers.get("host")):
            return _refusal(request, 400, f"unknown Host. To be reached by another name, put it in ${HOSTS_VARIABLE}.")
        if request.method not in _READS and (refusal := _refuse_bad_write(request)):
            return refusal
        token = self._access.token
        signed_in.set(token is not None)
        if request.method == "POST" and request.scope["path"] == _SIGN_OUT:
            return _sign_out(request)
        if token is None:
            return None
        if request.method == "POST" and request.scope["path"] == _SIGN_IN:
            return await _sign_in(request, token)
        if _is_signed_in(request, token):
            return None
        if "text/html" in request.headers.get("accept", ""):
            query = request.scope["query_string"].decode(errors="replace")
            return _sign_in_page(request.scope["path"] + (f"?{query}" if query else ""), wrong=False)
        return _refusal(request, 401, "this needs the UI's token, as the header `Authorization: Bearer TOKEN`.")

    def _is_known_host(self, host: str | None) -> bool:
        """Check the Host. An exposed UI takes any IP address: a container hides its own, and only names are rebound."""
        also = self._access.hosts
        if self._access.exposed:
            with contextlib.suppress(ValueError):
                also += (str(ipaddress.ip_address(urlsplit(f"//{host}").hostname or "")),)
        return is_known_host(host, also)


def _refuse_bad_write(request: Request) -> Response | None:
    """Refuse a write from another origin or port, or of an unknown or excessive size. Scripts send no Origin."""
    headers = request.headers
    own = (None, f"http://{headers['host']}", f"https://{headers['host']}")
    if headers.get("origin") not in own or headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return _refusal(request, 403, "a page from another origin may not write here.")
    if "transfer-encoding" in headers:
        return _refusal(request, 411, "give the body's Content-Length.")
    if int(headers.get("content-length", 0)) > _MAX_BODY_BYTES:
        return _refusal(request, 413, "the body is larger than 1 MiB.")
    return None


def _cookie_name(request: Request) -> str:
    return f"tapbench_{request.scope['server'][1]}"


def _cookie(request: Request, token: str) -> tuple[str, str]:
    """Return the session cookie's name and value. Browsers send it to every port, so it does not hold the token."""
    return _cookie_name(request), hmac.new(token.encode(), b"session", "sha256").hexdigest()


def _secrets_match(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.strip().encode(errors="replace"), wanted.encode())


def _is_signed_in(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    name, session = _cookie(request, token)
    return (scheme.lower() == "bearer" and _secrets_match(given, token)) or _secrets_match(
        request.cookies.get(name, ""), session
    )


async def _sign_in(request: Request, token: str) -> Response:
    form = {name: values[0] for name, values in parse_qs((await request.body()).decode(errors="replace")).items()}
    then = form.get("then", "/")
    if not then.startswith("/") or then.startswith(("//", "/\\", _SIGN_IN)) or not then.isprintable():
        then = "/"
    if not _secrets_match(form.get("token", ""), token):
        return _sign_in_page(then, wrong=True)
    response = RedirectResponse(then, 303)
    secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(*_cookie(request, token), max_age=_SESSION_S, httponly=True, samesite="lax", secure=secure)
    return response


def _sign_out(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(_cookie_name(request), httponly=True)
    return response


def _sign_in_page(then: str, *, wrong: bool) -> Response:
    return HTMLResponse(render("sign_in.html", then=then, wrong=wrong), 401, {"www-authenticate": "Bearer"})


def _refusal(request: Request, status: int, message: str) -> Response:
    headers = {"www-authenticate": "Bearer"} if status == 401 else None
    if status == 401 and "x-tapbench-form" in request.headers:
        message = "Your sign-in has ended, so this was not sent. Try again, and give the token."
    if request.scope["path"].startswith("/-/api/"):
        return JSONResponse({"error": message}, status, headers)
    return PlainTextResponse(f"tapbench: {message}\n", status, headers)
