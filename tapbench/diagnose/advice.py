"""A remedy in one program's terms: the words that are printed, and the edits that try the same thing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tapbench.wire.model import Json


@dataclass(frozen=True, slots=True)
class Flag:
    """A change to one option of a command line."""

    spellings: tuple[str, ...]
    """Every way to write the option. The first is used when it is added."""
    value: str | None = None
    """None for an option that takes no value."""
    remove: bool = False
    """Take the option away. Any `value` then only says that a value follows the option."""

    def applied_to(self, command: Sequence[str]) -> list[str]:
        kept: list[str] = []
        words = iter(command)
        for word in words:
            name, equals, _ = word.partition("=")
            if name not in self.spellings:
                kept.append(word)
            elif self.value is not None and not equals:
                next(words, None)
        if self.remove:
            return kept
        return [*kept, self.spellings[0], *([] if self.value is None else [self.value])]


@dataclass(frozen=True, slots=True)
class Advice:
    words: str
    flags: tuple[Flag, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables to start the program with."""
    fields: Mapping[str, Json] = field(default_factory=dict)
    """Top-level fields to set in the request. None takes a field away."""

    def applied_to(self, command: Sequence[str]) -> list[str]:
        """Return the command line with this advice's flags changed."""
        edited = list(command)
        for flag in self.flags:
            edited = flag.applied_to(edited)
        return edited
