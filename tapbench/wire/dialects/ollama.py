"""Ollama's own /api/chat. Its requests are read as chat's are; its calls come whole, and need no id."""

from dataclasses import replace

from tapbench.wire import limits
from tapbench.wire.dialect_spec import ChatConversion, DialectSpec
from tapbench.wire.dialects.chat import read_messages, reasoning_of
from tapbench.wire.draft import CallDraft, ReplyReader
from tapbench.wire.jsontext import clean_all
from tapbench.wire.model import Json, Message, Request, Timings, Usage
from tapbench.wire.request_fields import content_of, definition_of
from tapbench.wire.shapes import Object, as_amount, as_count, as_id, as_object, as_objects, as_text
from tapbench.wire.write import (
    arguments_as_object,
    present,
    response_format,
    thinking_switch,
)

_SAMPLING = (
    "temperature top_p top_k min_p typical_p seed stop repeat_penalty repeat_last_n presence_penalty "
    "frequency_penalty mirostat mirostat_tau mirostat_eta"
)


class OllamaReader(ReplyReader):
    stop_means_calls = True

    def read(self, event: Object) -> bool:
        self.note_envelope(event)
        message = as_object(event.get("message"))
        self.add_text(content_of(message.get("content")).text, reasoning_of(message))
        for entry in as_objects(message.get("tool_calls"))[: limits.CALLS_IN_REPLY + 1]:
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
        prompt_ns, eval_ns = (as_amount(self.timing_fields.get(f"{step}_duration")) for step in ("prompt_eval", "eval"))
        return Timings(prompt_ns and prompt_ns / 1e6, eval_ns and eval_ns / 1e6, clean_all(self.timing_fields))


def _read_options(request: Request) -> Request:
    """Read the limits from `options`. Ollama obeys num_ctx on this API only, and streams unless told not to."""
    options = as_object(request.settings.get("options"))
    limit, context = as_count(options.get("num_predict")) or None, as_count(options.get("num_ctx"))
    stream = request.settings.get("stream") is not False
    return replace(request, stream=stream, max_output_tokens=limit, requested_context=context)


def _write_item(message: Message) -> Object:
    calls = [
        present(id=call.id, function={"name": call.name or "", "arguments": arguments_as_object(call)})
        for call in message.calls
    ]
    return present(
        role=message.role,
        content=message.text,
        thinking=message.reasoning or None,
        tool_calls=calls or None,
        tool_call_id=message.call_id,
        tool_name=message.name,
    )


def _options_as_chat(options: Json) -> Object:
    fields, sampling = as_object(options), _SAMPLING.split()
    limit = as_count(fields.get("num_predict")) or None  # -1 is "no limit"
    return present(**{key: value for key, value in fields.items() if key in sampling}, max_tokens=limit)


def _format_as_chat(wanted: Json) -> Object:
    if wanted == "json":
        return response_format({"type": "json_object"})
    return response_format({"type": "json_schema", "schema": wanted}) if as_object(wanted) else {}


SPEC = DialectSpec(
    path="/api/chat",
    provider="ollama",
    items_key="messages",
    read_messages=read_messages,
    reply_reader=OllamaReader,
    write_items=lambda messages, after: [_write_item(message) for message in messages],
    write_sampling=lambda limit, sampling: {"options": {"num_predict": limit} | sampling},
    format_field="format",
    write_format=lambda schema: schema or "json",
    sampling_prefix="options.",
    to_chat=ChatConversion(
        renamed={
            "options": _options_as_chat,
            "format": _format_as_chat,
            "think": lambda think: {"reasoning_effort": think} if as_text(think) else thinking_switch(think is True),
        },
        dropped="keep_alive truncate shift",
        defaults={"stream": True},
    ),
    read_own_settings=_read_options,
    only_server="ollama",
    refuses_text_arguments=True,
    needs_finish_reason=False,
)
