"""The kinds of value that options take: how each is checked, and what a shell offers for it."""

import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem


class _Whole(click.ParamType):  # type: ignore[type-arg]
    """click.IntRange would print its bounds in --help, and most of these only guard SQLite's integers."""

    def __init__(self, name: str, lowest: int, highest: int) -> None:
        self.name, self._lowest, self._highest = name, lowest, highest

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if not re.fullmatch(r" *-?[0-9]{1,30} *", str(value)):
            self.fail(f"{value!r} is not a whole number.", param, ctx)
        number = int(value)
        if number < self._lowest:
            self.fail(f"it must be {self._lowest} or more, not {number}.", param, ctx)
        if number > self._highest:
            self.fail(f"it must be {self._highest} or less, not {number}.", param, ctx)
        return number


class _Id(_Whole):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        """`log` prints an id as #12, so that is what gets pasted."""
        return super().convert(str(value).strip().removeprefix("#"), param, ctx)


class _Number(click.ParamType):  # type: ignore[type-arg]
    """click.FloatRange lets `nan` through, and no gate would then fail."""

    def __init__(self, name: str, wanted: str, holds: Callable[[float], bool]) -> None:
        self.name, self._wanted, self._holds = name, wanted, holds

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if not self._holds(number):
            self.fail(f"{value!r} is not {self._wanted}.", param, ctx)
        return number


class _Size(click.ParamType):  # type: ignore[type-arg]
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmg])i?)?b?", str(value).strip().lower())
        if not match or not (size := int(float(match[1]) * 1024 ** " kmg".index(match[2] or " "))):
            self.fail(f"{value!r} is not a size such as 500KiB, 128MiB or 1GiB.", param, ctx)
        return size


class _File(click.ParamType):  # type: ignore[type-arg]
    """Whoever opens the file says what is wrong with it. A shell leaves the tilde in --db=~/a.db alone."""

    name = "file"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if value == "":
            self.fail("it is empty.", param, ctx)
        try:
            return Path(value).expanduser()
        except RuntimeError:  # there is no such user, so it is a name that starts with a tilde
            return Path(value)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type="file")]


class _Word(click.ParamType):  # type: ignore[type-arg]
    """Text, for which a shell offers the words that `known` gives."""

    def __init__(self, name: str, known: Callable[[click.Context], Iterable[str]], *, or_file: bool = False) -> None:
        self.name, self._known, self._or_file = name, known, or_file

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(value)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        words = [CompletionItem(word) for word in sorted(self._known(ctx)) if word.startswith(incomplete)]
        # Files come first, since click's bash script drops the words before them.
        return [*FILE.shell_complete(ctx, param, incomplete), *words] if self._or_file else words


def _targets(context: click.Context) -> Iterable[str]:
    """While completing, click swallows the error of settings that cannot be read, and leaves no value."""
    return getattr(context.params.get("config"), "targets", ())


def _batteries(_context: click.Context) -> Iterable[str]:
    from tapbench.bench.loading import bundled_names

    return bundled_names()


def _codes(_context: click.Context) -> Iterable[str]:
    from tapbench.diagnose.judge import RULES

    return RULES


def _ratings(_context: click.Context) -> Iterable[str]:
    from tapbench.store.selection import RATINGS

    return RATINGS


ID = _Id("id", 1, 2**63 - 1)
COUNT = _Whole("n", 1, 2**31)
CONCURRENCY = _Whole("n", 1, 256)
SCORE = _Whole("n", 1, 5)
SEED = _Whole("n", 0, 2**63 - 1)
PORT = _Whole("port", 0, 65535)
SECONDS = _Number("seconds", "a number of seconds above 0, up to a million", lambda number: 0 < number <= 10**6)
SHARE = _Number("share", "a number from 0 to 1", lambda number: 0 <= number <= 1)
SIZE = _Size()
FILE = _File()
TARGET = _Word("target", _targets)
BATTERY = _Word("battery", _batteries, or_file=True)
CODE = _Word("code", _codes)
RATING = _Word("rating", _ratings)
