"""The remedies that change a request. Each has the exact edit, in `request_edits`, beside its words."""

import re

from tapbench.diagnose.remedies import Remedy
from tapbench.wire import rewriting
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.edit import Body
from tapbench.wire.jsontext import dumps, loads
from tapbench.wire.model import Json, Request
from tapbench.wire.request_fields import kind_of
from tapbench.wire.rewriting import Items, rewritten_items
from tapbench.wire.shapes import Object, as_object
from tapbench.wire.switches import asked_format, setting, with_setting


class RenameSetting(Remedy, frozen=True):
    old: str
    new: str

    def general_words(self) -> str:
        return f"Have the framework send {self.new} in place of {self.old}."

    def request_edits(self, request: Request) -> Object:
        return with_setting(request, self.old, None) | with_setting(request, self.new, setting(request, self.old))


class DropTool(Remedy, frozen=True):
    name: str
    """Its full name."""

    def general_words(self) -> str:
        return f"Turn the tool {self.name} off."

    def request_edits(self, request: Request) -> Object:
        body = Body.parse(request.dialect, dumps(request.as_sent).encode())
        fields = as_object(loads(body.with_tools(lambda tool: tool.full_name != self.name).encode()))
        return {key: fields.get(key) for key, value in request.as_sent.items() if fields.get(key) != value}


class FormatAsSchema(Remedy, frozen=True):
    """Ask for the same format as a schema, in the way that this API has for it."""

    dialect: str

    def general_words(self) -> str:
        spec = DIALECTS[self.dialect]
        shape = dumps(spec.write_format({"SCHEMA": 0})).replace('{"SCHEMA":0}', "SCHEMA")
        place = ".".join((spec.format_field, *re.findall(r'"(\w+)":[{S]', shape)))
        return (
            f"Have the framework move the schema to {place}, by sending {spec.format_field}: {shape}. "
            'For any JSON, the schema is {"type":"object"}.'
        )

    def request_edits(self, request: Request) -> Object:
        if not (asked := asked_format(request)):
            return {}
        spec = DIALECTS[self.dialect]
        wanted = spec.write_format(asked.schema or {"type": "object"})
        return with_setting(request, asked.field, None) | with_setting(request, spec.format_field, wanted)


class FormatAsJsonObject(Remedy, frozen=True):
    with_schema: bool = False
    """Keep the schema beside the type, where servers that are built on llama.cpp read it."""

    def general_words(self) -> str:
        shape = '{"type":"json_object","schema":SCHEMA}' if self.with_schema else '{"type":"json_object"}'
        return f"Have the framework send the format as {shape}, and describe the JSON in the prompt."

    def request_edits(self, request: Request) -> Object:
        if not (asked := asked_format(request)):
            return {}
        schema = {"schema": asked.schema} if self.with_schema and asked.schema else {}
        return with_setting(request, asked.field, {"type": "json_object"} | schema)


class ItemRewrite(Remedy, frozen=True):
    """A change to the history alone."""

    def rewritten(self, items: Items) -> list[Json]:
        raise NotImplementedError

    def request_edits(self, request: Request) -> Object:
        return rewritten_items(request, self.rewritten)


class EmptyStringForNull(ItemRewrite, frozen=True):
    beside_calls: bool = True

    def general_words(self) -> str:
        return 'Have the framework send content "" (an empty string) in place of null.'

    def rewritten(self, items: Items) -> list[Json]:
        return rewriting.fill_null_content(items, beside_calls=self.beside_calls)


class DropEmptyMessages(ItemRewrite, frozen=True):
    def general_words(self) -> str:
        return "Have the framework leave out empty messages and empty text parts."

    def rewritten(self, items: Items) -> list[Json]:
        return rewriting.drop_empty_messages(items)


class ContentAsJsonText(ItemRewrite, frozen=True):
    def general_words(self) -> str:
        return "Have the framework send that content as a string: the value, written as JSON text."

    def rewritten(self, items: Items) -> list[Json]:
        return rewriting.objects_as_text(items)


class TextWithImagesApart(ItemRewrite, frozen=True):
    def general_words(self) -> str:
        return "Have the framework send content as one string, and any pictures as Base64 in the message's images."

    def rewritten(self, items: Items) -> list[Json]:
        return rewriting.parts_as_text(items, images_apart=True)


class BareBase64(ItemRewrite, frozen=True):
    def general_words(self) -> str:
        return "Have the framework send each picture in images as Base64 alone, without its data: prefix."

    def rewritten(self, items: Items) -> list[Json]:
        return rewriting.bare_base64(items)


class SystemAsUser(ItemRewrite, frozen=True):
    def general_words(self) -> str:
        return "Have the framework send its instructions with the role user, not system."

    def rewritten(self, items: Items) -> list[Json]:
        return rewriting.rename_role(items, "system", "user")


class SystemAtTopLevel(Remedy, frozen=True):
    def general_words(self) -> str:
        return (
            "Have the framework move that text to the top-level system field, "
            "or update the server to a version that takes a system role among the messages."
        )

    def request_edits(self, request: Request) -> Object:
        spec = DIALECTS[request.dialect]
        if spec.takes_system_items or not spec.system_key:
            return {}
        items, system = rewriting.lift_system(rewriting.items_of(request), request.as_sent.get(spec.system_key))
        return {spec.items_key: items, spec.system_key: system}


class EndWithUser(ItemRewrite, frozen=True):
    def general_words(self) -> str:
        return (
            "Have the framework end the request with a user message or a tool result, not with a prefill: remove the "
            'trailing assistant message if it is empty, and otherwise add a user message, such as "Continue.".'
        )

    def rewritten(self, items: Items) -> list[Json]:
        return rewriting.end_with_user(items)


class TypeOnMessages(ItemRewrite, frozen=True):
    def general_words(self) -> str:
        return 'Have the framework add "type": "message" to each assistant item, or update the server.'

    def rewritten(self, items: Items) -> list[Json]:
        return rewriting.type_messages(items)


class DropItems(ItemRewrite, frozen=True):
    kinds: tuple[str, ...]

    def general_words(self) -> str:
        return (
            f"Have the framework leave out items of type {' and '.join(self.kinds)}, or start a new conversation "
            "without the feature that made them, or update the server."
        )

    def rewritten(self, items: Items) -> list[Json]:
        return rewriting.drop_items(items, self.kinds)


class DropParts(ItemRewrite, frozen=True):
    kind: str
    """A part's type, or a kind of media such as "image"."""

    def general_words(self) -> str:
        return (
            f"Have the framework leave out {self.kind} parts, in earlier messages too, or send what they say as text."
        )

    def rewritten(self, items: Items) -> list[Json]:
        return rewriting.drop_parts(items, lambda part: self.kind in (kind_of(part), rewriting.media_kind(part)))


class DropNullImages(ItemRewrite, frozen=True):
    def general_words(self) -> str:
        return "Have the framework omit image_url where it is null, and leave out any image part that has no URL."

    def rewritten(self, items: Items) -> list[Json]:
        return rewriting.drop_null_images(items)


class DropMessageField(ItemRewrite, frozen=True):
    name: str
    only_empty: bool = False

    def general_words(self) -> str:
        where = " where it is null or empty" if self.only_empty else ""
        return f"Have the framework leave {self.name} out of its messages{where}."

    def rewritten(self, items: Items) -> list[Json]:
        return rewriting.drop_field(items, self.name, only_empty=self.only_empty)
