"""Decides when the server must see the Host of a web page's request, in place of its own address.

A page can point its own domain at this machine (DNS rebinding). Ollama stops that by refusing a Host that it does not
know, which a proxy that always rewrites Host would undo. But the server knows none of the names under which people
reach the proxy either. So Host is passed on only where the request could be such a page's.
"""

import ipaddress
import socket

from tapbench.proxy.known_hosts import host_name, is_known_host
from tapbench.transport import Headers
from tapbench.wire.from_pages import PAGE_HEADERS

_PAGE_HEADERS = frozenset(name.encode() for name in PAGE_HEADERS)
_FORWARDING = (b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip")
# Nobody can register a name under these, so no stranger's DNS answers for it.
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".home", ".home.arpa", ".localdomain", ".corp")


class PageHost:
    def __init__(self, listening_on: str) -> None:
        self._own_names = (listening_on, socket.gethostname())
        self._is_exposed = not is_known_host(listening_on) and not is_known_host(f"[{listening_on}]")

    def to_pass_on(self, headers: Headers, port: int) -> list[tuple[bytes, bytes]]:
        """Return the Host header if the server must see it, or else nothing. `port` is the one that was reached."""
        for name, _ in headers:
            if name in _PAGE_HEADERS:
                given = {name: value.decode("latin-1") for name, value in headers}
                host = given.get(b"host", "")
                return [(b"host", host.encode("latin-1"))] if self._may_be_rebound(host, given, port) else []
        return []

    def _may_be_rebound(self, host: str, headers: dict[bytes, str], port: int) -> bool:
        if not host or is_known_host(host, self._own_names) or _is_private(host_name(host)):
            return False
        # A rebinding page has the proxy as its own origin: plain HTTP, with this Host. It can hide that as `null`.
        origin = headers.get(b"origin", "null").lower()
        is_other_origin = origin not in ("null", f"http://{host.lower()}") or (
            b"origin" not in headers and headers.get(b"referer", "").startswith("https://")
        )
        is_forwarded, has_other_port = any(name in headers for name in _FORWARDING), not host.endswith(f":{port}")
        if is_other_origin:  # the server's CORS judges it, if it came by a LAN name or through a reverse proxy
            return not (self._is_exposed or is_forwarded or has_other_port)
        return not (is_forwarded and has_other_port)  # a page can add such a header, but cannot choose Host's port


def _is_private(name: str) -> bool:
    """Check for an address, or a name that public DNS cannot hold, such as Docker's and those of a LAN."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return bool(name) and ("." not in name or name.endswith(_PRIVATE_DOMAINS))
    return True
