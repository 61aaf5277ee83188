"""A captured request and its reply, read back from the store. Only one is in memory at a time."""

import contextlib
from dataclasses import dataclass, replace

from tapbench.errors import TapbenchError
from tapbench.runs.sender import Answer
from tapbench.store import bodies
from tapbench.store.database import Db
from tapbench.store.selection import Selection, selected_ids
from tapbench.transfer import scrub
from tapbench.wire.encoding import decode
from tapbench.wire.exchange import Sent, header
from tapbench.wire.from_pages import REFUSED, was_refused_from_page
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


def load(db: Db, exchange_id: int | None, *, scrubbed: bool = False, include_refused: bool = False) -> Capture:
    """Load a capture that is to be sent again, or raise Unsendable."""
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
    if not include_refused and was_refused_from_page(sent.headers, received):
        raise Unsendable(REFUSED)
    original = Answer(received, received.parse(request.dialect))
    return Capture(exchange_id, sent, request, None if original.failure else original.reply)


def refused_from_pages(db: Db, selection: Selection) -> list[int]:
    """List the selected exchanges that web pages sent and the server did not accept, whatever the sample or limit."""
    refused = []
    for exchange_id in selected_ids(db, replace(narrowed(selection, "status / 100 is not 2"), sample=None, limit=None)):
        with contextlib.suppress(TapbenchError):  # a damaged one is skipped when its turn comes
            if was_refused_from_page(bodies.load_sent(db, exchange_id).headers, bodies.load_received(db, exchange_id)):
                refused.append(exchange_id)
    return refused


def narrowed(selection: Selection, condition: str) -> Selection:
    """Add an SQL condition to a selection. The user's own may end in a comment."""
    return replace(selection, where=f"{condition} and ({selection.where}\n)" if selection.where else condition)
