"""Matchers: the one way in which a scenario describes a value.

A mapping is always a set of operators, all of which must hold. A bare value is compared whole with an argument,
and looked for within an answer or a file.
"""

import re
from collections.abc import Callable, Mapping
from datetime import date

from tapbench.bench import answer_text
from tapbench.bench.yamltree import Node
from tapbench.wire.jsontext import dumps
from tapbench.wire.model import Json


def read_matcher(node: Node, *, in_text: bool = False) -> Json:
    """Validate a matcher from a file."""
    if isinstance(node.value, list):
        return [read_matcher(item, in_text=in_text) for item in node.items()]
    if not isinstance(node.value, dict):
        if in_text and not node.text().strip():
            node.fail(f"{node.label} is blank, so every text would have it.")
        return node.written if in_text and isinstance(node.value, bool) else node.value
    operators = node.mapping(_TEXT_TESTS if in_text else _VALUE_TESTS)
    if not operators.keys() - {"about"}:
        node.fail(f"{node.label} needs an operator, such as 'equals' or 'has'.")
    return {name: _read_operand(name, operand, in_text) for name, operand in operators.items()}


def _read_operand(name: str, node: Node, in_text: bool) -> Json:
    if name in ("any", "all"):
        if not node.items():
            node.fail(f"{name!r} needs at least one item.")
        return [read_matcher(item, in_text=in_text) for item in node.items()]
    if name in ("has", "not", "some"):
        return read_matcher(node, in_text=in_text or name == "has")
    if name == "fields":
        return {key: read_matcher(value) for key, value in node.mapping().items()}
    if name == "equals":
        return node.text() if in_text else node.json()
    text = node.text()
    try:
        if name == "matches":
            re.compile(text)
        elif name == "date":
            date.fromisoformat(text)
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        node.fail(f"{text!r} is not a {'YYYY-MM-DD date' if name == 'date' else 'regular expression'}: {error}.")
    return node.value if name in ("min", "max") else text


def matches(matcher: Json, value: Json) -> bool:
    """Say whether an argument, or a field of a row, fits the matcher."""
    if isinstance(matcher, dict):
        return all(_VALUE_TESTS[name](operand, value) for name, operand in matcher.items())
    if isinstance(matcher, list):
        return isinstance(value, list) and len(value) == len(matcher) and all(map(matches, matcher, value))
    if isinstance(matcher, str) or isinstance(value, str):
        return to_text(matcher).strip().casefold() == to_text(value).strip().casefold()
    return _equal(matcher, value)


def fields_match(matchers: Mapping[str, Json], value: Json) -> bool:
    """Say whether each field fits its matcher. Other fields may hold anything, and a missing field is null."""
    return isinstance(value, dict) and all(matches(matcher, value.get(key)) for key, matcher in matchers.items())


def mentions(matcher: Json, text: str) -> bool:
    """Say whether an answer or a file has what the matcher describes."""
    if isinstance(matcher, dict):
        return all(_TEXT_TESTS[name](operand, text) for name, operand in matcher.items())
    if isinstance(matcher, list):
        return all(mentions(item, text) for item in matcher)
    return answer_text.has_phrase(text, matcher) if isinstance(matcher, str) else answer_text.has_number(text, matcher)


def describe(matcher: Json) -> str:
    if isinstance(matcher, dict) and "about" in matcher:
        return str(matcher["about"])
    return dumps(matcher)


def to_text(value: Json) -> str:
    """Return text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else dumps(value)


def _equal(a: Json, b: Json) -> bool:
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def _at_most(low: Json, high: Json) -> bool:
    """Compare numbers by value, and text by its characters, which puts ISO dates in order."""
    if isinstance(low, str) and isinstance(high, str):
        return low <= high
    return type(low) in (int, float) and type(high) in (int, float) and low <= high


_VALUE_TESTS: dict[str, Callable[[Json, Json], bool]] = {
    "equals": _equal,
    "has": lambda matcher, value: value is not None and mentions(matcher, to_text(value)),
    "matches": lambda pattern, value: value is not None and bool(re.search(pattern, to_text(value), re.IGNORECASE)),
    "date": lambda day, value: answer_text.has_date(to_text(value), date.fromisoformat(day)),
    "min": _at_most,
    "max": lambda high, value: _at_most(value, high),
    "any": lambda matchers, value: any(matches(matcher, value) for matcher in matchers),
    "all": lambda matchers, value: all(matches(matcher, value) for matcher in matchers),
    "not": lambda matcher, value: not matches(matcher, value),
    "fields": fields_match,
    "some": lambda matcher, value: isinstance(value, list) and any(matches(matcher, item) for item in value),
    "about": lambda _about, _value: True,
}
_TEXT_TESTS: dict[str, Callable[[Json, str], bool]] = {
    "equals": lambda wanted, text: bool(wanted.strip() == text.strip()),
    "has": mentions,
    "matches": lambda pattern, text: bool(re.search(pattern, answer_text.normalise(text), re.IGNORECASE)),
    "date": lambda day, text: answer_text.has_date(text, date.fromisoformat(day)),
    "any": lambda matchers, text: any(mentions(matcher, text) for matcher in matchers),
    "all": mentions,
    "not": lambda matcher, text: not mentions(matcher, text),
    "about": lambda _about, _text: True,
}
