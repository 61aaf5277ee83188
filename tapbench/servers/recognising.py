"""Says which server answered an exchange, and through which gateway: by its probes, or else by the reply itself."""

import dataclasses
import functools
import re

from tapbench.diagnose.observation import Observation
from tapbench.diagnose.traits import ErrorRow
from tapbench.servers import UNKNOWN, known_servers, server_named
from tapbench.servers.base import Server, Sign

_FINGERPRINT = re.compile(rb'"system_fingerprint": ?"([\w.+-]{1,120})"')


def fingerprint_in(body: bytes) -> str | None:
    """Find the `system_fingerprint` near either end of a reply's decoded body."""
    match = _FINGERPRINT.search(body[:1000] + body[-1500:])
    return match[1].decode() if match else None


def recognise(seen: Observation) -> Observation:
    """Return the exchange with its server and gateway filled in, and its figures read as that server means them.

    A weak sign, such as a port, chooses the words of a fix. It does not set `server_name`, which is stored.
    """
    sign, server = likeliest(seen)
    if seen.facts and seen.facts.kind:
        sign, server = Sign.NAME, server_named(seen.facts.kind)
    gateway_sign, gateway = likeliest(seen, gateways=True)
    if seen.facts and seen.facts.gateway:
        gateway_sign, gateway = Sign.NAME, server_named(seen.facts.gateway)
    in_front = gateway if gateway_sign >= Sign.SHAPE else None
    if in_front and sign == Sign.USUAL_PORT:
        server = UNKNOWN
    is_sure = sign >= Sign.SHAPE
    reply = server.read_figures(seen.reply, seen.request.dialect) if seen.request and is_sure else seen.reply
    name = server.name if is_sure else in_front.name if in_front else None
    return dataclasses.replace(
        seen, reply=reply, server=server, gateway=in_front, server_name=name, known_errors=_known_errors()
    )


def likeliest(seen: Observation, *, gateways: bool = False) -> tuple[Sign, Server]:
    """Return the server, or the gateway, that the exchange shows most surely."""
    surest = Sign.NONE, UNKNOWN
    for port_sign, server in _candidates(seen.upstream, gateways):
        if (sign := max(server.sign_in(seen), port_sign)) > surest[0]:
            surest = sign, server
    return surest


@functools.lru_cache(maxsize=32)
def _candidates(url: str, gateways: bool) -> list[tuple[Sign, Server]]:
    """List the servers, or the gateways, each with what the address alone says of it."""
    return [(_port_sign(each, url), each) for each in known_servers().values() if each.is_gateway == gateways]


@functools.cache
def _known_errors() -> tuple[ErrorRow, ...]:
    return tuple(row for server in known_servers().values() for row in server.errors)


def _port_sign(server: Server, url: str) -> Sign:
    """Many programs listen on 8000 and 8080, so those say nothing."""
    own = (port for port in server.usual_ports if port not in (8000, 8080))
    return Sign.USUAL_PORT if any(re.search(rf":{port}(/|$)", url) for port in own) else Sign.NONE
