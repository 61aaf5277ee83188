"""Reduces a server's refusal to the words that say what is wrong, and the place in the request that they point to.

A validation error repeats the request, whose own words must not be taken for the server's. For a message that fits no
kind of message, it also lists what is wrong with it as each kind in turn, and only the nearest kind matters.
"""

import re
from collections import defaultdict
from dataclasses import dataclass

_READ_CHARS = 40_000
_KEPT_CHARS = 600
_ENTRY_FORMS = (
    re.compile(
        r"""['"]loc['"]: ?[(\[]([^\n]{1,600}?),?[)\]], ?['"]msg['"]: ?(?:'([^'\n]{1,300})'|"([^"\n]{1,300})")"""
    ),
    re.compile(r"^(\w[^\s]{0,600})\n {2}([^\n]{1,300}?) \[type=()", re.MULTILINE),
    re.compile(r"(?:^|; )(body\.[^\s]{1,600}): ([^;\n]{1,300})()"),
)
"""Pydantic's list as Python prints it, its own text, and FastAPI's list as `error_bodies` joins it."""
_KIND_OF_VALUE = re.compile(r"[A-Z]|[\w-]+\[|(str|typed-dict)$")
_POSITION = re.compile(r"\b(?:messages|input)(?:\[|\.)(\d{1,6})\b")


@dataclass(frozen=True, slots=True)
class Complaint:
    text: str
    position: int | None
    """The index of the item that it is about, if it gives one."""
    is_validation: bool


def complaint_in(message: str, whole: str) -> Complaint:
    """Read a refusal. `message` is its start, with any field that the server names apart, and `whole` is all of it."""
    entries = next(filter(None, (form.findall(whole[:_READ_CHARS]) for form in _ENTRY_FORMS)), [])
    nearest = _of_nearest_kind([(_steps(place), single or double) for place, single, double in entries])
    text = "; ".join(dict.fromkeys(nearest))[:_KEPT_CHARS] or message
    position = _POSITION.search(text)
    return Complaint(text, int(position[1]) if position else None, bool(nearest))


def _steps(place: str) -> list[str]:
    quoted = re.findall(r"""['"]([^'"]*)['"]|(\d+)""", place) if place[0] in "'\"" else []
    steps = ["".join(step) for step in quoted] or place.split(".")
    return steps[steps[0] == "body" :]


def _of_nearest_kind(entries: list[tuple[list[str], str]]) -> list[str]:
    by_kind: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for steps, words in entries:
        index = next((at for at, step in enumerate(steps) if step.isdigit()), None)
        fields = ".".join(step for step in steps if not _KIND_OF_VALUE.match(step))
        by_kind[() if index is None else tuple(steps[: index + 2])].append(f"{fields}: {words}" if fields else words)
    if len(by_kind) > 1:  # such as "input should be a string", of a list that has a bad item
        by_kind.pop((), None)
    return min(by_kind.values(), key=lambda said: (any(".role: " in each for each in said), len(said)), default=[])
