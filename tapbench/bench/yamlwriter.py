"""JSON values as YAML that `yamltree` reads back unchanged.

Text is plain or a block only where that is certain to be safe, and otherwise in double quotes with escapes.
"""

import math
import re

from tapbench.bench.yamltree import plain_value
from tapbench.wire.jsontext import clean, dumps
from tapbench.wire.model import Json

_PLAIN = re.compile(r"[A-Za-z_$][\w$./()'?!, -]*(?<! )", re.ASCII)
_ESCAPES = {"\n": "\\n", "\t": "\\t", '"': '\\"', "\\": "\\\\"}
# YAML looks no further than 1,024 characters for the colon after a key.
_LONGEST_SIMPLE_KEY = 900


def to_yaml(document: dict[str, Json]) -> str:
    return "".join(f"{line}\n" for line in _block(document))


def _block(value: dict[str, Json] | list[Json]) -> list[str]:
    lines = []
    if isinstance(value, list):
        for item in value:
            head, body = _member(item)
            head, *body = [head, *body] if head else body
            lines += [f"- {head}", *_indented(body)]
        return lines
    for key, member in value.items():
        name, (head, body) = _scalar(key), _member(member)
        if len(name) > _LONGEST_SIMPLE_KEY:
            lines.append(f"? {name}")
            name = ""
        lines += [f"{name}: {head}".rstrip(), *_indented(body)]
    return lines


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" if line else "" for line in lines]


def _member(value: Json) -> tuple[str, list[str]]:
    """What stands on the line of its key, and the lines below."""
    if isinstance(value, dict | list) and value:
        return "", _block(value)
    if isinstance(value, str) and "\n" in value and not value[0].isspace():
        lines = value.removesuffix("\n").split("\n")
        if lines[-1] and all(line.isprintable() and not line.endswith(" ") for line in lines):
            return "|" if value.endswith("\n") else "|-", lines
    return _scalar(value), []


def _scalar(value: Json) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return repr(value)
    if not isinstance(value, str):
        return dumps(value)
    if _PLAIN.fullmatch(value) and plain_value(value) == value:
        return value
    if '"' in value and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return '"' + "".join(_ESCAPES.get(c) or (c if c.isprintable() else f"\\U{ord(c):08x}") for c in clean(value)) + '"'
