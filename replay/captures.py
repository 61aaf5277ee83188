"""A captured request and its reply, read back from the store. Only one is in memory at a time."""

from dataclasses import dataclass

from tapbench.errors import TapbenchError
from tapbench.runs.sender import Answer
from tapbench.store import bodies
from tapbench.store.database import Db
from tapbench.transfer import scrub
from tapbench.wire.encoding import decode
from tapbench.wire.exchange import Sent, header
from tapbench.wire.model import Reply, Request


class Unsendable(Exception):
    """A capture cannot be sent to a contender, through no fault of the contender's. The message says why."""


@dataclass(frozen=True, slots=True)
class Capture:
    id: int
    sent: Sent
    request: Request
    reference: Reply | None
    """The original reply; None if it failed or never came whole."""

    @property
    def body(self) -> bytes:
        """Return the request's body, decompressed."""
        encoding = header(self.sent.headers, "content-encoding")
        return decode(self.sent.body, encoding) if encoding else self.sent.body


def load(db: Db, exchange_id: int | None, *, scrubbed: bool = False) -> Capture:
    if exchange_id is None:
        raise Unsendable("the capture has been deleted")
    try:
        sent, received = bodies.load_sent(db, exchange_id), bodies.load_received(db, exchange_id)
        sent = scrub.sent(sent) if scrubbed else sent
        request = sent.parse()
    except (TapbenchError, ValueError) as error:
        raise Unsendable(str(error)) from None
    if request is None:
        raise Unsendable("it asks for no generation")
    original = Answer(received, received.parse(request.dialect))
    return Capture(exchange_id, sent, request, None if original.failure else original.reply)
