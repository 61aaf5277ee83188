"""How a server's file asks its server a question, without knowing of the network."""

from typing import NamedTuple, Protocol

from tapbench.wire.shapes import Object, as_list, as_object, as_objects, as_text


class NoAnswer(Exception):
    """The server did not answer a probe in time."""


class NotReady(NoAnswer):
    """Nothing listens at the address, or the server is still starting."""

    def __init__(self, status: int | None) -> None:
        self.status = status


class ProbeAnswer(NamedTuple):
    status: int | None
    """None if there was no connection."""
    fields: Object
    """The JSON object of a 200, and else empty."""


class Asker(Protocol):
    @property
    def prefix(self) -> str:
        """The path of the server's URL, without a trailing /v1. Every question's path is put after it."""

    def under(self, prefix: str) -> "Asker":
        """Return an asker for the same host and port, with another prefix."""

    async def ask(self, path: str, body: Object | None = None) -> ProbeAnswer:
        """Send a GET, or with a body a POST. Raise NoAnswer if the server takes too long."""


async def listed_models(asker: Asker) -> list[Object]:
    return as_objects((await asker.ask("/v1/models")).fields.get("data"))


def is_for_embedding(model: str) -> bool:
    """Tell by its name whether a listed model makes embeddings, and so cannot answer an agent."""
    return "embed" in model.lower()


def entry_for(model: str | None, listed: list[Object]) -> Object:
    """Pick a model from a list. A server that lists only one answers with it whatever the request names."""
    named = (entry for entry in listed if model in (entry.get("id"), *as_list(entry.get("aliases"))))
    return next(named, listed[0] if len(listed) == 1 else {})


async def software_name(asker: Asker) -> str:
    """Return, in lower case, the name that a program gives itself at /.well-known/serviceinfo."""
    info = (await asker.ask("/.well-known/serviceinfo")).fields
    return as_text(as_object(info.get("software")).get("name")).lower()
