"""Which message of a request a server refused, and its rewrite.

A shape is blamed only if the error speaks of it and the request has it. The request has it if the rewrite changes
something, so a rewrite that is printed can always be applied.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tapbench.diagnose import remedies, rewrites
from tapbench.diagnose.complaints import Complaint
from tapbench.diagnose.excerpts import clip, listed
from tapbench.diagnose.observation import Observation
from tapbench.diagnose.remedies import Remedy
from tapbench.diagnose.traits import Meaning
from tapbench.wire.dialects import DIALECTS
from tapbench.wire.model import Request
from tapbench.wire.request_fields import TEXT_KINDS, kind_of
from tapbench.wire.rewriting import changed_positions, items_of, parts_in
from tapbench.wire.shapes import as_object, as_objects, as_text


@dataclass(frozen=True, slots=True)
class RefusedShape:
    cause: str
    has: str
    """What is wrong with a message, to follow its name."""
    rewrite: Remedy
    words: str | None
    """A pattern for an error that speaks of it, in lower case."""
    meanings: tuple[Meaning, ...] = ()
    """The meanings of the servers' own errors that do."""
    better: Remedy | None = None
    """A remedy that loses nothing, to be tried first."""
    inferred: bool = False


_NO = r"(?:not|n't|no endpoints found that) (?:support|enabled|allow|accept)\w*"
_NULL = r"\bnull\b|\bnonetype\b|<nil>"
_STRING = r"(?:must|should) be (?:a |of type )?(?:valid )?string|expected (?:a )?string|valid string"
_CONTENT = r"(?:\bcontent|['\"`.]output)\b"
_PART_TYPE = r"content.{0,80}\btype\b|content (?:block|part)|unknown variant|(?:invalid|unsupported|unknown) part"
_NEEDS_CONTENT = (
    rf"{_CONTENT}.{{0,80}}(?:{_STRING}|{_NULL}|required|missing|none)|(?:missing|{_NULL}).{{0,60}}\bcontent"
)
_COMMON_PARTS = (*TEXT_KINDS, "image_url", "input_image", "image", "tool_use", "tool_result")
_COMMON_ITEMS = ("", "message", "function_call", "function_call_output", "reasoning")
_NEEDED_FIELDS = frozenset(
    {"role", "content", "type", "text", "output", "arguments", "input", "image_url", "file_data", "source"}
)
_NEEDED_IF_SET = ("tool_calls", "tool_call_id", "call_id", "tool_use_id")


def _no_media(kind: str, names: str) -> str:
    named = rf"(?:{names}|multi-?modal)"
    return rf"{_NO}.{{0,20}}\b{named}|\b{named}.{{0,30}}{_NO}|not a multi-?modal|at most 0 {kind}|required for {kind}"


_SHAPES = (
    RefusedShape(
        "trailing assistant message",
        "is the last one, and the server does not continue a trailing assistant message",
        rewrites.EndWithUser(),
        r"prefill(?! (?:fail|err))|assistant messages? at the end|(?:last|final) (?:message|role|position)"
        r"|end with a user",
    ),
    RefusedShape("system role", "has a system role inside the list", rewrites.SystemAtTopLevel(), r"\brole\b"),
    RefusedShape(
        "developer role",
        "has the role developer",
        remedies.SendAsSystem(),
        r"developer['\"`]|\bdeveloper\b.{0,20}\b(?:role|is not|message)|role.{0,20}developer|\.role\b"
        r"|(?:invalid|unknown|unsupported|incorrect|unexpected) (?:message )?role|role\W.{0,30}(?:must|should) be",
    ),
    RefusedShape(
        "system role",
        "has the role system",
        rewrites.SystemAsUser(),
        rf"{_NO} (?:the |a )?['\"`]?system\b|\bsystem\W? (?:role|message|prompt)s? (?:is |are ){_NO}",
    ),
    RefusedShape(
        "image in a result",
        "has an image in a call's output",
        remedies.ImageInUserMessage(),
        r"\b(?:tool|function).{0,60}(?:image|\btext\b)|image.{0,80}(?:\btool|role 'user')",
        ("call-output",),
    ),
    RefusedShape(
        "image",
        "has an image",
        rewrites.DropParts("image"),
        _no_media("image", "image|vision") + r"|unknown variant `image",
        ("text-only",),
        better=remedies.VisionModel(),
    ),
    RefusedShape("audio", "has audio", rewrites.DropParts("audio"), _no_media("audio", "audio"), ("text-only",)),
    RefusedShape("video", "has a video", rewrites.DropParts("video"), _no_media("video", "video"), ("text-only",)),
    RefusedShape(
        "null image_url",
        "has an image_url that is null or empty",
        rewrites.DropNullImages(),
        rf"image|\burl\b|{_NULL}|{_PART_TYPE}",
        ("content-part", "text-only"),
    ),
    RefusedShape(
        "content parts",
        "has content that is a list of parts, and this route takes only a string",
        rewrites.TextWithImagesApart(),
        None,
        ("parts-for-string",),
    ),
    RefusedShape("data URL", "has a data URL in images", rewrites.BareBase64(), r"base64"),
    RefusedShape(
        "null content",
        "has content null, or no content, and no call",
        rewrites.EmptyStringForNull(beside_calls=False),
        _NEEDS_CONTENT,
        ("null-content",),
    ),
    RefusedShape(
        "null content",
        "has content null, or no content",
        rewrites.EmptyStringForNull(),
        _NEEDS_CONTENT,
        ("null-content",),
    ),
    RefusedShape(
        "empty message",
        "is empty, or has an empty text part",
        rewrites.DropEmptyMessages(),
        r"\b(?:content|text|message)s?\b.{0,60}(?:non-?empty|not be empty|non-whitespace)|non-?empty content"
        r"|either content or tool_calls, but not none",
    ),
    RefusedShape(
        "content as an object",
        "has content that is neither a string nor a list of parts",
        rewrites.ContentAsJsonText(),
        rf"{_CONTENT}.{{0,80}}(?:{_STRING}|to be a string)|unmarshal object.{{0,60}}content"
        r"|content type: map|content.{0,40}objects must have",
    ),
    RefusedShape(
        "image in a result",
        "has an image in a call's output",
        remedies.ImageInUserMessage(),
        rf"^input should be a valid string|{_CONTENT}.{{0,80}}(?:{_STRING})",
    ),
    RefusedShape(
        "content parts",
        "has content that is a list of parts",
        remedies.ContentAsString(),
        rf"{_CONTENT}.{{0,80}}(?:{_STRING})|sequence, expected a string",
    ),
    RefusedShape(
        "image",
        "has an image, where only a string is taken",
        rewrites.DropParts("image"),
        rf"{_CONTENT}.{{0,80}}(?:{_STRING})",
        better=remedies.VisionModel(),
    ),
    RefusedShape("item without a type", "has no type", rewrites.TypeOnMessages(), None, ("input-item",)),
    RefusedShape(
        "reasoning item",
        "is reasoning with no text that this server can read",
        rewrites.DropItems(("reasoning",)),
        r"encrypted content.{0,40}not",
        ("reasoning-item",),
    ),
    # A server that trips over a null does not say where it was.
    RefusedShape(
        "null content",
        "has content null and no call",
        rewrites.EmptyStringForNull(beside_calls=False),
        _NULL,
        inferred=True,
    ),
)


def refused_message(
    seen: Observation, request: Request, complaint: Complaint, meaning: Meaning
) -> tuple[RefusedShape, str] | None:
    """Return the shape that the error is about, and the name of the messages that have it.

    Messages that the server took in an earlier request of the conversation are blamed only if no others fit.
    """
    text, items, spec = complaint.text.lower(), items_of(request), DIALECTS[request.dialect]
    accepted, fallback = _accepted_items(seen, request), None
    for shape in (*_named_in(text, request), *_SHAPES, *_unusual_kinds(request), *_null_fields(request)):
        if meaning in shape.meanings or (shape.words and re.search(shape.words, text)):
            positions = changed_positions(items, shape.rewrite.request_edits(request).get(spec.items_key, items))
            # A gateway may have put a system message first, so its count can be one higher than the client's.
            pointed = (at for at in (complaint.position, (complaint.position or 0) - 1) if at in positions)
            positions = positions if complaint.position is None else [at for at in pointed if at is not None][:1]
            if fresh := [at for at in positions if at >= accepted]:
                return shape, _name_of(fresh, request)
            if positions and not (fallback or shape.inferred):
                fallback = shape, _name_of(positions, request)
    return fallback


def _accepted_items(seen: Observation, request: Request) -> int:
    """Return how many of the request's first items were in an earlier request that succeeded."""
    counts = (each.messages_count or 0 for each in seen.earlier if each.status == 200)
    count = max((count for count in counts if count < len(request.messages)), default=0)
    located = DIALECTS[request.dialect].read_messages(request.as_sent)[:count]
    return max((at + 1 for message in located for at in message.items), default=0)


def _name_of(positions: list[int], request: Request) -> str:
    key, first = DIALECTS[request.dialect].items_key, as_object(items_of(request)[positions[0]])
    label = clip(as_text(first.get("role")) or kind_of(first), 40)
    others = f", like {listed([f'{key}[{at}]' for at in positions[1:]], 3)}," if positions[1:] else ""
    return f"The {label} {'message' if 'role' in first else 'item'} at {key}[{positions[0]}]{others}"


def _named_in(text: str, request: Request) -> Iterator[RefusedShape]:
    """Yield a shape for each optional field of a message or a part that the error names."""
    holders = (each for item in as_objects(items_of(request)) for each in (item, *parts_in(item)))
    fields = {name for holder in holders for name in holder if name != kind_of(holder)} - _NEEDED_FIELDS
    named = re.findall(r"(?:[\d\]]\.|['\"`])(\w{1,40})(?=['\"`:\s]|$)", text)
    for name in [name for name in dict.fromkeys(named) if name in fields][:3]:
        null = rewrites.DropMessageField(name, only_empty=True)
        yield RefusedShape(name, f"has {name} null or empty", null, rf"{_NULL}|empty|valid|must be|should be")
        if name not in _NEEDED_IF_SET:
            unknown = r"extra |not permitted|unsupported|unknown|unrecognized|additional prop|not allowed"
            yield RefusedShape(name, f"has the field {name}", rewrites.DropMessageField(name), unknown)


def _null_fields(request: Request) -> Iterator[RefusedShape]:
    """Yield a shape for each optional field that a message sets to null, for an error that speaks only of a null."""
    names = {name for item in as_objects(items_of(request)) for name, value in item.items() if value is None}
    for name in sorted(names - _NEEDED_FIELDS)[:1]:
        rewrite = rewrites.DropMessageField(name, only_empty=True)
        yield RefusedShape(name, f"has {name} null", rewrite, r"must be \w+, but is null", inferred=True)


def _unusual_kinds(request: Request) -> Iterator[RefusedShape]:
    """Yield a shape for each type of part or item that not every server knows."""
    items = as_objects(items_of(request))
    parts = dict.fromkeys(kind_of(part) for item in items if kind_of(item) != "reasoning" for part in parts_in(item))
    for kind in [clip(kind, 60) for kind in parts if kind not in _COMMON_PARTS][:8]:
        words = rf"{_PART_TYPE}|{re.escape(kind.lower())}\W+(?:is |are )?{_NO}"
        yield RefusedShape(kind, f"has a part of type {kind}", rewrites.DropParts(kind), words, ("content-part",))
    if {"input_text", "output_text"} & parts.keys() and not DIALECTS[request.dialect].items_may_be_text:
        has = "has text parts of another API's type"
        yield RefusedShape("content parts", has, remedies.ContentAsString(), _PART_TYPE, ("content-part",))
    if kinds := tuple(sorted({clip(kind_of(item), 60) for item in items} - {*_COMMON_ITEMS}))[:8]:
        words = r"(?:unknown|unsupported) (?:input )?(?:item|input) type"
        has = "is of a type that this server does not read"
        yield RefusedShape(kinds[0], has, rewrites.DropItems(kinds), words, ("input-item",))
