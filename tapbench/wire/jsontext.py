"""Reads and writes JSON, as fast as orjson and as tolerantly as the servers do.

orjson refuses a BOM, NaN, lone surrogates and bad UTF-8, and rounds integers past 64 bits silently. Such
input goes to the slower standard library. Reading raises only ValueError, which is a PastLimit for a text that
is too large or too deep; writing takes whatever was read.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import orjson

from tapbench.wire import limits
from tapbench.wire.limits import PastLimit
from tapbench.wire.model import Json

# Translating and searching is ten times as fast as a regular expression. -2**63 has 19 digits.
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_LONG_NUMBER = b"0" * 19
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOO_DEEP = f"the JSON is nested too deeply: tapbench's limit is about {limits.NESTING:,} levels"
_COUNTING_STEP = 2**20


@dataclass(frozen=True, slots=True)
class Verbatim:
    """JSON text that `dumps` writes as it is."""

    text: str


def loads(data: bytes | str) -> Json:
    """Parse JSON. Lone surrogates are kept, since the other half may be in the next event."""
    return _load(data)[0]


def loads_any_size(data: bytes | str) -> Json:
    """Parse JSON that tapbench wrote around a body, which may itself be past the limits."""
    return _load(data, limited=False)[0]


def loads_or_none(data: bytes) -> Json:
    try:
        return _load(data)[0]
    except ValueError:
        return None


def loads_clean(data: bytes | str) -> Json:
    """Parse JSON, and pass every string through `clean`."""
    value, is_clean = _load(data)
    return value if is_clean else clean_all(value)


def loads_strict(text: str) -> Json:
    """Parse JSON as `loads_clean` does, but refuse NaN and Infinity, which only Python accepts."""
    if "NaN" in text or "Infinity" in text:
        _load_with_stdlib(text, _STRICT_DECODER)
    return loads_clean(text)


def loads_verbatim(data: bytes | str) -> Json:
    """Parse JSON, keeping as a `Verbatim` each number that would not be written back the same."""
    if len(data) > limits.JSON_VALUES:
        _check_large(data.encode("utf-8", "surrogatepass") if isinstance(data, str) else data)
    return _load_with_stdlib(data, _VERBATIM_DECODER)


def dumps(value: Json) -> str:
    """Write compact JSON. A lone surrogate is written as an escape, and a float that is not finite as null."""
    try:
        return orjson.dumps(value, default=_fragment, option=orjson.OPT_PASSTHROUGH_DATACLASS).decode()
    except TypeError:
        return _SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", "".join(_dump_without_recursion(value)))


def clean(text: str) -> str:
    """Join the halves of surrogate pairs, and turn those left alone into U+FFFD."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text


def clean_all(value: Json) -> Json:
    """Return a copy with `clean` applied to every key and string."""
    root = [value]
    pending: list[Json] = [root]
    while pending:
        holder = pending.pop()
        for key, item in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if isinstance(item, str):
                holder[key] = clean(item)
            elif isinstance(item, dict | list):
                holder[key] = {clean(k): v for k, v in item.items()} if isinstance(item, dict) else list(item)
                pending.append(holder[key])
    return root[0]


def _load(data: bytes | str, *, limited: bool = True) -> tuple[Json, bool]:
    """Return the value, and whether it is known to be free of lone surrogates."""
    raw = data.encode("utf-8", "surrogatepass") if isinstance(data, str) else data
    if len(raw) > limits.JSON_VALUES and limited:
        _check_large(raw)
    try:
        value = orjson.loads(raw)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise PastLimit(_TOO_DEEP) from None
        return _load_with_stdlib(data, _DECODER), False
    if _LONG_NUMBER in raw.translate(_DIGITS_TO_ZERO):
        value = _load_with_stdlib(data, _DECODER)
    return value, True


def _check_large(raw: bytes) -> None:
    """Count the values without building them, which takes up to 30 times the text's size."""
    limits.check_size(len(raw))
    values, in_string, start = 0, 0, 0
    while start < len(raw):
        part = raw[start : start + _COUNTING_STEP].replace(b"\\\\", b"")
        start += _COUNTING_STEP + part.endswith(b"\\")
        stretches = part.replace(b'\\"', b"").split(b'"')
        outside = b"".join(stretches[in_string::2])
        in_string = (in_string + len(stretches) - 1) % 2
        values += sum(map(outside.count, (b",", b"[", b"{")))
        limits.check(values, limits.JSON_VALUES, "JSON values")


def _load_with_stdlib(data: bytes | str, decoder: json.JSONDecoder) -> Json:
    text = data if isinstance(data, str) else data.decode("utf-8", "replace")
    try:
        return decoder.decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise PastLimit(_TOO_DEEP) from None


def _exact_float(text: str) -> float | Verbatim:
    number = float(text)
    return number if orjson.dumps(number).decode() == text else Verbatim(text)


def _exact_int(text: str) -> int | Verbatim:
    return int(text) if len(text) < len(_LONG_NUMBER) and text != "-0" else Verbatim(text)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


_DECODER = json.JSONDecoder()
_STRICT_DECODER = json.JSONDecoder(parse_constant=_refuse)
_VERBATIM_DECODER = json.JSONDecoder(parse_float=_exact_float, parse_int=_exact_int, parse_constant=Verbatim)


def _fragment(value: object) -> orjson.Fragment:
    if isinstance(value, Verbatim):
        return orjson.Fragment(value.text)
    raise TypeError


def _dump_without_recursion(value: Json) -> Iterator[str]:
    """Write without recursion, since orjson reads 1,024 levels and writes only 255."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, Verbatim):
            yield item.text
        elif isinstance(item, dict):
            yield "{"
            pending.append(Verbatim("}"))
            for position, (key, member) in reversed(list(enumerate(item.items()))):
                pending += (member, Verbatim(":"), str(key), Verbatim("," if position else ""))
        elif isinstance(item, list | tuple):
            yield "["
            pending.append(Verbatim("]"))
            for position, member in reversed(list(enumerate(item))):
                pending += (member, Verbatim("," if position else ""))
        elif isinstance(item, float):
            yield orjson.dumps(item).decode()
        else:
            yield json.dumps(item, ensure_ascii=False)
