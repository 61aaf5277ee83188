"""Recognises a recorded request that a web page sent, and that its server did not let in.

Any page can send a request to a local port. tapbench's own requests have no Origin and may have a key, so to send
such a request again would take it past the check that stopped it.
"""

from tapbench.wire.exchange import HeaderPairs, Received, header

PAGE_HEADERS = ("origin", "sec-fetch-site")
REFUSED = "it came from a web page, and the server did not accept it"
_DENYING = (401, 403, 421)


def was_refused_from_page(request_headers: HeaderPairs, received: Received) -> bool:
    """Check whether a page's request failed, other than in a way that shows the page to be welcome.

    An error that the server's CORS lets the page read is a failure like any agent's. With no reply, nothing was shown.
    """
    if not any(pair[0] in PAGE_HEADERS for pair in request_headers) or (received.status or 0) // 100 == 2:
        return False
    allowed = header(received.headers, "access-control-allow-origin")
    return received.status in _DENYING or allowed is None or allowed not in ("*", header(request_headers, "origin"))
