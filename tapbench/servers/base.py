"""The one interface that every server's file fills in. A default suits a server that cannot do the thing."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from tapbench.diagnose.observation import Observation
from tapbench.diagnose.proof import Rendering
from tapbench.diagnose.traits import ServerTraits
from tapbench.servers.asking import Asker, listed_models
from tapbench.wire.model import Dialect, Reply, Request
from tapbench.wire.shapes import as_text

_ERROR_CHARS = 1500


class Sign(IntEnum):
    """How surely an exchange shows which program answered it."""

    NONE = 0
    BORROWED = 1  # words or fields that other programs pass on or copy
    USUAL_PORT = 2
    SHAPE = 3  # words or fields that only this program writes
    NAME = 4  # its name, in a header or a fingerprint


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A server as it describes itself at one time. Each leaves some of it out."""

    model_file: str | None = None
    template_hash: str | None = None
    context: int | None = None
    """The tokens that one request may take."""
    slots: int | None = None
    build: str | None = None
    supports_tools: bool | None = None
    server: str | None = None
    gateway: str | None = None
    renderer: str | None = None
    """The server's built-in code that writes this model's prompts, in place of a template."""


@dataclass(frozen=True, slots=True)
class Running:
    """A server that has just described itself, for one model."""

    server: "Server"
    asker: Asker
    model: str | None
    snapshot: Snapshot
    context_source: str = ""
    """Where the server gives its context, such as "/props"."""
    state: Hashable = None
    """Whatever else changes when its earlier answers stop being true."""
    ready: bool = True
    """False while a question about a prompt would load or wake the model."""
    training_context: int | None = None
    settled: bool = False
    """Asking again would tell little, so this answer may be kept for some minutes."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """For the server's own file."""

    async def models(self) -> list[str]:
        return await self.server.models(self)

    async def render(self, request: Request, counted: int | None = None) -> Rendering | None:
        """Return the prompt that the server makes of a request, or None if it cannot say so without harm.

        `counted` is the reply's own count of the prompt, if the request has been answered.
        """
        return await self.server.render(self, request, counted) if self.ready else None

    async def count_text(self, text: str) -> int | None:
        return await self.server.count_text(self, text) if self.ready else None

    async def trained_context(self) -> int | None:
        return self.training_context or await self.server.trained_context(self)


class Server(ServerTraits):
    title = "the server"
    """Its name in a sentence."""
    is_gateway = False
    """It stands in front of another server."""
    usual_ports: Sequence[int] = ()
    asking_order = 50
    """Of an address that could be anything, servers with a lower number are asked about first."""
    counts_tokens = False
    loads_on_request = False
    """It knows a model's context only once the model is loaded, and `load` does that."""
    listing_interrupts = False
    """Asking for its models ends a reply that is streaming."""
    fingerprint: str | None = None
    """A pattern for the start of its `system_fingerprint`."""
    headers: Sequence[tuple[str, str]] = ()
    """The response headers that only it sends, each with a pattern for its value."""
    command: str | None = None
    """A pattern that is found in the command line that starts it. A gateway may show that line."""
    context_flags: tuple[str, ...] = ()
    draft_fields: tuple[str, str] | None = None
    """Its timings' names for the tokens drafted and accepted. Only timings with the word "draft" in them are read."""

    def read_command(self, command: str) -> Snapshot:
        """Read what a command line says of the server. The line itself may hold a key, and is not kept."""
        return Snapshot(context=number_after(self.context_flags, command), server=self.name)

    def sign_in(self, seen: Observation) -> Sign:
        """Say how surely an exchange shows this program, without asking it anything."""
        if self.fingerprint and re.match(self.fingerprint, seen.fingerprint or ""):
            return Sign.NAME
        if any(name in seen.headers and re.search(value, seen.headers[name]) for name, value in self.headers):
            return Sign.NAME
        text = error_text(seen).lower()
        if text and any(re.search(pattern, text) for _, pattern in self.errors):
            return Sign.SHAPE
        return Sign.NONE

    def read_figures(self, reply: Reply, dialect: Dialect) -> Reply:
        """Return the reply with this server's own timings read, and with None for any figure that it hard-codes."""
        return reply

    def claims_address(self, asker: Asker) -> bool:
        """Say whether it must be asked about first at this address, since other questions could do harm there."""
        return False

    async def describe(self, asker: Asker, model: str | None, before: Running | None) -> Running | None:
        """Ask the server what it is and how it runs the model. Return None if it is another program.

        `before` is its last description, from which an answer that is slow to get may be taken again.
        """
        return None

    async def models(self, running: Running) -> list[str]:
        """List the models that a request may name, any loaded ones first."""
        return [name for entry in await listed_models(running.asker) if (name := as_text(entry.get("id")))]

    async def load(self, asker: Asker, model: str) -> None:
        """Load a model without generating. This is no probe: only `launch` calls it, just before the model is used."""

    async def render(self, running: Running, request: Request, counted: int | None) -> Rendering | None:
        """Ask for a request's prompt. It must not generate, load, evict or wake a model, or touch the prompt cache."""
        return None

    async def count_text(self, running: Running, text: str) -> int | None:
        return None

    async def trained_context(self, running: Running) -> int | None:
        return None

    def load_key(self, request: Request) -> tuple[str, str] | None:
        """Return the model and the options that a request has loaded, if rendering it would load them too.

        A request is then not rendered while another, with another key, may have changed what is loaded.
        """
        return None


def number_after(flags: Sequence[str], command: str) -> int | None:
    """Return the last number that a command line gives to one of the flags, unless that is 0."""
    values = re.findall(rf"\s(?:{'|'.join(flags)})[\s=]+(\d{{1,9}})(?!\S)", command) if flags else []
    return (int(values[-1]) or None) if values else None


def error_text(seen: Observation) -> str:
    error = seen.reply.error
    return error.message[:_ERROR_CHARS] if error and not seen.answered_by_proxy else ""
