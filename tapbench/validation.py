"""Checks the fields of outside data (the settings, an API request, an imported row) against types, with msgspec.

A field's type says in its `Meta(description=...)` what is wanted, for the error message. It may also be annotated with
a function, for a test that msgspec has no constraint for.
"""

import difflib
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, TypeAlias, get_args, get_origin

import msgspec
from msgspec import Meta

from tapbench.errors import UsageError

FieldTypes: TypeAlias = Mapping[str, Any]
Text: TypeAlias = Annotated[str, Meta(description="a string")]
Texts: TypeAlias = Annotated[tuple[str, ...], Meta(description="a list of strings")]


def check_fields(
    given: Mapping[str, Any],
    types: FieldTypes,
    required: Iterable[str] = (),
    *,
    noun: str = "field",
    label: Callable[[str], str] = str,
) -> None:
    """Raise UsageError for the first field that is unknown, missing or wrong. `label` names a field in the message.

    A required field may be missing if its type allows None. No message shows a value, since it may be a secret.
    """
    for name in dict.fromkeys((*given, *required)):
        if name not in types:
            raise UsageError(f"unknown {noun} {label(name)!r}.{suggestion(name, types)}")
        if not _fits(given.get(name), types[name]):
            problem = "must be" if name in given else "is missing: give"
            *_, wanted = (note.description for note in _annotations(types[name]) if isinstance(note, Meta))
            raise UsageError(f"{label(name)} {problem} {wanted}.")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the nearest known word or lists them all."""
    choices = sorted(known)
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f" Did you mean {close[0]!r}?"
    return f" Choose from: {', '.join(choices)}." if choices else ""


def _fits(value: object, field_type: Any) -> bool:
    try:
        msgspec.convert(value, field_type)
        return value is None or all(test(value) for test in _annotations(field_type) if callable(test))
    except (msgspec.ValidationError, ValueError):
        return False


def _annotations(field_type: Any) -> tuple[Any, ...]:
    """Return what `X` or `X | None` is annotated with. A Literal is described by its values."""
    arguments = get_args(field_type)
    if get_origin(field_type) is Literal:
        return (Meta(description=" or ".join(f'"{word}"' for word in arguments)),)
    return _annotations(arguments[0]) if type(None) in arguments else arguments[1:]
