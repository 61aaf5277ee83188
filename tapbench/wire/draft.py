"""A reply while it is being read. Each dialect subclasses `ReplyReader`, whose `reply` returns the result.

Text is kept in pieces and cleaned only once it is joined, so a surrogate pair may be split over two events.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from tapbench.wire.jsontext import clean, clean_all, dumps
from tapbench.wire.model import Interlude, Json, Reply, ServerError, Stop, Timings, ToolCall, Usage
from tapbench.wire.shapes import Object, as_amount, as_count, as_object, as_text, first_count, type_name

_FINISH_REASONS: dict[Stop, str] = {
    "end": "stop end_turn stop_sequence completed eos eos_token end",
    "calls": "tool_calls function_call tool_use tool_call",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded incomplete",
    "filter": "content_filter refusal safety",
    "error": "error failed abort server_timeout schema_enforcement_failed",
}
_STOPS = {word: stop for stop, words in _FINISH_REASONS.items() for word in words.split()}
_TIMING_OBJECTS = ("metrics", "stats", "sglext")
"""Where some servers give their own figures. These are kept as sent, for each server's file to read."""


def stop_of(finish_reason: str | None) -> Stop | None:
    """Normalise a server's finish reason."""
    return _STOPS.get(finish_reason.lower(), "other") if finish_reason else None


@dataclass(slots=True)
class CallDraft:
    id: str | None = None
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    needs_id: bool = True
    freeform: bool = False
    wrong_type: str | None = None
    namespace: str = ""

    def add(self, arguments: Json, expected: type) -> None:
        """Add the arguments, or a fragment of them, and note a defect if they are not of the expected type."""
        if not isinstance(arguments, expected):
            self.wrong_type = f"{type_name(arguments)}, not {type_name(expected())}"
        if text := arguments_text(arguments):
            self.pieces.append(text)

    def freeze(self) -> ToolCall:
        name, namespace = clean(self.name) or None, clean(self.namespace) or None
        return ToolCall(self.id and clean(self.id), name, clean("".join(self.pieces)), self.freeform, namespace)


def arguments_text(arguments: Json) -> str:
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else dumps(arguments)


class ReplyReader(ABC):
    """Takes a reply's events in order. A body that is not streamed is a single event."""

    stop_means_calls = False
    """The dialect has no finish reason of its own for a turn that ends in calls."""

    def __init__(self) -> None:
        self.id = ""
        self.model = ""
        self.content: list[str] = []
        self.reasoning: list[str] = []
        self.reasoning_pieces = 0
        """It rises with each event that brings reasoning."""
        self.calls: list[CallDraft] = []
        self.hosted_calls = 0
        self.has_media = False
        self.finish_reason = ""
        self.stop_sequence = ""
        self.finished = False
        self.interlude: Interlude | None = None
        self.error: ServerError | None = None
        self.usage_fields: Object = {}
        self.timing_fields: Object = {}

    @abstractmethod
    def read(self, event: Object) -> bool:
        """Read one event, and return whether it has this dialect's shape."""

    def has_output(self) -> bool:
        return bool(self.content or self.reasoning or self.calls)

    def add_text(self, content: str, reasoning: str = "") -> None:
        if content:
            self.content.append(content)
        if reasoning:
            self.reasoning.append(reasoning)
            self.reasoning_pieces += 1

    def note_envelope(self, envelope: Object) -> None:
        """Read the id, the model, the usage and the timings."""
        self.id = self.id or as_text(envelope.get("id"))
        self.model = self.model or as_text(envelope.get("model"))
        if "usage" in envelope:
            self.note_usage(envelope["usage"])
        if "timings" in envelope:
            self.timing_fields.update(as_object(envelope["timings"]))
        for key in _TIMING_OBJECTS:
            if key in envelope and as_object(envelope[key]):
                self.timing_fields[key] = envelope[key]

    def note_usage(self, usage: Json) -> None:
        """Merge in token counts. A later count replaces an earlier one, unless it is zero or null."""
        for key, value in as_object(usage).items():
            if value or self.usage_fields.get(key) is None:
                self.usage_fields[key] = value
            if key.endswith("_time") and value is not None:
                self.timing_fields[key] = value

    def usage(self) -> Usage:
        """Return the token counts under either of OpenAI's spellings, or else from llama-server's timings."""
        fields, timings = self.usage_fields, self.timing_fields
        details = as_object(fields.get("prompt_tokens_details") or fields.get("input_tokens_details"))
        written = as_object(fields.get("completion_tokens_details") or fields.get("output_tokens_details"))
        # No prompt is empty, so a zero here means that the server does not count.
        prompt = first_count(fields.get("prompt_tokens"), fields.get("input_tokens")) or None
        completion = first_count(fields.get("completion_tokens"), fields.get("output_tokens"))
        cached = first_count(details.get("cached_tokens"), fields.get("prompt_cache_hit_tokens"))
        if prompt is None:
            completion, cached = completion or None, cached or None
        reused, read = as_count(timings.get("cache_n")), as_count(timings.get("prompt_n"))
        if prompt is None and reused is not None and read is not None:
            prompt = reused + read or None
        return Usage(
            prompt_tokens=prompt,
            cached_tokens=first_count(cached, reused),
            completion_tokens=first_count(completion, timings.get("predicted_n")),
            cost_usd=as_amount(fields.get("cost")),
            reasoning_tokens=as_count(written.get("reasoning_tokens")),
        )

    def timings(self) -> Timings:
        fields = self.timing_fields
        return Timings(as_amount(fields.get("prompt_ms")), as_amount(fields.get("predicted_ms")), clean_all(fields))

    def reply(self) -> Reply:
        stop = stop_of(self.finish_reason)
        return Reply(
            id=clean(self.id) or None,
            model=clean(self.model) or None,
            content=clean("".join(self.content)),
            reasoning=clean("".join(self.reasoning)),
            calls=tuple(call.freeze() for call in self.calls),
            hosted_calls=self.hosted_calls,
            has_media=self.has_media,
            finish_reason=clean(self.finish_reason) or None,
            stop="calls" if stop == "end" and self.calls and self.stop_means_calls else stop,
            stop_sequence=clean(self.stop_sequence) or None,
            usage=self.usage(),
            timings=self.timings(),
            error=self.error,
            finished=self.finished,
            call_defects=tuple(map(clean, self._defects())),
            interlude=self.interlude,
        )

    def _defects(self) -> Iterator[str]:
        for number, call in enumerate(self.calls, 1):
            label = f"call {number} ({call.name})" if call.name else f"call {number}"
            # The stream may have been cut before the last call's name or id arrived.
            is_whole = self.finished or number < len(self.calls)
            if is_whole and not call.name.strip():
                yield f"call {number} has no name"
            if is_whole and call.needs_id and not call.id:
                yield f"{label} has no id"
            if call.wrong_type:
                yield f"the arguments of {label} are {call.wrong_type}"
        for call_id, uses in Counter(call.id for call in self.calls if call.id).items():
            if uses > 1:
                yield f"{uses} calls share the id {call_id}"
