"""A call's arguments as HTML to read: JSON indented, and an edit as a diff.

An edit is known by its arguments, since each agent has its own name for the tool.
"""

import json

from markupsafe import Markup

from tapbench.output.markdown import MAX_MARKDOWN_CHARS
from tapbench.output.text import safe
from tapbench.output.text_diff import diff_html, patch_html
from tapbench.wire import jsontext
from tapbench.wire.model import Json

_OLD_AND_NEW = (
    ("old_string", "new_string"),
    ("oldString", "newString"),
    ("old_str", "new_str"),
    ("old_text", "new_text"),
    ("oldText", "newText"),
)
_PATCH_STARTS = ("*** Begin Patch", "diff --git ", "--- a/", "@@ -")


def arguments_html(arguments: str) -> Markup | None:
    """Render a call's arguments. Return None if they are too large, or are neither JSON nor a patch."""
    if len(arguments) > MAX_MARKDOWN_CHARS:
        return None
    if _is_patch(arguments):
        return patch_html(arguments)
    try:
        value = jsontext.loads_strict(arguments)
        rest, diffs = _without_edits(value) if isinstance(value, dict) else (value, [])
        indented = "" if diffs and not rest else json.dumps(rest, indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return None
    return Markup().join([Markup('<pre class="code">{}</pre>').format(safe(indented)) if indented else "", *diffs])


def _without_edits(arguments: dict[str, Json]) -> tuple[dict[str, Json], list[Markup]]:
    """Split arguments into those that are no part of an edit, and a diff for each edit."""
    rest, diffs = dict(arguments), []
    for old, new in _OLD_AND_NEW:
        if isinstance(rest.get(old), str) and isinstance(rest.get(new), str):
            before, after = rest.pop(old), rest.pop(new)
            diffs.append(diff_html(before and before + "\n", after and after + "\n", whole=True))
    for name, value in list(rest.items()):
        if _is_patch(value):
            diffs.append(patch_html(rest.pop(name)))
        elif name == "edits" and isinstance(value, list) and all(isinstance(each, dict) for each in value):
            inner = [_without_edits(each) for each in value]
            diffs += [diff for _, found in inner for diff in found]
            rest[name] = [left for left, _ in inner]
            if diffs and not any(rest[name]):
                del rest[name]
    return rest, diffs


def _is_patch(value: Json) -> bool:
    return isinstance(value, str) and value.lstrip().startswith(_PATCH_STARTS)
