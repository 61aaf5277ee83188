"""The one way to print a report: headings, paragraphs and tables, rendered as text, Markdown or CSV.

Blocks hold plain text. Each renderer makes it harmless for its own medium.
"""

import csv
import io
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tabulate import tabulate

from tapbench.output.text import safe

_MARKDOWN = re.compile(r"[\\`*\[\]<|&]|(?<![^\W_])_|_(?![^\W_])")
_NUMBER = re.compile(r"-|[+-]?\d+(\.\d+)?(e[+-]\d+)?%?")
_NARROWEST_COLUMN = 36


@dataclass(frozen=True, slots=True)
class Heading:
    text: str


@dataclass(frozen=True, slots=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True, slots=True)
class SideBySide(Table):
    """One row of long texts. Where they do not fit beside each other, as in a pipe, each stands under its name."""


Block: TypeAlias = Heading | Table | str


def as_text(blocks: Iterable[Block]) -> str:
    def render(block: Block) -> str:
        if isinstance(block, SideBySide):
            return _side_by_side(list(map(safe, block.columns)), list(map(safe, block.rows[0])))
        if isinstance(block, Table):
            rows = [[safe(cell) for cell in row] for row in block.rows]
            return tabulate(rows, [safe(column) for column in block.columns], disable_numparse=True)
        return safe(f"== {block.text}" if isinstance(block, Heading) else block)

    return "\n\n".join(map(render, blocks))


def _side_by_side(names: Sequence[str], texts: Sequence[str]) -> str:
    width = shutil.get_terminal_size((0, 0)).columns
    if width < _NARROWEST_COLUMN * len(names):
        return "\n\n".join(f"-- {name}\n{text}" for name, text in zip(names, texts, strict=True))
    from rich import box, console, table, text  # slow to import, and it alone knows how wide each character is

    grid = table.Table(box=box.MINIMAL, show_edge=False, pad_edge=False, expand=True)
    for name in names:
        grid.add_column(text.Text(name), ratio=1, overflow="fold")
    grid.add_row(*map(text.Text, texts))
    out = io.StringIO()
    console.Console(file=out, width=width, color_system=None).print(grid)
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def as_markdown(blocks: Iterable[Block]) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", safe(text))

    def render(block: Block) -> str:
        if isinstance(block, SideBySide):
            named = zip(block.columns, block.rows[0], strict=True)
            return "\n\n".join(f"### {escape(name)}\n\n{render(text)}" for name, text in named)
        if isinstance(block, Table):
            head, *rows = ([escape(cell).replace("\n", " ") for cell in row] for row in (block.columns, *block.rows))
            return tabulate(rows, head, tablefmt="github", disable_numparse=True)
        return f"## {escape(block.text)}" if isinstance(block, Heading) else escape(block).replace("\n", "  \n")

    return "\n\n".join(map(render, blocks))


def spreadsheet_text(cell: str) -> str:
    """Spell out control characters, and put an apostrophe before a cell that a spreadsheet would run as a formula."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return "'" + safe(cell) if formula or cell.startswith("\t") else safe(cell)


def as_csv(table: Table) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        [spreadsheet_text(c) for c in row] for row in (table.columns, *table.rows)
    )
    return out.getvalue().removesuffix("\n")
