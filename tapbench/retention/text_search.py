"""Looks for one text in what is stored, where it may be JSON-escaped, once or twice, compressed, or split."""

import json
import re
from urllib.parse import quote

from tapbench.errors import TapbenchError, UsageError
from tapbench.store import bodies
from tapbench.store.database import Db
from tapbench.wire import jsontext
from tapbench.wire.encoding import decode_chunks
from tapbench.wire.exchange import HeaderPairs, header
from tapbench.wire.json_strings import streamed_texts

_ESCAPE = re.compile(r"\\\\?u([0-9a-fA-F]{4})")
_ASKS_FOR_CHOICES = re.compile(r'"n"\s*:')
_SHORTEST_START = 4


class TextSearch:
    def __init__(self, text: str) -> None:
        if not text.strip():
            raise UsageError("--containing needs a text: an empty one would match everything.")
        spellings = {jsontext.clean(text)}
        for _ in range(2):
            spellings |= {json.dumps(s, ensure_ascii=plain)[1:-1] for s in spellings for plain in (True, False)}
        spellings |= {s.replace("/", "\\/") for s in spellings} | {quote(jsontext.clean(text), safe="")}
        self._texts = spellings
        own_codes = jsontext.clean(text).encode("utf-16-be").hex("|", 2)
        self._own_escape = re.compile(rf"\\u(?i:{own_codes})")
        self._text = jsontext.clean(text)

    def in_columns(self, *columns: str | None) -> bool:
        return any(text in column for column in columns if column for text in self._texts)

    def in_exchange(self, db: Db, exchange_id: int, *, is_unparsed: bool) -> bool:
        """Return whether an exchange's bytes contain the text. Damaged bytes cannot be checked, so they match."""
        try:
            sent, received = bodies.load_sent(db, exchange_id), bodies.load_received(db, exchange_id)
        except TapbenchError:
            return True
        request, reply = body_text(sent.headers, sent.body), body_text(received.headers, received.body)
        # Joining is slow, and the columns already hold a generation's first choice in one piece.
        # A call's arguments stay escaped there, though, and their escapes show as two backslashes.
        join = is_unparsed or sent.dialect is None or "\\\\" in reply or bool(_ASKS_FOR_CHOICES.search(request))
        around = (jsontext.dumps((sent.headers, received.headers)), received.error)
        return self.in_columns(*around) or self.in_bodies(request, reply, join=join)

    def in_bodies(self, request: str, reply: str, *, join: bool = True) -> bool:
        """Return whether either body contains the text. With `join`, the reply's deltas are put together too."""
        texts = [request, reply, *(streamed_texts(reply) if join else ())]
        return self.in_columns(*texts, *(_unescaped(text) for text in texts if self._own_escape.search(text)))

    def begins_at_end_of(self, reply: str) -> bool:
        """Return whether a reply that is still coming has so far spelled the start of the text."""
        start = self._text[:_SHORTEST_START]
        tails = (text[-len(self._text) :] for text in (reply, *streamed_texts(reply)))
        return any(
            self._text.startswith(tail[at:]) for tail in tails for at in range(len(tail)) if tail.startswith(start, at)
        )


def body_text(headers: HeaderPairs, body: bytes) -> str:
    """Return a body both raw and decompressed, since one that says it is compressed may not be."""
    encoding = header(headers, "content-encoding")
    return b"\n".join((body, *decode_chunks([body], encoding).chunks) if encoding else (body,)).decode(errors="replace")


def _unescaped(text: str) -> str:
    """Decode each Unicode escape. JSON lets a writer escape any character: Go does so with `&`, and .NET with `+`."""
    return jsontext.clean(_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text))
