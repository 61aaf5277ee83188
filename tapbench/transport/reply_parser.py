"""Parses one HTTP/1.1 reply from the bytes of a connection, with httptools. It does no I/O."""

import re

import httptools

_LONGEST_HEAD = 2**20
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_FOLD = re.compile(rb"\r?\n[ \t]+")
_NOT_IN_A_HEAD = re.compile(rb"[\0\v\f]|\r(?!\n)")


class InvalidReply(Exception):
    """The bytes are not HTTP that can be passed on."""


class ReplyParser:
    """Feed it bytes. It sets `status` once the final head is whole, adds to `body`, and sets `complete` at the end."""

    def __init__(self, *, head_only: bool) -> None:
        self.status: int | None = None
        self.headers: list[tuple[bytes, bytes]] = []
        self.body: list[bytes] = []
        self.complete = False
        self.continued = False
        """A 100 Continue has come."""
        self.ends_at_close = False
        self.keeps_alive = False
        self._head_only = head_only
        self._unparsed = b""
        self._parser: httptools.HttpResponseParser | None = None

    def feed(self, data: bytes) -> None:
        """Parse more bytes. Body that came before an invalid byte is still added."""
        if self.status is None:
            data = self._feed_heads(self._unparsed + data)
        if self.complete:
            self.keeps_alive = self.keeps_alive and not data
        elif data:
            self._parse(data)

    def _feed_heads(self, data: bytes) -> bytes:
        """Parse each whole head, pass over the interim ones, and return what follows the final one."""
        searched = max(0, len(self._unparsed) - 2)
        while self.status is None:
            if not (end := _END_OF_HEAD.search(data, searched)):
                if len(data) > _LONGEST_HEAD or not b"HTTP/".startswith(data[:5]):
                    raise InvalidReply
                self._unparsed = data
                return b""
            self._parse_head(data[: end.end()])
            data, searched = data[end.end() :], 0
        self._unparsed = b""
        return data

    def _parse_head(self, head: bytes) -> None:
        parser = self._parser = httptools.HttpResponseParser(self)
        # Python's clients take all that is allowed here, so a small server may rely on it.
        parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_chunked_length=True, lenient_spaces_after_chunk_size=True
        )
        self.headers, self.complete = [], False
        self._parse(_in_strict_form(head))
        if (status := parser.get_status_code()) < 100:
            raise InvalidReply
        if status < 200:
            self.complete, self.continued = False, self.continued or status == 100
            return
        framing = {name.lower(): value for name, value in self.headers}
        if framing.get(b"transfer-encoding", b"chunked").lower() != b"chunked":
            raise InvalidReply  # the relay frames each body anew, so another coding would be lost
        self.status = status
        self.ends_at_close = framing.keys().isdisjoint((b"content-length", b"transfer-encoding"))
        if self._head_only:
            # Some servers answer HEAD with a body, which would be read as the start of the next reply.
            self.complete, self.keeps_alive, self._parser = True, False, None

    def _parse(self, data: bytes) -> None:
        assert self._parser
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.keeps_alive = False
            if not (self.complete and self.status):
                raise InvalidReply from None
        finally:
            if self.complete:
                self._parser = None  # it refers to this object, and the proxy seldom collects cycles

    # httptools calls the methods below.

    def on_message_begin(self) -> None:
        if self.complete:
            raise InvalidReply  # this stops the parser at bytes that follow the reply

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status is None:  # later ones are trailers
            self.headers.append((name, value.strip(b" \t")))

    def on_body(self, data: bytes) -> None:
        self.body.append(data)

    def on_message_complete(self) -> None:
        assert self._parser
        self.complete, self.keeps_alive = True, self._parser.should_keep_alive()


def _in_strict_form(head: bytes) -> bytes:
    """Mend what RFC 9112 lets a client accept and httptools refuses: bare line feeds, folds and a repeated length."""
    if _NOT_IN_A_HEAD.search(head):
        raise InvalidReply
    lines, lengths = [], set()
    for line in _FOLD.sub(b" ", head).splitlines():
        if line[:15].lower() == b"content-length:":
            if (length := line[15:].strip()) in lengths:
                continue
            lengths.add(length)
        lines.append(line)
    return b"\r\n".join(lines) + b"\r\n"
