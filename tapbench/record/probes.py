"""Carries a server file's questions over the network. What may be asked is up to each file in `tapbench.servers`."""

import asyncio
import contextlib
import dataclasses
from dataclasses import dataclass

import httpx

from tapbench.endpoint import Endpoint
from tapbench.record.key_echoes import key_among, masked_body
from tapbench.servers.asking import NoAnswer, ProbeAnswer
from tapbench.transport import Headers, Transport
from tapbench.wire import jsontext
from tapbench.wire.shapes import Object, as_object

TIMEOUT_S = 2.0
_RENDERING_FACTOR = 3
"""A question with a body may take this much longer: Ollama tokenizes a prompt again for each message that it drops."""
_LONGEST_ANSWER = 16 * 2**20


@dataclass(frozen=True, slots=True)
class Address:
    """The `Asker` of a server at a URL."""

    transport: Transport
    endpoint: Endpoint
    headers: Headers
    """The key, if the server wants one."""
    timeout_s: float = TIMEOUT_S

    @property
    def prefix(self) -> str:
        return self.endpoint.prefix

    def under(self, prefix: str) -> "Address":
        return dataclasses.replace(self, endpoint=dataclasses.replace(self.endpoint, prefix=prefix))

    async def ask(self, path: str, body: Object | None = None) -> ProbeAnswer:
        # llama-server gives a kept connection one of its few threads, which traffic may need.
        headers = [*self.headers, (b"user-agent", b"tapbench"), (b"connection", b"close")]
        content = b"" if body is None else jsontext.dumps(body).encode()
        if content:
            headers += [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(content))]
        method, target = "POST" if content else "GET", self.endpoint.path_for(path)
        try:
            async with asyncio.timeout(self.timeout_s * (_RENDERING_FACTOR if content else 1)):
                response = await self.transport.send(self.endpoint, method, target, headers, content)
                async with contextlib.aclosing(response):
                    status = response.status_code
                    answer = await _body_of(response) if status == 200 else b""
        except TimeoutError:
            raise NoAnswer from None
        except httpx.TransportError:
            return ProbeAnswer(None, {})
        keys = (value.decode("latin-1").removeprefix("Bearer ") for _, value in self.headers)
        # A key that the question itself holds is part of a prompt, which must be compared as it was rendered.
        if (key := key_among(keys, self.headers)) and key.encode() not in content:
            answer = masked_body(answer, key)
        return ProbeAnswer(status, as_object(jsontext.loads_or_none(answer)))


async def _body_of(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > _LONGEST_ANSWER:
            return b""
    return bytes(body)
