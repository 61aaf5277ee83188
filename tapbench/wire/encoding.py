"""Decompresses bodies according to their Content-Encoding.

Chunks are decoded one at a time, so each decoded byte can be traced to its network chunk. A cut stream
yields what came. No layer may expand past the limit. A codec is imported when it is first needed.
"""

import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tapbench.wire import limits
from tapbench.wire.limits import PastLimit

_SUPPORTED = {"gzip", "x-gzip", "deflate", "br", "zstd"}
_MAX_LAYERS = 4
_OUTPUT_STEP = 1024 * 1024
# Each member's end copies the input that is left, so input is fed in slices to keep many members linear.
_INPUT_STEP = 16 * 1024


@dataclass(frozen=True, slots=True)
class Decoded:
    chunks: Sequence[bytes]
    """One for each chunk given, until a problem ends the decoding."""
    problem: str | None = None
    whole: bool = True
    """The compressed data reached its own end."""
    past_limit: bool = False


def decode(body: bytes, content_encoding: str | None) -> bytes:
    """Decompress a whole body. Raise ValueError if it is damaged, incomplete or too large."""
    decoded = decode_chunks([body], content_encoding)
    if decoded.problem or not decoded.whole:
        failure = PastLimit if decoded.past_limit else ValueError
        raise failure(decoded.problem or f"the {content_encoding} data ends early")
    return b"".join(decoded.chunks)


def decode_chunks(chunks: Sequence[bytes], content_encoding: str | None) -> Decoded:
    names = [name.strip() for name in (content_encoding or "").lower().split(",")]
    layers = [name for name in names if name not in ("", "identity")]
    if len(layers) > _MAX_LAYERS or not set(layers) <= _SUPPORTED:
        return Decoded((), f"the content encoding {content_encoding!r} is not supported", whole=False)
    decoded = Decoded(chunks)
    for name in reversed(layers):
        inner = _decompress(name, decoded.chunks)
        cause = decoded if decoded.problem else inner
        decoded = Decoded(inner.chunks, cause.problem, decoded.whole and inner.whole, cause.past_limit)
    return decoded


def _decompress(name: str, chunks: Sequence[bytes]) -> Decoded:
    head = b"".join(chunk[:2] for chunk in chunks)[:2]
    if not head:
        return Decoded(chunks)
    codec = _decompressor(name, head)
    done: list[bytes] = []
    pieces: list[bytes] = []
    room = limits.PARSED_BYTES
    try:
        for chunk in chunks:
            for start in range(0, len(chunk), _INPUT_STEP):
                for piece in codec.feed(chunk[start : start + _INPUT_STEP]):
                    pieces.append(piece[:room])
                    room -= len(piece)
                    if room < 0:
                        raise PastLimit(f"the {name} data expands past {limits.PARSED_BYTES >> 20} MiB")
            done.append(b"".join(pieces))
            pieces.clear()
    except PastLimit as error:
        return Decoded([*done, b"".join(pieces)], str(error), whole=False, past_limit=True)
    except codec.error as error:
        return Decoded([*done, b"".join(pieces)], f"the {name} data is damaged: {error}", whole=False)
    return Decoded(done, whole=codec.ended)


class _MultiMember:
    """Decompresses gzip, deflate or zstd, where one member may follow another, with zeros as padding."""

    def __init__(self, start: Callable[[], Any], error: type[Exception]) -> None:
        self.error = error
        self.ended = False
        self._start = start
        self._member, self._members = start(), 1

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield the output for this input, in pieces of bounded size."""
        while True:
            if self.ended:
                data = data.lstrip(b"\0")
                if not data:
                    return
                self._member, self._members = self._start(), self._members + 1
                limits.check(self._members, limits.COMPRESSED_MEMBERS, "compressed members")
            piece = self._member.decompress(data, _OUTPUT_STEP)
            self.ended = self._member.eof
            yield piece
            # zlib hands back the input that it has not read; zstd keeps it.
            data = self._member.unused_data if self.ended else getattr(self._member, "unconsumed_tail", b"")
            if not data and len(piece) < _OUTPUT_STEP:
                return


class _Brotli:
    def __init__(self) -> None:
        import brotli

        self.error: type[Exception] = brotli.error
        self.ended = False
        self._stream = brotli.Decompressor()

    def feed(self, data: bytes) -> Iterator[bytes]:
        while True:
            piece = self._stream.process(data, output_buffer_limit=_OUTPUT_STEP)
            self.ended = self._stream.is_finished()
            yield piece
            data = b""
            if self.ended or (not piece and self._stream.can_accept_more_data()):
                return


def _decompressor(name: str, head: bytes) -> _MultiMember | _Brotli:
    if name == "br":
        return _Brotli()
    if name == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return _MultiMember(zstd.ZstdDecompressor, zstd.ZstdError)
    window_bits = 16 + zlib.MAX_WBITS  # gzip
    if name == "deflate":  # the standard asks for a zlib wrapper, and some servers leave it out
        is_wrapped = head[0] & 0x0F == zlib.DEFLATED and int.from_bytes(head) % 31 == 0
        window_bits = zlib.MAX_WBITS if is_wrapped else -zlib.MAX_WBITS
    return _MultiMember(lambda: zlib.decompressobj(window_bits), zlib.error)
