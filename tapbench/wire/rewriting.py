"""Rewrites a request's list of items into a shape that a stricter server takes.

No function changes its input. An item that needs no change comes back as the same object, so `changed_positions` can
tell which items had the shape.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import groupby

from tapbench.wire.dialects import DIALECTS
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Json, Request
from tapbench.wire.request_fields import TEXT_KINDS, content_of, kind_of, plain_text, role_of
from tapbench.wire.shapes import Object, as_list, as_object, as_objects, as_text

Items = Sequence[Json]
_PART_LISTS = ("content", "output")


def items_of(request: Request) -> list[Json]:
    return as_list(request.as_sent.get(DIALECTS[request.dialect].items_key))


def rewritten_items(request: Request, rewrite: Callable[[Items], list[Json]]) -> Object:
    """Return the top-level field that holds the request's items after a rewrite, or nothing if none changes."""
    before = items_of(request)
    after = rewrite(before)
    return {DIALECTS[request.dialect].items_key: after} if changed_positions(before, after) else {}


def changed_positions(before: Items, after: Items) -> list[int]:
    kept = set(map(id, after))
    return [position for position, item in enumerate(before) if id(item) not in kept]


def parts_in(item: Json) -> Iterator[Object]:
    """Yield an item's content parts, and those of any tool result among them."""
    for key in _PART_LISTS:
        for part in _typed_parts(as_object(item).get(key)):
            yield part
            yield from _typed_parts(part.get("content"))


def media_kind(part: Object) -> str | None:
    """Return "image", "audio", "video" or "file" for a part that holds one."""
    kinds = content_of([part]).attachments
    return kinds[0] if kinds and kinds[0] in ("image", "audio", "video", "file") and not _has_no_url(part) else None


def fill_null_content(items: Items, *, beside_calls: bool) -> list[Json]:
    def filled(item: Object) -> Object:
        is_null = "role" in item and kind_of(item) in ("", "message") and item.get("content") is None
        return item | {"content": ""} if is_null and (beside_calls or not item.get("tool_calls")) else item

    return _each(items, filled)


def drop_empty_messages(items: Items) -> list[Json]:
    """Remove blank text parts, and then each message that is left with nothing."""

    def is_blank(part: Object) -> bool:
        return kind_of(part) in TEXT_KINDS and "text" in part and not as_text(part["text"]).strip()

    def is_empty(item: Object) -> bool:
        content = item.get("content")
        has_nothing = not (content.strip() if isinstance(content, str) else content) and not item.get("tool_calls")
        return "role" in item and role_of(item) != "tool" and has_nothing

    return [item for item in drop_parts(items, is_blank) if not is_empty(as_object(item))]


def objects_as_text(items: Items) -> list[Json]:
    """Write as JSON text any content that is neither a string nor a list of parts."""

    def written(item: Object) -> Object:
        key = "output" if "output" in item else "content"
        value = item.get(key)
        is_data = not (value is None or value == [] or isinstance(value, str) or _typed_parts(value))
        return item | {key: dumps(value)} if is_data else item

    return _each(items, written)


def parts_as_text(items: Items, *, images_apart: bool = False) -> list[Json]:
    """Join content that is only text parts. With `images_apart`, Base64 pictures among them move to `images`."""

    def joined(item: Object) -> Object:
        key = "output" if "output" in item else "content"
        if not isinstance(parts := item.get(key), list) or kind_of(item) == "reasoning":
            return item
        content = content_of(parts, role_of(item))
        pictures = (part for part in as_objects(parts) if images_apart and media_kind(part) == "image")
        images = [_base64_of(url) for part in pictures if (url := _url_of(part)).startswith("data:")]
        if len(content.attachments) > len(images):
            return item
        return item | {key: content.text} | ({"images": images} if images else {})

    return _each(items, joined)


def bare_base64(items: Items) -> list[Json]:
    """Take the `data:` prefix off each picture in a message's `images`."""

    def stripped(item: Object) -> Object:
        images = [as_text(image) for image in as_list(item.get("images"))]
        has_prefix = any(image.startswith("data:") for image in images)
        return item | {"images": list(map(_base64_of, images))} if has_prefix else item

    return _each(items, stripped)


def rename_role(items: Items, old: str, new: str) -> list[Json]:
    return _each(items, lambda item: item | {"role": new} if item.get("role") == old else item)


def lift_system(items: Items, system: Json) -> tuple[list[Json], str]:
    """Take the system and developer messages out. Return the other items, and all of the system text."""
    lifted = [item.get("content") for item in as_objects(list(items)) if role_of(item) == "system"]
    rest = [item for item in items if role_of(as_object(item)) != "system"]
    return rest, "\n\n".join(filter(None, map(plain_text, (system, *lifted))))


def end_with_user(items: Items) -> list[Json]:
    """Remove the assistant's messages from the end if they are blank, and otherwise ask it to go on."""
    kept = list(items)
    while kept and _is_answer_or_thought(last := as_object(kept[-1])):
        if content_of(last.get("content")).text.strip():
            return [*kept[:-1], dict(last), {"role": "user", "content": "Continue."}]
        kept.pop()
    return kept


def type_messages(items: Items) -> list[Json]:
    """Give each assistant's message the `type` that the Responses API lets a client leave out."""
    return _each(items, lambda item: item | {"type": "message"} if _is_untyped_answer(item) else item)


def drop_items(items: Items, kinds: Collection[str]) -> list[Json]:
    return [item for item in items if kind_of(as_object(item)) not in kinds]


def drop_parts(items: Items, unwanted: Callable[[Object], bool]) -> list[Json]:
    return _each(items, lambda item: _with_parts(item, lambda part: None if unwanted(part) else part))


def drop_null_images(items: Items) -> list[Json]:
    """Remove each image part that has no URL, and a null `image_url` from anything else."""
    return drop_field(drop_parts(items, _has_no_url), "image_url", only_empty=True)


def drop_field(items: Items, name: str, *, only_empty: bool) -> list[Json]:
    """Remove a field from each item and each content part; with `only_empty`, where it is null or an empty list."""

    def without(fields: Object) -> Object:
        if name not in fields or (only_empty and fields[name] not in (None, [])):
            return fields
        return {key: value for key, value in fields.items() if key != name}

    return _each(items, lambda item: without(_with_parts(item, without)))


def images_after_results(items: Items) -> list[Json]:
    """Move the images in tool results to a user message that follows the last result of their turn."""
    rewritten: list[Json] = []
    for are_results, run in groupby(items, lambda item: _is_result(as_object(item))):
        group = list(run)
        if not are_results:
            rewritten += _each(group, _lift_images_from_blocks)
            continue
        images = [part for item in group for part in parts_in(item) if media_kind(part) == "image"]
        rewritten += drop_parts(group, lambda part: media_kind(part) == "image")
        rewritten += [{"role": "user", "content": images}] if images else []
    return rewritten


def _lift_images_from_blocks(item: Object) -> Object:
    """Do the same where results are blocks of a user message, as in the Messages API."""
    blocks = _typed_parts(item.get("content"))
    images = [part for block in blocks for part in _typed_parts(block.get("content")) if media_kind(part) == "image"]
    if not images:
        return item
    return item | {"content": [*drop_parts(blocks, lambda part: media_kind(part) == "image"), *images]}


def _each(items: Items, change: Callable[[Object], Object]) -> list[Json]:
    return [change(item) if isinstance(item, dict) else item for item in items]


def _with_parts(item: Object, change: Callable[[Object], Object | None], *, nested: bool = True) -> Object:
    """Change each part of an item. None removes a part, and content with no part left becomes an empty string."""
    for key in _PART_LISTS:
        if parts := _typed_parts(item.get(key)):
            inner = (_with_parts(part, change, nested=False) if nested else part for part in parts)
            changed = [part for part in map(change, inner) if part is not None]
            if changed_positions(parts, changed):
                return item | {key: changed or ""}
    return item


def _typed_parts(value: Json) -> list[Object]:
    return value if isinstance(value, list) and all(kind_of(as_object(part)) for part in value) else []


def _is_result(item: Object) -> bool:
    return role_of(item) == "tool" or kind_of(item).endswith("_output")


def _is_answer_or_thought(item: Object) -> bool:
    return kind_of(item) == "reasoning" or (role_of(item) == "assistant" and not item.get("tool_calls"))


def _is_untyped_answer(item: Object) -> bool:
    return item.get("role") == "assistant" and "type" not in item


def _url_of(part: Object) -> str:
    link = part.get("image_url")
    return as_text(link) or as_text(as_object(link).get("url"))


def _has_no_url(part: Object) -> bool:
    return "image_url" in part and "image" in kind_of(part) and not _url_of(part)


def _base64_of(url: str) -> str:
    return url.rpartition(",")[2]
