"""Recorded text as HTML, read as Markdown. It can run no script and makes the browser fetch nothing.

HTML in the text stays text, an image becomes a link to it, and only web and mail addresses are linked.
"""

from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

from tapbench.output.text import safe

MAX_MARKDOWN_CHARS = 50_000
_MAX_TABLE_CELLS = 20_000  # short rows are filled up, so a small text can ask for a huge table
_LINK_STARTS = ("http://", "https://", "mailto:")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(_LINK_STARTS)


class _Renderer(RendererHTML):
    """Code and tables scroll, so they take the keyboard's focus. Headings rank below the page's own."""

    def renderToken(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token = tokens[idx]
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        elif token.type == "link_open":
            token.attrSet("rel", "noreferrer nofollow")
            token.attrSet("title", str(token.attrs["href"]))
        elif token.type == "table_open":
            token.attrSet("tabindex", "0")
        return super().renderToken(tokens, idx, options, env)

    def fence(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        return f'<pre tabindex="0"><code>{escape(tokens[idx].content)}</code></pre>\n'

    code_block = fence


# A reference's definition would vanish from the page, and one long address could be repeated thousands of times.
_PARSER = _Parser("js-default", {"html": False, "breaks": True}, renderer_cls=_Renderer).disable(["image", "reference"])


def markdown_html(text: str) -> Markup | None:
    """Render text as Markdown, with its control characters spelled out. Return None if it is too large for that."""
    if len(text) > MAX_MARKDOWN_CHARS or _most_cells(text) > _MAX_TABLE_CELLS:
        return None
    # An entity such as &#x202e; turns into a control character only as it is rendered.
    return Markup(safe(_PARSER.render(safe(text.replace("\r\n", "\n")))))


def _most_cells(text: str) -> int:
    """Return an upper bound on the cells of all tables. A table ends at an empty line."""
    blocks = (block.split("\n") for block in text.split("\n\n"))
    return sum(len(lines) * max(line.count("|") for line in lines) for lines in blocks)
