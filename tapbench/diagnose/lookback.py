"""What happened on a server before an exchange. It is loaded only where the exchange's figures show lost time."""

from dataclasses import dataclass

from tapbench.wire.model import Request


@dataclass(frozen=True, slots=True)
class OtherRequest:
    """An earlier request to the same server."""

    exchange_id: int
    model: str | None
    same_model: bool
    """The same model answered it, whatever name it asked for."""
    same_session: bool
    kind: str | None
    """That of its conversation, if it has one."""
    prompt_tokens: int | None
    idle_ms: float | None
    """From its end to the later request's start. It is negative or None if the two overlapped."""
    dated: bool = True
    """False if an imported file lacks the start of either. Their distance, and what came between, is then unknown."""

    @property
    def overlapped(self) -> bool:
        return self.idle_ms is None or self.idle_ms < -_LAST_BYTE_MS


_LAST_BYTE_MS = 100  # a client may go on before the last byte of a reply


@dataclass(frozen=True, slots=True)
class Lookback:
    """An earlier exchange whose work the server could have kept, and the requests that it has had since."""

    start: OtherRequest
    request: Request
    """That of `start`."""
    since: tuple[OtherRequest, ...] = ()
    """Oldest first."""
    ever_cached: bool = True
    """False if none of the server's recent replies counts a cached token."""


@dataclass(frozen=True, slots=True)
class PromptComparison:
    """How a server renders a request, against how it renders the earlier one that the request only adds to."""

    earlier_tokens: int
    """The earlier reply's count of its prompt, by which that exchange is known."""
    server_changed: bool = False
    """The server was started again or set up anew between the two, so nothing was rendered."""
    length: int = 0
    """The characters of the earlier prompt."""
    common: int = 0
    """How many of them the later prompt starts with."""
    was: str = ""
    now: str = ""
    """The two prompts around their first difference."""
