"""Assembles streamed chat tool calls from their fragments.

By OpenAI's rules the index says which call a fragment belongs to, and only the first has an id and a name. Ollama
gives every call index 0, Gemini gives none, LM Studio gives each fragment a new id, and others repeat the name. So
a fragment goes on with the call at its index unless it cannot be a part of that call.
"""

import re
from dataclasses import dataclass

from tapbench.wire.draft import CallDraft, arguments_text
from tapbench.wire.model import Json

_STRUCTURE = re.compile(r'\\.?|["{}\[\]]', re.DOTALL)


@dataclass(slots=True)
class _OpenCall:
    """A call, and how far its arguments have been scanned. No piece is scanned twice."""

    call: CallDraft
    index: int | None
    scanned: int = 0
    depth: int = 0
    in_string: bool = False
    escaping: bool = False
    held: tuple[str | None, str] = (None, "")
    """An id or name that came alone after the call was complete: a repeat, or the start of the next call."""

    def is_closed(self) -> bool:
        for piece in self.call.pieces[self.scanned :]:
            tokens = _STRUCTURE.findall(piece, 1 if self.escaping else 0)
            self.escaping = tokens[-1:] == ["\\"]
            for token in tokens:
                if token == '"':
                    self.in_string = not self.in_string
                elif not self.in_string:
                    self.depth += (token in ("{", "[")) - (token in ("}", "]"))
        self.scanned = len(self.call.pieces)
        return self.scanned > 0 and self.depth <= 0 and not self.in_string


class CallAssembler:
    def __init__(self, calls: list[CallDraft]) -> None:
        self._calls = calls
        self._last: _OpenCall | None = None
        self._by_index: dict[int | None, _OpenCall] = {}
        self._by_id: dict[tuple[int | None, str | None], _OpenCall] = {}

    def add(self, index: int | None, call_id: str | None, name: str, arguments: Json) -> CallDraft | None:
        """Take a fragment, and return the call that it belongs to, if any."""
        text = arguments_text(arguments)
        if not (call_id or name or text):
            return None
        current = self._find(index, call_id, name)
        if current and name and _repeats_call(current, call_id, name, text):
            return current.call
        if current and not text and current.is_closed():
            current.held = call_id or current.held[0], name or current.held[1]
        elif (
            current and (any(current.held) or call_id not in (None, current.call.id)) and _starts_object(current, text)
        ):
            call_id, name, current = call_id or current.held[0], name or current.held[1], None
        if current is None or (name and _starts_another_call(current, call_id, name, text)):
            current = _OpenCall(CallDraft(), index)
            self._calls.append(current.call)
        call = current.call
        if call_id and not call.id:
            call.id = call_id
            self._by_id[index, call_id] = current
        if name != call.name:
            call.name = name if name.startswith(call.name) else call.name + name
        if arguments is not None:
            call.add(arguments, str)
        self._last = self._by_index[index] = current
        return call

    def _find(self, index: int | None, call_id: str | None, name: str) -> _OpenCall | None:
        if call_id and (known := self._by_id.get((index, call_id))):
            return known
        if index is None:
            return self._last
        if index in self._by_index:
            return self._by_index[index]
        # A few servers count fragments, not calls.
        last = self._last
        return last if last and not name and call_id in (None, last.call.id) and not last.is_closed() else None


def _repeats_call(current: _OpenCall, call_id: str | None, name: str, text: str) -> bool:
    """Check whether the fragment is the whole call again, as some servers send at its end."""
    call = current.call
    is_same = bool(call_id) and (call_id, name) == (call.id, call.name) and text.startswith("{")
    return is_same and current.is_closed() and text == "".join(call.pieces)


def _starts_another_call(current: _OpenCall, call_id: str | None, name: str, text: str) -> bool:
    call = current.call
    has_new_id = bool(call_id and call.id and call_id != call.id)
    if not call.name:
        return has_new_id and current.is_closed()
    if name != call.name:
        # Before any arguments, this may be the rest of a name.
        return has_new_id or bool(call.pieces) or current.index is None
    if not text:
        return has_new_id and (not call.pieces or current.is_closed())
    return _starts_object(current, text)


def _starts_object(current: _OpenCall, text: str) -> bool:
    """Check whether the text starts a new JSON object after the call's arguments are complete."""
    return text.lstrip().startswith("{") and current.is_closed()
