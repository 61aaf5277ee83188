"""Which Host headers a local server answers.

A web page can point its own domain at 127.0.0.1 (DNS rebinding) and then read a local server as its own origin.
The browser still sends that domain as Host, so a server that holds recorded text answers only names it knows.
"""

import ipaddress
import re
from collections.abc import Collection

_HOST = re.compile(r"(?:\[(?P<literal>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::[0-9]{0,5})?")


def is_known_host(host_header: str | None, also: Collection[str] = ()) -> bool:
    """Check whether the header names localhost, a loopback address or one of `also`, on any port."""
    name = host_name(host_header or "")
    if not name:
        return False
    # An IPv6 address is given bare to a listener, and in brackets in a header.
    return name == "localhost" or _is_loopback(name) or any(name in (host_name(n), host_name(f"[{n}]")) for n in also)


def host_name(host: str) -> str:
    """Return a Host header's name or address, or nothing if it is malformed."""
    found = _HOST.fullmatch(host.lower())
    return (found["literal"] or found["name"].removesuffix(".")) if found else ""


def _is_loopback(name: str) -> bool:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
