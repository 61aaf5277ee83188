"""The kinds of value that options take: how each is checked, and what a shell offers for it."""

import math
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem


class AgentName(click.Choice[str]):
    """The name of an agent that has a file, or one of `others`. The files are read only when the names are needed."""

    def __init__(self, *others: str) -> None:
        self._others = others
        self.case_sensitive = True

    @property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        from tapbench.agents.registry import known_agents

        return (*sorted(known_agents()), *self._others)


class _Integer(click.ParamType):  # type: ignore[type-arg]
    """An integer in a range. click.IntRange would print the bounds in --help, and most only guard SQLite's limit."""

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


class _Id(_Integer):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        """Accept an id with a leading #, as `log` prints it."""
        return super().convert(str(value).strip().removeprefix("#"), param, ctx)


class _FaultId(_Id):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if re.search("[a-zA-Z]", str(value)):
            self.fail(f"{value!r} is not a fault's number, which `findings` prints as in 'Fault 1'.", param, ctx)
        return super().convert(value, param, ctx)


class _Number(click.ParamType):  # type: ignore[type-arg]
    """A number in a range. click.FloatRange accepts `nan`, with which a threshold would never fail."""

    def __init__(self, name: str, wanted: str, is_valid: Callable[[float], bool]) -> None:
        self.name, self._wanted, self._is_valid = name, wanted, is_valid

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if not self._is_valid(number):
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
    """A path, checked only when it is opened. Its tilde is expanded, which a shell does not do in --db=~/a.db."""

    name = "file"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if value == "":
            self.fail("it is empty.", param, ctx)
        return Path(os.path.expanduser(value))  # noqa: PTH111  Path.expanduser raises if ~name is not a user

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type="file")]


class _CompletedText(click.ParamType):  # type: ignore[type-arg]
    """Text, for which a shell offers the words that `known` gives."""

    def __init__(self, name: str, known: Callable[[click.Context], Iterable[str]], *, or_file: bool = False) -> None:
        self.name, self._known, self._or_file = name, known, or_file

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        words = [CompletionItem(word) for word in sorted(self._known(ctx)) if word.startswith(incomplete)]
        # Files come first, since click's bash script drops the words before them.
        return [*FILE.shell_complete(ctx, param, incomplete), *words] if self._or_file else words


def _targets(context: click.Context) -> Iterable[str]:
    """List the configured targets. During completion, settings that cannot be read leave no value and no error."""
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
FAULT = _FaultId("fault", 1, 2**63 - 1)
COUNT = _Integer("n", 1, 2**31)
CONCURRENCY = _Integer("n", 1, 256)
SCORE = _Integer("n", 1, 5)
SEED = _Integer("n", 0, 2**63 - 1)
PORT = _Integer("port", 0, 65535)
SECONDS = _Number("seconds", "a number of seconds above 0, up to a million", lambda number: 0 < number <= 10**6)
SHARE = _Number("share", "a number from 0 to 1", lambda number: 0 <= number <= 1)
SIZE = _Size()
FILE = _File()
TARGET = _CompletedText("target", _targets)
BATTERY = _CompletedText("battery", _batteries, or_file=True)
CODE = _CompletedText("code", _codes)
RATING = _CompletedText("rating", _ratings)
