"""Looks for one text in what is stored, where it may be JSON-escaped, once or twice, or compressed."""

import json
from urllib.parse import quote

from tapbench.errors import TapbenchError, UsageError
from tapbench.store import bodies
from tapbench.store.capture import header
from tapbench.store.database import Db
from tapbench.wire import jsontext
from tapbench.wire.encoding import decode_chunks


class Needle:
    def __init__(self, text: str) -> None:
        if not text.strip():
            raise UsageError("--containing needs a text: an empty one would match everything.")
        spellings = {jsontext.clean(text)}
        for _ in range(2):
            spellings |= {json.dumps(s, ensure_ascii=plain)[1:-1] for s in spellings for plain in (True, False)}
        spellings |= {s.replace("/", "\\/") for s in spellings} | {quote(jsontext.clean(text), safe="")}
        self._texts = spellings
        self.spellings = [spelling.encode() for spelling in spellings]

    def in_columns(self, *columns: str | None) -> bool:
        return any(text in column for column in columns if column for text in self._texts)

    def in_exchange(self, db: Db, exchange_id: int) -> bool:
        """An exchange whose bytes are damaged cannot be cleared, so it counts as holding the text."""
        try:
            sent, received = bodies.load_sent(db, exchange_id), bodies.load_received(db, exchange_id)
        except TapbenchError:
            return True
        for headers, body in ((sent.headers, sent.body), (received.headers, received.body)):
            encoding = header(headers, "content-encoding")
            data = body + b"".join(decode_chunks([body], encoding).chunks) if encoding else body
            if any(spelling in data for spelling in self.spellings) or self.in_columns(jsontext.dumps(headers)):
                return True
        return False
