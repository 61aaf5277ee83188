"""Ollama's own /api/chat. Its requests are read as chat's are; its calls come whole, and need no id."""

from tapbench.wire.chat import reasoning_of
from tapbench.wire.draft import CallDraft, Reader
from tapbench.wire.jsontext import clean_all
from tapbench.wire.model import Json, Timings, Usage
from tapbench.wire.request_fields import content_of, definition_of
from tapbench.wire.shapes import Object, as_amount, as_count, as_id, as_object, as_objects, as_text


class OllamaReader(Reader):
    stop_means_calls = True

    def read(self, event: Object) -> bool:
        self.note_envelope(event)
        message = as_object(event.get("message"))
        self.add_text(content_of(message.get("content")).text, reasoning_of(message))
        for entry in as_objects(message.get("tool_calls")):
            function = definition_of(entry)
            call = CallDraft(as_id(entry.get("id")), as_text(function.get("name")), needs_id=False)
            if function.get("arguments") is not None:  # Go writes an empty map as null
                call.add(function["arguments"], dict)
            self.calls.append(call)
        if event.get("done") is True:
            self.finished = True
            self.finish_reason = as_text(event.get("done_reason"))
            self.timing_fields = {key: value for key, value in event.items() if key.endswith(("_duration", "_count"))}
        return bool(message) or "done" in event

    def usage(self) -> Usage:
        fields = self.timing_fields
        return Usage(
            prompt_tokens=as_count(fields.get("prompt_eval_count")) or None,
            cached_tokens=as_count(fields.get("prompt_eval_cached_count")),
            completion_tokens=as_count(fields.get("eval_count")),
        )

    def timings(self) -> Timings:
        fields = self.timing_fields
        return Timings(_ms(fields.get("prompt_eval_duration")), _ms(fields.get("eval_duration")), clean_all(fields))


def _ms(nanoseconds: Json) -> float | None:
    amount = as_amount(nanoseconds)
    return None if amount is None else amount / 1e6
