"""Has a running server render a request, checks that the rendering is of that request, and says what is missing."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from tapbench.diagnose.prompt_parts import PromptPart, parts_of
from tapbench.diagnose.proof import Proof, Rendering, prove
from tapbench.diagnose.tokens import ceiling_of_text, floor_of_text
from tapbench.servers.base import Running
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Message, Request
from tapbench.wire.parse import parse_request

_ANY_MESSAGES = (Message("system", "Be brief."), Message("user", "Hello."))


class Examined(NamedTuple):
    rendering: Rendering
    proof: Proof | None
    """None if the server's count shows that the rendering is not of the request."""


class ToolCost(NamedTuple):
    same_prompt: bool
    tokens_with: int | None
    tokens_without: int | None


async def examine_prompt(running: Running, request: Request, counted: int | None) -> Examined | None:
    """Render a request and judge it part by part. `counted` is its reply's count of the prompt, if it gave one."""
    parts = parts_of(request)
    rendering = await _render(running, request, parts, counted)
    if rendering is None:
        return None
    if counted and not _fits(rendering, counted):
        return Examined(rendering, None)
    proof = prove(parts, rendering)
    if running.server.truncates and rendering.uncut is None:
        proof = _with_oldest_as_cut(request, proof)
    least = floor_of_text(rendering.text) if rendering.text and rendering.tokens is None else None
    confirmed = rendering.exact or bool(counted and rendering.tokens)
    return Examined(rendering, dataclasses.replace(proof, least_tokens=least, confirmed=confirmed))


async def prompt_text(running: Running, request: Request, counted: int) -> str | None:
    """Render an answered request. Return None unless the server gives a text that fits its reply's count."""
    rendering = await _render(running, request, parts_of(request), counted)
    return rendering.text if rendering and _fits(rendering, counted) else None


async def _render(
    running: Running, request: Request, parts: Sequence[PromptPart], counted: int | None
) -> Rendering | None:
    # The server holds part of such a prompt, or would download the image again.
    if request.previous_response_id or any(p.kind == "image" and p.text.startswith("http") for p in parts):
        return None
    return await running.render(request, counted)


async def cost_of_tools(running: Running, request: Request) -> ToolCost | None:
    """Render two short messages with the request's tools and without them."""
    spec = DIALECTS[request.dialect]
    bare = {"model": request.model, spec.items_key: spec.write_items(_ANY_MESSAGES, 0)}
    tools = {key: request.as_sent[key] for key in ("tools", "functions") if key in request.as_sent}
    full = await running.render(parse_request(request.dialect, dumps(bare | tools).encode())) if tools else None
    empty = await running.render(parse_request(request.dialect, dumps(bare).encode())) if full else None
    if not (full and empty and full.text and empty.text):
        return None
    return ToolCost(full.text == empty.text, full.tokens, empty.tokens)


def _fits(rendering: Rendering, counted: int) -> bool:
    if rendering.images:  # Their tokens are in the reply's count alone.
        return counted > (rendering.tokens or 0)
    if rendering.tokens is None:
        return counted <= ceiling_of_text(rendering.text or "")
    return counted == rendering.tokens


def _with_oldest_as_cut(request: Request, proof: Proof) -> Proof:
    """Take missing messages for a cut if they are the oldest, where the server cannot show the uncut prompt."""
    history = [part for part in parts_of(request) if part.kind not in ("tool", "system", "image", "reasoning")]
    kept = next((part.position for part in history if part.key not in proof.dropped), 0)
    cut = tuple(part.key for part in history if part.position < kept)
    return dataclasses.replace(proof, cut=cut, dropped=tuple(key for key in proof.dropped if key not in cut))
