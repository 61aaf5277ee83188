"""OpenAI's chat completions, as llama-server, vLLM, Ollama, LM Studio and OpenRouter speak it."""

from tapbench.wire import limits
from tapbench.wire.dialect_spec import DialectSpec
from tapbench.wire.draft import CallDraft, ReplyReader, arguments_text
from tapbench.wire.error_bodies import reported_error
from tapbench.wire.fragments import CallAssembler
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Json, Message, ToolCall
from tapbench.wire.request_fields import LocatedMessage, content_of, definition_of, kind_of, plain_text, role_of
from tapbench.wire.shapes import Object, as_count, as_id, as_list, as_object, as_objects, as_text
from tapbench.wire.write import arguments_as_text, present, with_ids

# vLLM sends the same text under the first two names, so only the first that is there counts.
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "reasoning_text")
_BANNER_RULE = "━━━━━"
_BANNER_START = f"{_BANNER_RULE}\nllama-swap loading model:"
_LONGEST_BANNER = 2**14


def read_messages(body: Object) -> list[LocatedMessage]:
    items = enumerate(as_list(body.get("messages")))
    return [LocatedMessage(_message(item), (position,)) for position, item in items if isinstance(item, dict)]


def reasoning_of(message: Object) -> str:
    for key in _REASONING_KEYS:
        if key in message and (text := plain_text(message[key])):
            return text
    if details := message.get("reasoning_details") or message.get("thinking_blocks"):  # OpenRouter; LiteLLM
        return "".join(as_text(d.get("text") or d.get("summary") or d.get("thinking")) for d in as_objects(details))
    return ""


def _message(item: Object) -> Message:
    role = role_of(item)
    content = content_of(item.get("content"), role)
    attachments = content.attachments + ("image",) * len(as_list(item.get("images")))
    if role == "tool":
        call_id, name = as_id(item.get("tool_call_id")), as_text(item.get("name") or item.get("tool_name"))
        return Message(role, content.text, call_id=call_id, name=name or None, attachments=attachments)
    if role != "assistant":
        return Message(role, content.text, attachments=attachments)
    entries = as_objects(item.get("tool_calls")) or _function_call_of(item)
    text = content.text or as_text(item.get("refusal"))
    reasoning = reasoning_of(item) or content.reasoning
    return Message(role, text, reasoning, tuple(map(_sent_call, entries)), attachments=attachments)


def _function_call_of(message: Object) -> list[Object]:
    """Return the older `function_call` in a list. A server that writes every field sends a blank one for no call."""
    return [call for call in as_objects(message.get("function_call")) if any(call.values())]


def _is_text_part(content: Object) -> bool:
    """Check whether an object is a content part sent without its list, and not an answer in JSON."""
    return content.keys() <= {"type", "text", "thinking"} and kind_of(content) in ("text", "thinking")


def _has_media(message: Object) -> bool:
    audio = as_object(message.get("audio"))
    return bool(audio.get("data") or audio.get("transcript") or as_list(message.get("images")))


def _sent_call(entry: Object) -> ToolCall:
    call_id, name, arguments, is_custom = _call_fields(entry)
    return ToolCall(call_id, name or None, arguments_text(arguments), is_custom)


def _call_fields(entry: Object) -> tuple[str | None, str, Json, bool]:
    function, is_custom = definition_of(entry), bool(entry.get("custom")) and not entry.get("function")
    arguments = function.get("input" if is_custom else "arguments", "")
    return as_id(entry.get("id")), as_text(function.get("name")), arguments, is_custom


class ChatReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._assembler = CallAssembler(self.calls)
        self._banner = ""

    def read(self, event: Object) -> bool:
        if "id" not in event and "model" not in event and self._is_loading_banner(event):
            return True
        if self._banner and not self._banner.startswith(_BANNER_START):  # it was the model's own after all
            self.add_text("", self._banner)
            self._banner = ""
        self.note_envelope(event)
        if "x_groq" in event:
            self.note_usage(as_object(event["x_groq"]).get("usage"))
        if "hermes" in event and as_object(event["hermes"]).get("failed"):  # Hermes Agent fails with a 200
            self.error = self.error or reported_error(event) or reported_error(event["hermes"])
        for choice in as_list(event.get("choices")):
            if isinstance(choice, dict) and choice.get("index") in (0, None, "0"):
                self._read_choice(choice)
                break
        return "choices" in event

    def _is_loading_banner(self, event: Object) -> bool:
        """Set aside the progress that llama-swap streams as reasoning, between two rules, while a model loads."""
        delta = as_object(next(iter(as_objects(event.get("choices"))), {}).get("delta"))
        text = as_text(delta.get("reasoning_content"))
        if not text or self.id or self.has_output():
            return False
        banner = self._banner + text
        is_over = self._banner.count(_BANNER_RULE) > 1 and text.strip()
        if is_over or not (banner.startswith(_BANNER_START) or _BANNER_START.startswith(banner)):
            return False
        self._banner = banner[:_LONGEST_BANNER]
        if banner.startswith(_BANNER_START):
            self.timing_fields["loading_banner"] = True
        return True

    def _read_choice(self, choice: Object) -> None:
        if delta := as_object(choice.get("delta")):
            self._read_message(delta, is_whole=False)
        # Some servers close a stream with the whole message again.
        if "message" in choice and not self.has_output():
            self._read_message(as_object(choice["message"]), is_whole=True)
        if reason := as_text(choice.get("finish_reason")):
            # A gateway may follow the true reason with a "stop" of its own, beside the usage.
            if reason != "stop" or not self.finish_reason:
                self.finish_reason = reason
            # vLLM and SGLang give the stop sequence, or a number for a stop token.
            self.stop_sequence = self.stop_sequence or as_text(choice.get("stop_reason") or choice.get("matched_stop"))
            self.finished = True
        if "usage" in choice:
            self.note_usage(choice["usage"])
        if "error" in choice:
            self.error = self.error or reported_error(choice)

    def _read_message(self, message: Object, *, is_whole: bool) -> None:
        content = message.get("content")
        if len(message) == 1 and isinstance(content, str):  # nearly every event of a stream
            self.add_text(content)
            return
        if isinstance(content, dict) and not _is_text_part(content):  # Cloudflare parses an answer that is JSON
            content = dumps(content)
        text, thought, attachments = content_of(content)
        self.has_media = self.has_media or "image" in attachments or _has_media(message)
        self.add_text(text or as_text(message.get("refusal")), reasoning_of(message) or thought)
        entries = as_objects(message.get("tool_calls"))
        for entry in entries or _function_call_of(message):
            if len(self.calls) > limits.CALLS_IN_REPLY:
                break
            call_id, name, arguments, is_custom = _call_fields(entry)
            call: CallDraft | None
            if is_whole:
                self.calls.append(call := CallDraft(call_id, name))
                call.add(arguments, str)
            else:
                call = self._assembler.add(as_count(entry.get("index")), call_id, name, arguments)
            if call:
                call.needs_id = bool(entries)  # the older `function_call` has none
                call.freeform = call.freeform or is_custom


def chat_item(message: Message) -> Object:
    """Write a message as a chat item. The content is never null, on which many chat templates fail."""
    return present(
        role=message.role,
        tool_call_id=message.call_id,
        name=message.name,
        content=message.text,
        reasoning_content=message.reasoning or None,
        tool_calls=[_chat_call(call) for call in message.calls] or None,
    )


def _chat_call(call: ToolCall) -> Object:
    name = call.name or ""
    if call.freeform:
        return {"id": call.id, "type": "custom", "custom": {"name": name, "input": call.arguments}}
    return {"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments_as_text(call)}}


def _write_format(schema: Object | None) -> Json:
    if schema is None:
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": {"name": "response", "schema": schema}}


SPEC = DialectSpec(
    path="/v1/chat/completions",
    provider="openai",
    items_key="messages",
    read_messages=read_messages,
    reply_reader=ChatReader,
    write_items=lambda messages, after: [chat_item(message) for message in with_ids(messages, after)],
    format_field="response_format",
    write_format=_write_format,
    to_chat=None,
    feature_headers=("openai-beta",),
    streams_usage_on_request=True,
)
