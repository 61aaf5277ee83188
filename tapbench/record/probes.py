"""Asks a llama-server questions that need no generation: /props, /apply-template, /tokenize and /v1/models.

None of them loads a model. A router would load one to answer, unless told `autoload=false`, and a sleeping server would
wake to count tokens, so it is not asked to. /slots is never touched: polling it keeps an abandoned request running.
"""

import asyncio
import contextlib
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

import httpx

from tapbench.endpoint import Endpoint
from tapbench.store.snapshots import Snapshot
from tapbench.transport import Headers, Transport
from tapbench.wire import jsontext
from tapbench.wire.convert import chat_body
from tapbench.wire.model import Message, Tool
from tapbench.wire.shapes import Object, as_count, as_object, as_objects, as_text

TIMEOUT_S = 2.0
_LONGEST_ANSWER = 16 * 2**20
_ANY_MESSAGES = (Message("system", "Be brief."), Message("user", "Hello."))


class Silent(Exception):
    """The server did not answer a probe in time."""


@dataclass(frozen=True, slots=True)
class Address:
    transport: Transport
    endpoint: Endpoint
    headers: Headers
    """The key, if the server wants one."""
    timeout_s: float = TIMEOUT_S

    async def ask(self, path: str, body: bytes | None = None) -> tuple[int | None, Object]:
        """Return the status (None if unreachable) and the JSON object of a 200. Raise Silent on a timeout."""
        # llama-server gives a kept connection one of its few threads, which traffic may need.
        headers = [*self.headers, (b"user-agent", b"tapbench"), (b"connection", b"close")]
        if body is not None:
            headers += [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        method, target = "GET" if body is None else "POST", self.endpoint.path_for(path)
        try:
            async with asyncio.timeout(self.timeout_s):
                response = await self.transport.send(self.endpoint, method, target, headers, body or b"")
                async with contextlib.aclosing(response):
                    return response.status_code, await _object_in(response) if response.status_code == 200 else {}
        except TimeoutError:
            raise Silent from None
        except httpx.TransportError:
            return None, {}


@dataclass(frozen=True, slots=True)
class Llama:
    """A llama-server, or one model of a router, as it has just described itself."""

    address: Address
    snapshot: Snapshot
    identity: bytes
    """A hash of all of /props, which in current builds differs from one start of the server to the next."""
    routed_model: str | None
    asleep: bool

    async def tools(self, tools: Sequence[Tool]) -> tuple[bool | None, int | None, int | None]:
        """Return whether the prompt is the same without the tools, and its tokens with and without them."""
        full = await self.render(chat_body(self.routed_model, _ANY_MESSAGES, tools))
        bare = None if full is None else await self.render(chat_body(self.routed_model, _ANY_MESSAGES))
        if full is None or bare is None:
            return None, None, None
        tokens = await self.count(full)
        return full == bare, tokens, tokens if full == bare or tokens is None else await self.count(bare)

    async def render(self, chat_request: bytes) -> str | None:
        return as_text((await self._post("/apply-template", chat_request)).get("prompt")) or None

    async def count(self, text: str) -> int | None:
        fields = {"content": text} | ({"model": self.routed_model} if self.routed_model else {})
        tokens = (await self._post("/tokenize", jsontext.dumps(fields).encode())).get("tokens")
        return len(tokens) if isinstance(tokens, list) else None

    async def training_context(self) -> int | None:
        _, listing = await self.address.ask("/v1/models")
        models = (each for each in as_objects(listing.get("data")) if self.routed_model in (None, each.get("id")))
        return as_count(as_object(next(models, {}).get("meta")).get("n_ctx_train")) or None

    async def _post(self, path: str, body: bytes) -> Object:
        if self.asleep:
            return {}
        return (await self.address.ask(path + ("?autoload=false" if self.routed_model else ""), body))[1]


async def find(address: Address, model: str | None) -> Llama | bool:
    """Identify a llama-server. If there is none, return whether to ask again soon. Raise Silent on a timeout."""
    status, props = await address.ask("/props")
    routed = props.get("role") == "router"
    if routed and model:
        status, props = await address.ask(f"/props?model={quote(model, safe='')}&autoload=false")
    settings = props.get("default_generation_settings")
    if not isinstance(settings, dict) or props.get("role") == "router":
        return routed or status in (None, 503)
    template, supports = as_text(props.get("chat_template")), as_object(props.get("chat_template_caps"))
    described = Snapshot(
        model_file=as_text(props.get("model_path")) or as_text(settings.get("model")) or None,
        template_hash=hashlib.sha256(template.encode()).hexdigest()[:16] if template else None,
        context=as_count(settings.get("n_ctx")) or None,
        slots=as_count(props.get("total_slots")),
        build=as_text(props.get("build_info")) or None,
        supports_tools=supports["supports_tools"] if isinstance(supports.get("supports_tools"), bool) else None,
    )
    asleep = props.pop("is_sleeping", None) is True
    return Llama(address, described, hashlib.sha256(repr(props).encode()).digest(), model if routed else None, asleep)


async def snapshot(transport: Transport, endpoint: Endpoint, headers: Headers, model: str | None) -> Snapshot | None:
    """Describe a llama-server. Return None for another server, no answer, or a router without this model loaded."""
    try:
        found = await find(Address(transport, endpoint, headers), model)
    except Silent:
        return None
    return found.snapshot if isinstance(found, Llama) else None


async def _object_in(response: httpx.Response) -> Object:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > _LONGEST_ANSWER:
            return {}
    return as_object(jsontext.loads_or_none(bytes(body)))
